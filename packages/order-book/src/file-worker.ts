// The entry point of the worker threads that inputs/file-threads.ts starts.
import { on } from 'node:events';
import { type MessagePort, parentPort } from 'node:worker_threads';
import type { BatchCopy, FileMessage, FileTask } from './inputs/file-threads.ts';
import { BATCH_COLUMNS } from './inputs/recipe.ts';
import { readRecipe } from './inputs/reopen.ts';
import type { RowBatch } from './rows.ts';

/** So many rows take 32 MiB, and a thread is up to two files ahead. */
const MAX_ROWS = 1 << 17;

const parent = parentPort as MessagePort;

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

async function read({ isFirstRowEnough, ...recipe }: FileTask): Promise<FileMessage> {
  const message: FileMessage = { books: [], batches: [] };
  let rows = 0;
  for await (const batch of readRecipe(recipe)) {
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
