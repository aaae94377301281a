import type { Tensor } from '@warpline/cuda-core';
import { measureMoments } from '../native.ts';
import { groupOf, type Snapshots } from './snapshots.ts';
import { cutSpans, rowsIn, type Span } from './spans.ts';

/** Spans are cut into about this many pieces, to be summed side by side. */
const PIECES = 2048;
const MIN_PIECE_ROWS = 512;
/** A feature that varies by less than this share of its size varies by rounding alone. */
const CONSTANT_BELOW = 1e-6;

/** Each column's mean and summed squared deviations, over some rows. */
class Moments {
  rows = 0;
  readonly means: Float64Array;
  readonly squares: Float64Array;

  constructor(columns: number) {
    this.means = new Float64Array(columns);
    this.squares = new Float64Array(columns);
  }

  /** Takes in other rows' moments, by the formula of Chan, Golub and LeVeque. */
  include(rows: number, means: Float64Array, squares: Float64Array): void {
    const share = rows / (this.rows + rows);
    for (let column = 0; column < this.means.length; column++) {
      const difference = means[column] - this.means[column];
      this.means[column] += share * difference;
      this.squares[column] += squares[column] + this.rows * share * difference * difference;
    }
    this.rows += rows;
  }
}

/** Adds the rows of each span to the moments that `into` picks for it. */
async function measure(
  values: Tensor<'f32'>,
  spans: readonly Span[],
  into: (span: Span) => Moments,
): Promise<void> {
  const { device, shape } = values;
  const pieces = cutSpans(spans, Math.max(MIN_PIECE_ROWS, Math.ceil(rowsIn(spans) / PIECES)));
  using bounds = device.from(new Int32Array(pieces.flatMap(({ from, to }) => [from, to])), [
    pieces.length,
    2,
  ]);
  using means = device.tensor('f64', [pieces.length, shape[1]]);
  using squares = device.tensor('f64', means.shape);
  measureMoments({ values, spans: bounds, means, squares });
  const [allMeans, allSquares] = await Promise.all([means.read(), squares.read()]);
  for (const [index, piece] of pieces.entries()) {
    const first = index * shape[1];
    into(piece).include(piece.to - piece.from, allMeans.subarray(first), allSquares.subarray(first));
  }
}

/** What standardises the features of the training rows: `(x - shift) × scale`. A constant feature becomes 0. */
export async function fitScaling(
  { columns }: Snapshots,
  training: readonly Span[],
): Promise<{ shift: Float32Array; scale: Float32Array }> {
  const moments = new Moments(columns.features.shape[1]);
  await measure(columns.features, training, () => moments);
  const scale = Float32Array.from(moments.squares, (square, column) => {
    const deviation = Math.sqrt(square / moments.rows);
    return deviation > CONSTANT_BELOW * Math.max(1, Math.abs(moments.means[column])) ? 1 / deviation : 0;
  });
  return { shift: Float32Array.from(moments.means), scale };
}

/** For each series and each label of a profit: `(1 - r) / r`, capped, from its base rate r in the training rows. */
export async function fitPositiveWeights(
  { columns, survey, horizons }: Snapshots,
  training: readonly Span[],
  maxWeight: number,
): Promise<Float32Array> {
  const profitable = groupOf(columns.labels, 'profitable', horizons.length);
  const labelled = training
    .map((span) => ({ ...span, to: span.end - Math.max(...horizons) }))
    .filter(({ from, to }) => from < to);
  const rates = survey.series.map(() => new Moments(profitable.shape[1]));
  await measure(profitable, labelled, ({ series }) => rates[series]);
  const weightOf = (rate: number): number => Math.min((1 - rate) / rate, maxWeight);
  return new Float32Array(rates.flatMap(({ means }) => Array.from(means, weightOf)));
}
