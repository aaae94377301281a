import { on } from 'node:events';
import { Worker } from 'node:worker_threads';
import { InputError, type InputLocation } from '../../errors.ts';
import type { DataFile } from '../../io/file.ts';
import { type Book, RowBatch } from '../../rows.ts';
import { BATCH_ROWS } from './dbn.ts';

/** What the decoding thread is given: a file, and the memory of the batches that it fills in turn. */
export interface ThreadTask extends Pick<DataFile, 'name' | 'path' | 'size'> {
  ring: SharedArrayBuffer[];
}

/** What it sends back. Each `batch` is answered once that batch may be filled again. */
export type ThreadReport =
  | { kind: 'batch'; count: number; progress: number; newBooks: Book[] }
  | { kind: 'fault'; reason: string; location: InputLocation }
  | { kind: 'end' };

const RING_SIZE = 8;

/** Decodes a DBN file on another thread, which leaves this one about half the work of a pass. */
export async function* decodeOnThread({ name, path, size }: DataFile): AsyncGenerator<RowBatch> {
  const books: Book[] = [];
  const ring = Array.from({ length: RING_SIZE }, () => new SharedArrayBuffer(RowBatch.bytesFor(BATCH_ROWS)));
  const batches = ring.map((memory) => new RowBatch(books, BATCH_ROWS, memory));
  const task: ThreadTask = { name, path, size, ring };
  const worker = new Worker(new URL('./dbn-worker.js', import.meta.url), { workerData: task, execArgv: [] });
  try {
    let turn = 0;
    for await (const [report] of on(worker, 'message') as AsyncIterable<[ThreadReport]>) {
      if (report.kind === 'end') return;
      if (report.kind === 'fault') throw new InputError(report.reason, report.location);
      const batch = batches[turn++ % RING_SIZE];
      books.push(...report.newBooks);
      batch.count = report.count;
      batch.progress = report.progress;
      // A caller that never comes back for more must not keep the process alive.
      worker.unref();
      yield batch;
      worker.ref();
      worker.postMessage(null);
    }
  } finally {
    worker.ref();
    await worker.terminate();
  }
}
