// The entry point of the worker threads that formats/databento/dbn-thread.ts starts.
import { on } from 'node:events';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { InputError } from './errors.ts';
import { scanDbn } from './formats/databento/dbn.ts';
import { decodeLevels } from './formats/databento/dbn-levels.ts';
import { openSlot, type WorkerMessage } from './formats/databento/dbn-ring.ts';
import type { WorkerTask } from './formats/databento/dbn-thread.ts';
import { type DataFile, diskFile } from './io/file.ts';
import type { TickFinder } from './series/tick.ts';

/** Room for the part of a record that the chunk before left over. */
const SPARE_BYTES = 4096;

const parent = parentPort as MessagePort;
const { ring, ports, file } = workerData as WorkerTask;
const slots = ring.map((memory) => openSlot(memory));
const tickFinders: TickFinder[] = [];

/** Memory for records, oldest first. The oldest is free again, because a batch has been made from each of the others. */
const lent: SharedArrayBuffer[] = [];

function allocate(bytes: number): Buffer {
  const oldest = lent.length > slots.length ? lent.shift() : undefined;
  const memory = oldest && oldest.byteLength >= bytes ? oldest : new SharedArrayBuffer(bytes + SPARE_BYTES);
  return Buffer.from(memory);
}

/** Scans a file, and sends its batches to the decoder threads in turn as slots become free. */
async function dispatch(data: DataFile): Promise<void> {
  const freed = on(parent, 'message');
  let turn = 0;
  let booksSent = 0;
  const send = (message: WorkerMessage): void => ports[turn++ % ports.length].postMessage(message);
  try {
    for await (const { batch, records, offsets } of scanDbn(data, allocate)) {
      if (turn >= slots.length) await freed.next();
      const slot = turn % slots.length;
      const memory = records.buffer as SharedArrayBuffer;
      if (memory !== lent.at(-1)) lent.push(memory);
      slots[slot].offsets.set(offsets);
      for (const column of [
        'book',
        'timeHalves',
        'exchangeTimeHalves',
        'flags',
        'event',
        'tradeVolume',
      ] as const) {
        slots[slot].batch[column].set(batch[column]);
      }
      const { count, progress, books } = batch;
      send({ kind: 'batch', slot, records: memory, count, progress, newBooks: books.slice(booksSent) });
      booksSent = books.length;
    }
    send({ kind: 'end' });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    send({ kind: 'error', reason: error.reason, location: { file: error.file, place: error.place } });
  }
}

function finishBatch(message: WorkerMessage): void {
  if (message.kind === 'batch') {
    const { offsets, batch, levels } = slots[message.slot];
    batch.count = message.count;
    decodeLevels(Buffer.from(message.records as SharedArrayBuffer), offsets, batch);
    message.records = undefined;
    levels.fill(batch);
    levels.findTicks(batch, tickFinders);
  }
  parent.postMessage(message);
}

if (file) await dispatch(diskFile(file.name, file.path, file.size));
else ports[0].on('message', finishBatch);
