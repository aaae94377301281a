import { availableParallelism } from 'node:os';
import { MessageChannel, type MessagePort } from 'node:worker_threads';
import { InputError } from '../../errors.ts';
import type { DataFile } from '../../io/file.ts';
import { ThreadGroup } from '../../io/threads.ts';
import type { Book, RowBatch } from '../../rows.ts';
import type { NormalizedLevels } from '../../series/levels.ts';
import { allocateSlot, openSlot, type RingSlotMemory, type WorkerMessage } from './dbn-ring.ts';

/** A worker's task. The dispatcher has a `file` and sends on all `ports`. Each decoder listens on its one port. */
export interface WorkerTask {
  ring: RingSlotMemory[];
  ports: MessagePort[];
  file?: Pick<DataFile, 'name' | 'path' | 'size'>;
}

/** More decoders would only wait for the main thread, which builds the series. */
const MAX_DECODER_THREADS = 8;

/**
 * Decodes a DBN file on worker threads. A dispatcher scans the records and sends batches in turn to the decoders,
 * which decode and normalize the levels. Each batch's levels are stored in `ready`.
 */
export async function* decodeOnThreads(
  { name, path, size, signal }: DataFile,
  ready: WeakMap<RowBatch, NormalizedLevels>,
): AsyncGenerator<RowBatch> {
  signal?.throwIfAborted();
  const count = Math.max(1, Math.min(MAX_DECODER_THREADS, availableParallelism() - 2));
  const books: Book[] = [];
  const ring = Array.from({ length: count + 4 }, allocateSlot);
  const slots = ring.map((memory) => openSlot(memory, books));
  for (const { batch, levels } of slots) ready.set(batch, levels);

  const channels = Array.from({ length: count }, () => new MessageChannel());
  const tasks: WorkerTask[] = [
    ...channels.map(({ port2 }) => ({ ring, ports: [port2] })),
    { ring, ports: channels.map(({ port1 }) => port1), file: { name, path, size } },
  ];
  const dispatcher = count;
  const group = new ThreadGroup<WorkerMessage>(
    new URL('./dbn-worker.js', import.meta.url),
    tasks.map((task) => ({ workerData: task, transferList: task.ports })),
    signal,
  );
  try {
    for (let turn = 0; ; turn++) {
      const message = await group.receive(turn % count);
      if (message.kind === 'end') return;
      if (message.kind === 'error') throw new InputError(message.reason, message.location);
      const { batch } = slots[message.slot];
      books.push(...message.newBooks);
      batch.count = message.count;
      batch.progress = message.progress;
      yield batch;
      group.send(dispatcher, 'free');
    }
  } finally {
    await group.stop();
  }
}
