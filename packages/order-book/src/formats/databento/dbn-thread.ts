import { on } from 'node:events';
import { availableParallelism } from 'node:os';
import { MessageChannel, type MessagePort, Worker } from 'node:worker_threads';
import { InputError } from '../../errors.ts';
import type { DataFile } from '../../io/file.ts';
import type { Book, RowBatch } from '../../rows.ts';
import type { Levels } from '../../series/levels.ts';
import { allocateSlot, openSlot, type Report, type SlotMemory } from './dbn-ring.ts';

/** What a thread is given. The one with a file sends on all of `ports`; each other listens on its one. */
export interface ThreadTask {
  ring: SlotMemory[];
  ports: MessagePort[];
  file?: Pick<DataFile, 'name' | 'path' | 'size'>;
}

/** More would only wait for the thread that forms the series. */
const MOST_LEVEL_THREADS = 4;

function startThread(task: ThreadTask): Worker {
  const options = { workerData: task, transferList: task.ports, execArgv: [] };
  return new Worker(new URL('./dbn-worker.js', import.meta.url), options);
}

/**
 * Decodes a DBN file on other threads. One steps through the records, and deals batches in turn to the others,
 * which work out their levels and hand them on to this thread. `ready` is told each batch's levels.
 */
export async function* decodeOnThreads(
  { name, path, size, signal }: DataFile,
  ready: WeakMap<RowBatch, Levels>,
): AsyncGenerator<RowBatch> {
  signal?.throwIfAborted();
  const count = Math.max(1, Math.min(MOST_LEVEL_THREADS, availableParallelism() - 2));
  const books: Book[] = [];
  const ring = Array.from({ length: count + 4 }, allocateSlot);
  const slots = ring.map((memory) => openSlot(memory, books));
  for (const { batch, levels } of slots) ready.set(batch, levels);

  const channels = Array.from({ length: count }, () => new MessageChannel());
  const dealer = startThread({ ring, ports: channels.map(({ port1 }) => port1), file: { name, path, size } });
  const levelThreads = channels.map(({ port2 }) => startThread({ ring, ports: [port2] }));
  const threads = [dealer, ...levelThreads];
  const crash = new AbortController();
  for (const thread of threads) thread.on('error', (error) => crash.abort(error));
  const stop = signal ? AbortSignal.any([crash.signal, signal]) : crash.signal;
  const inboxes = levelThreads.map((thread) => on(thread, 'message', { signal: stop }));
  try {
    for (let turn = 0; ; turn++) {
      const [report]: Report[] = (await inboxes[turn % count].next()).value;
      if (report.kind === 'end') return;
      if (report.kind === 'fault') throw new InputError(report.reason, report.location);
      const { batch } = slots[report.slot];
      books.push(...report.newBooks);
      batch.count = report.count;
      batch.progress = report.progress;
      // A caller that never comes back for more must not keep the process alive.
      for (const thread of threads) thread.unref();
      yield batch;
      for (const thread of threads) thread.ref();
      dealer.postMessage('free');
    }
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    for (const thread of threads) thread.ref();
    await Promise.all(threads.map((thread) => thread.terminate()));
  }
}
