import type { Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise, scan, whole } from '@warpline/kernel';
import { cached } from '../kernel-cache.ts';
import type { Rows } from './spans.ts';

/** The most rows in one piece, which keeps its elements under 2^31. */
export const PIECE_ROWS = 2 ** 16;

/** Each column's mean and summed squared deviations, over some rows. */
export class Moments {
  rows = 0;
  readonly means: Float64Array;
  readonly squares: Float64Array;

  constructor(columns: number) {
    this.means = new Float64Array(columns);
    this.squares = new Float64Array(columns);
  }

  /** Takes in other rows' moments, by the formula of Chan, Golub and LeVeque. */
  include({ rows, means, squares }: Moments): this {
    const share = rows / (this.rows + rows);
    for (let column = 0; column < this.means.length; column++) {
      const difference = means[column] - this.means[column];
      this.means[column] += share * difference;
      this.squares[column] += squares[column] + this.rows * share * difference * difference;
    }
    this.rows += rows;
    return this;
  }
}

/** The rows that one thread adds up. */
const PART_ROWS = 256;

// Values are measured from the piece's first, so that a constant column has no deviation at all.
const addUpPart = rowwise(
  ({ lane, values }: { lane: number; values: readonly (readonly number[])[] }) => {
    const { length: columns } = values[0];
    const [from, column] = [Math.floor(lane / columns) * PART_ROWS, lane % columns];
    const origin = values[0][column];
    let [total, squares] = [0, 0];
    for (let row = from; row < Math.min(from + PART_ROWS, values.length); row++) {
      const value = values[row][column] - origin;
      total += value;
      squares += value * value;
    }
    return { part: [origin, total, squares] };
  },
  { ...cached('partMoments'), precision: 'f64' },
);

const addUpParts = scan(({ sums }: { sums: number[] }, { part }: { part: number[] }) => {
  return { state: { sums: [part[0], sums[1] + part[1], sums[2] + part[2]] } };
}, cached('moments'));

/** The moments of each piece of a tensor's rows. */
export async function measureMoments(values: Tensor, pieces: readonly Rows[]): Promise<Moments[]> {
  const [, columns] = values.shape;
  using sums = values.device.tensor('f64', [pieces.length * columns, 3]);
  using scratch = values.device.tensor('f64', [(PIECE_ROWS / PART_ROWS) * columns, 3]);
  for (const [piece, { from, to }] of pieces.entries()) {
    const parts = Math.ceil((to - from) / PART_ROWS);
    const part = scratch.rows(0, parts * columns);
    addUpPart({ lane: rowIndex, values: whole(values.rows(from, to)) }, { part });
    const state = { sums: sums.rows(piece * columns, (piece + 1) * columns) };
    addUpParts({ part: part.reshape([parts, columns, 3]) }, {}, { state });
  }
  const found = await sums.read();
  return pieces.map(({ from, to }, piece) => {
    const moments = Object.assign(new Moments(columns), { rows: to - from });
    for (let column = 0; column < columns; column++) {
      const [origin, total, square] = found.subarray(3 * (piece * columns + column));
      moments.means[column] = origin + total / moments.rows;
      moments.squares[column] = Math.max(square - (total * total) / moments.rows, 0);
    }
    return moments;
  });
}
