// The thread that formats/databento/dbn-thread.ts starts.
import { on } from 'node:events';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { InputError } from './errors.ts';
import { BATCH_ROWS, decodeDbn } from './formats/databento/dbn.ts';
import type { ThreadReport, ThreadTask } from './formats/databento/dbn-thread.ts';
import { diskFile } from './io/file.ts';
import { RowBatch } from './rows.ts';

const port = parentPort as MessagePort;
const answers = on(port, 'message');
const { name, path, size, ring } = workerData as ThreadTask;
const batches = ring.map((memory) => new RowBatch([], BATCH_ROWS, memory));

function report(message: ThreadReport): void {
  port.postMessage(message);
}

let turn = 0;
let booksSent = 0;
try {
  for await (const decoded of decodeDbn(diskFile(name, path, size))) {
    if (turn >= batches.length) await answers.next();
    const batch = batches[turn++ % batches.length];
    for (const column of ['book', 'timeHalves', 'event', 'tradeVolume', 'price', 'size'] as const) {
      batch[column].set(
        decoded[column].subarray(0, (decoded.count * decoded[column].length) / decoded.capacity),
      );
    }
    const { count, progress, books } = decoded;
    report({ kind: 'batch', count, progress, newBooks: books.slice(booksSent) });
    booksSent = books.length;
  }
  report({ kind: 'end' });
} catch (error) {
  if (!(error instanceof InputError)) throw error;
  report({ kind: 'fault', reason: error.reason, location: { file: error.file, place: error.place } });
}
