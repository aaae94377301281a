// The entry point of the worker threads that parquet/column-threads.ts starts.
import { on } from 'node:events';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { InputError } from './errors.ts';
import type { ColumnMessage } from './parquet/column-threads.ts';
import { readColumns } from './parquet/read-columns.ts';

/** The blocks that are sent ahead keep the main thread busy while a page is unpacked. */
const BLOCKS_AHEAD = 8;

const parent = parentPort as MessagePort;
const taken = on(parent, 'message');

function send(message: ColumnMessage, buffers: ArrayBuffer[] = []): void {
  parent.postMessage(message, buffers);
}

try {
  let sent = 0;
  for await (const values of readColumns(workerData)) {
    if (sent++ >= BLOCKS_AHEAD) await taken.next();
    const buffers = values.flatMap((column) => (Array.isArray(column) ? [] : (column.buffer as ArrayBuffer)));
    send({ kind: 'block', values }, buffers);
  }
  send({ kind: 'end' });
} catch (error) {
  if (!(error instanceof InputError)) throw error;
  send({ kind: 'error', reason: error.reason, location: { file: error.file, place: error.place } });
}
