import type { Tensor } from '@warpline/cuda-core';

const ROWS_CHECKED = 24;

/** Rows spread from the first to the last, so that a check of a large batch stays quick. */
export function sampleRows(rows: number): number[] {
  const count = Math.min(rows, ROWS_CHECKED);
  return Array.from({ length: count }, (_, index) =>
    Math.round((index * (rows - 1)) / Math.max(count - 1, 1)),
  );
}

/** One row of a matrix, on the host. */
export function readRow(
  matrix: Tensor<'f32' | 'i32' | 'u8'>,
  row: number,
): Float32Array | Int32Array | Uint8Array {
  return matrix.rows(row, row + 1).readSync();
}

/** Throws unless the winners are k different columns, and no other column beats the weakest of them. */
export function expectBest(scores: ArrayLike<number>, winners: readonly number[], k: number): void {
  const beats = (a: number, b: number): boolean =>
    scores[a] > scores[b] || (scores[a] === scores[b] && a < b);
  const weakest = winners.reduce((worst, column) => (beats(worst, column) ? column : worst));
  let better = 0;
  for (let column = 0; column < scores.length; column++) if (beats(column, weakest)) better++;
  if (winners.length !== k || new Set(winners).size !== k || better !== k - 1) {
    throw new Error(
      `These ${winners.length} winners are not the best ${k}: ${better} scores beat the weakest`,
    );
  }
}

/** The columns that hold anything but +0. */
export function markedColumns(row: ArrayLike<number>): number[] {
  return Array.from(row, (_, column) => column).filter((column) => !Object.is(row[column], 0));
}
