// The entry point of the worker threads that text/cell-threads.ts starts.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { type ConvertedCells, convertColumn } from './text/byte-block.ts';
import type { CellLayout, CellMessage, CellTask } from './text/cell-threads.ts';
import { findCells } from './text/find-cells.ts';

const parent = parentPort as MessagePort;
const { delimiter, width } = workerData as CellLayout;

function convert(block: Uint8Array, columns: CellTask['columns']): ConvertedCells | null {
  const bytes = Buffer.from(block.buffer, block.byteOffset, block.length);
  const cells = findCells(bytes, delimiter, width);
  if (!cells) return null;
  const { length: rows } = cells.repeats;
  const numbers = new Float64Array(columns.size * rows);
  for (const [at, [column, how]] of [...columns].entries())
    convertColumn(bytes, cells, column, how, numbers.subarray(at * rows, (at + 1) * rows));
  return { ...cells, numbers };
}

parent.on('message', ({ blocks, columns }: CellTask) => {
  const message: CellMessage = blocks.map((block) => convert(block, columns));
  const arrays = message.flatMap((cells) => (cells ? [cells.starts, cells.repeats, cells.numbers] : []));
  parent.postMessage(
    message,
    arrays.map(({ buffer }) => buffer as ArrayBuffer),
  );
});
parent.postMessage([]);
