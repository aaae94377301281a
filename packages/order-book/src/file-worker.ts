// The entry point of the worker threads that inputs/file-threads.ts starts.
import { on } from 'node:events';
import { type MessagePort, parentPort } from 'node:worker_threads';
import { detectSource } from './formats/detect.ts';
import { BATCH_COLUMNS, type BatchCopy, type FileMessage, type FileTask } from './inputs/file-threads.ts';
import { Symbologies } from './inputs/symbologies.ts';
import { diskFile } from './io/file.ts';
import type { RowBatch } from './rows.ts';

/** So many rows take 32 MiB, and a thread is up to two files ahead. */
const MAX_ROWS = 1 << 17;

const parent = parentPort as MessagePort;
const symbologies = new Symbologies(new Map());

function copyOf(batch: RowBatch): BatchCopy {
  const { count, capacity, progress, extra, fileRows } = batch;
  const columns = BATCH_COLUMNS.map((name) => [
    name,
    batch[name].slice(0, (count * batch[name].length) / capacity),
  ]);
  return {
    ...Object.fromEntries(columns),
    count,
    progress,
    extra: extra.map((column) => column.slice(0, count)),
    fileRows: fileRows?.slice(0, count),
  };
}

async function read({
  file: { name, path, size },
  table,
  extraColumns,
  isFirstRowEnough,
}: FileTask): Promise<FileMessage> {
  const file = diskFile(name, path, size);
  const source = await detectSource(file, { findSymbology: () => symbologies.beside(file), options: table });
  const message: FileMessage = { books: [], batches: [] };
  let rows = 0;
  for await (const batch of source.batches(undefined, extraColumns)) {
    rows += batch.count;
    if (rows > MAX_ROWS) return null;
    message.books = batch.books;
    message.batches.push(copyOf(batch));
    if (isFirstRowEnough && rows > 0) break;
  }
  return message;
}

for await (const [task] of on(parent, 'message')) {
  const message = await read(task).catch(() => null);
  // Only the large columns are moved, because each move costs as much as copying a small one.
  const moved = message?.batches.flatMap(({ price, size }) => [price.buffer, size.buffer]);
  parent.postMessage(message, moved as ArrayBuffer[] | undefined);
}
