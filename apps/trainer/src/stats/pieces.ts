// Sums over many rows are taken in pieces: a thread of the device adds up each, and the host adds the pieces in order.
import type { Tensor } from '@warpline/cuda-core';

/** Consecutive rows, numbered through all books. `to` is not included. */
export interface Piece {
  readonly from: number;
  readonly to: number;
}

/** About this many pieces keep a GPU busy, and are quick to read. */
const PIECES = 2048;
const MIN_ROWS = 64;

/** The most rows in a piece. It depends on nothing but the rows in all, so that every device adds in the same order. */
export const pieceLength = (rows: number): number => Math.max(MIN_ROWS, Math.ceil(rows / PIECES));

/** Cuts the rows from `start` up to the last of `ends` into pieces of at most `length`, which cross none of `ends`. */
export function cutPieces(start: number, ends: readonly number[], length: number): Piece[] {
  const pieces: Piece[] = [];
  let from = start;
  for (const end of ends) {
    for (; from < end; from = pieces[pieces.length - 1].to)
      pieces.push({ from, to: Math.min(from + length, end) });
  }
  return pieces;
}

/**
 * Takes `width` sums over each column of a matrix, in each range of rows that one of `ends` closes: by column, then by
 * range. `addUp` enqueues a kernel from each piece's first row, end and column to its sums.
 */
export async function sumInPieces(
  { device, shape: [rows, columns] }: Tensor,
  ends: readonly number[],
  width: number,
  addUp: (pieces: Tensor<'i32'>, sums: Tensor<'f64'>) => void,
): Promise<Float64Array[][]> {
  const ranges = ends.map((end, range) => cutPieces(ends[range - 1] ?? 0, [end], pieceLength(rows)));
  const table = Array.from({ length: columns }, (_, column) =>
    ranges.flat().flatMap(({ from, to }) => [from, to, column]),
  ).flat();
  using pieces = device.from(Int32Array.from(table), [table.length / 3, 3]);
  using sums = device.tensor('f64', [table.length / 3, width]);
  addUp(pieces, sums);
  const found = await sums.read();
  let at = 0;
  return Array.from({ length: columns }, () =>
    ranges.map(({ length }) => {
      const totals = new Float64Array(width);
      for (let part = 0; part < length * width; part++) totals[part % width] += found[at++];
      return totals;
    }),
  );
}
