// The threads that formats/databento/dbn-thread.ts starts.
import { on } from 'node:events';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { InputError } from './errors.ts';
import { frameDbn } from './formats/databento/dbn.ts';
import { decodeLevels } from './formats/databento/dbn-levels.ts';
import { openSlot, type Report } from './formats/databento/dbn-ring.ts';
import type { ThreadTask } from './formats/databento/dbn-thread.ts';
import { type DataFile, diskFile } from './io/file.ts';

const parent = parentPort as MessagePort;
const { ring, ports, file } = workerData as ThreadTask;
const slots = ring.map((memory) => openSlot(memory));

/** Steps through a file, and deals out its batches as slots come free. */
async function deal(data: DataFile): Promise<void> {
  const freed = on(parent, 'message');
  let turn = 0;
  let booksSent = 0;
  const send = (report: Report): void => ports[turn++ % ports.length].postMessage(report);
  try {
    for await (const { batch, records, offsets } of frameDbn(data)) {
      if (turn >= slots.length) await freed.next();
      const slot = turn % slots.length;
      records.copy(slots[slot].records);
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
      send({ kind: 'batch', slot, count, progress, newBooks: books.slice(booksSent) });
      booksSent = books.length;
    }
    send({ kind: 'end' });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    send({ kind: 'fault', reason: error.reason, location: { file: error.file, place: error.place } });
  }
}

function finishBatch(report: Report): void {
  if (report.kind === 'batch') {
    const { records, offsets, batch, levels } = slots[report.slot];
    batch.count = report.count;
    decodeLevels(records, offsets, batch);
    levels.fill(batch);
  }
  parent.postMessage(report);
}

if (file) await deal(diskFile(file.name, file.path, file.size));
else ports[0].on('message', finishBatch);
