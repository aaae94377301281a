import type { Tensor } from '@warpline/cuda-core';
import { rowwise, whole } from '@warpline/kernel';
import { cached } from '../kernel-cache.ts';
import { sumInPieces } from './pieces.ts';

const BINS = 20;

/** The moved rows whose forecasts fell in one twentieth of 0 to 1. */
export interface CalibrationBin {
  readonly rows: number;
  /** Their mean forecast. */
  readonly forecast: number;
  /** The share of them on which the mid rose. */
  readonly rose: number;
}

type Table = readonly (readonly number[])[];

/** For each bin: its rows, the sum of their forecasts, and their rises. */
const fillBins = rowwise(
  (all: { piece: readonly number[]; probabilities: Table; moves: Table }) => {
    const [from, to, column] = all.piece;
    const sums: number[] = new Array(3 * BINS).fill(0);
    for (let row = from; row < to; row++) {
      const [move, probability] = [all.moves[row][column], all.probabilities[row][column]];
      if (!(move > 0 || move < 0) || Number.isNaN(probability)) continue;
      const bin = 3 * Math.min(BINS - 1, Math.floor(probability * BINS));
      sums[bin] += 1;
      sums[bin + 1] += probability;
      sums[bin + 2] += Number(move > 0);
    }
    return { sums };
  },
  { ...cached('calibration'), precision: 'f64' },
);

/** Sets forecasts against outcomes: by horizon, then by book. Empty bins are left out. */
export async function calibrate(
  probabilities: Tensor<'f32'>,
  moves: Tensor<'f32'>,
  bookEnds: readonly number[],
): Promise<CalibrationBin[][][]> {
  const totals = await sumInPieces(moves, bookEnds, 3 * BINS, (piece, sums) =>
    fillBins({ piece, probabilities: whole(probabilities), moves: whole(moves) }, { sums }),
  );
  const binsOf = (sums: Float64Array): CalibrationBin[] =>
    Array.from({ length: BINS }, (_, bin) => sums.subarray(3 * bin))
      .filter(([rows]) => rows > 0)
      .map(([rows, forecasts, rises]) => ({ rows, forecast: forecasts / rows, rose: rises / rows }));
  return totals.map((books) => books.map(binsOf));
}
