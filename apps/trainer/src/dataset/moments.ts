import type { Tensor } from '@warpline/cuda-core';
import { scan, timeIndex } from '@warpline/kernel';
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

// Values are measured from the first one, so that a constant column has no deviation at all.
const accumulate = scan(({ sums }: { sums: number[] }, { value, row }: { value: number; row: number }) => {
  const origin = row === 0 ? value : sums[0];
  return { state: { sums: [origin, sums[1] + (value - origin), sums[2] + (value - origin) ** 2] } };
}, cached('moments'));

/** The moments of each piece of a tensor's rows. */
export async function measureMoments(values: Tensor, pieces: readonly Rows[]): Promise<Moments[]> {
  const [, columns] = values.shape;
  using sums = values.device.tensor('f64', [pieces.length * columns, 3]);
  for (const [piece, { from, to }] of pieces.entries()) {
    const state = { sums: sums.rows(piece * columns, (piece + 1) * columns) };
    accumulate({ value: values.rows(from, to), row: timeIndex }, {}, { state });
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
