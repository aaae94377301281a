import type { Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise, whole } from '@warpline/kernel';
import { cached } from '../kernel-cache.ts';
import { rangeAt } from '../stats/search.ts';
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

type Table = readonly (readonly number[])[];

/** For each of some pieces: where its parts end and start, and where its rows start and end in `values`. */
interface Pieces {
  readonly lane: number;
  readonly pieces: Table;
  readonly values: Table;
}

// Values are measured from the piece's first, so that a constant column has no deviation at all.
const addUpPart = rowwise(
  ({ lane, pieces, values }: Pieces) => {
    const { length: columns } = values[0];
    const [part, column] = [Math.floor(lane / columns), lane % columns];
    const [, firstPart, first, end] = pieces[rangeAt(pieces, part)];
    const from = first + (part - firstPart) * PART_ROWS;
    const origin = values[first][column];
    let [total, squares] = [0, 0];
    for (let row = from; row < Math.min(from + PART_ROWS, end); row++) {
      const value = values[row][column] - origin;
      total += value;
      squares += value * value;
    }
    return { part: [total, squares] };
  },
  { ...cached('partMoments'), precision: 'f64' },
);

const addUpParts = rowwise(({ lane, pieces, values, parts }: Pieces & { parts: Table }) => {
  const { length: columns } = values[0];
  const [[endPart, firstPart, first], column] = [pieces[Math.floor(lane / columns)], lane % columns];
  let [total, squares] = [0, 0];
  for (let part = firstPart; part < endPart; part++) {
    total += parts[part * columns + column][0];
    squares += parts[part * columns + column][1];
  }
  return { sums: [values[first][column], total, squares] };
}, cached('moments'));

const MAX_PARTS = PIECE_ROWS / PART_ROWS;

/** The moments of each piece of a tensor's rows. The pieces are in order. Short ones that lie close are measured together. */
export async function measureMoments(values: Tensor, pieces: readonly Rows[]): Promise<Moments[]> {
  const {
    device,
    shape: [, columns],
  } = values;
  using sums = device.tensor('f64', [pieces.length * columns, 3]);
  using scratch = device.tensor('f64', [MAX_PARTS * columns, 2]);
  using tables = device.tensor('i32', [MAX_PARTS, 4]);
  for (let first = 0, next = 0; first < pieces.length; first = next) {
    const start = pieces[first].from;
    const entries: number[] = [];
    let parts = 0;
    for (; next < pieces.length && pieces[next].to - start <= PIECE_ROWS; next++) {
      const { from, to } = pieces[next];
      const end = parts + Math.ceil((to - from) / PART_ROWS);
      if (end > MAX_PARTS) break;
      entries.push(end, parts, from - start, to - start);
      parts = end;
    }
    const table = tables.rows(0, next - first);
    table.write(entries);
    const part = scratch.rows(0, parts * columns);
    const inputs = {
      lane: rowIndex,
      pieces: whole(table),
      values: whole(values.rows(start, pieces[next - 1].to)),
    } as const;
    addUpPart(inputs, { part });
    addUpParts({ ...inputs, parts: whole(part) }, { sums: sums.rows(first * columns, next * columns) });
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
