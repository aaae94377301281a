// What follows each snapshot, at each horizon.
import { rowIndex, rowwise, whole } from '@warpline/kernel';
import { type Horizon, nanosecondsOf, snapshotsOf } from '../config/horizon.ts';
import type { Config } from '../config/schema.ts';
import { cached } from '../kernel-cache.ts';
import { firstNearby } from '../stats/search.ts';
import { distanceAt, feeAt, type Market, moveBetween, seriesOf, volatilityOver } from './market.ts';
import type { Snapshots } from './snapshots.ts';

/** A horizon as kernels take it. One of the two lengths is 0. */
export interface Reach {
  readonly times: readonly number[];
  readonly snapshots: number;
  readonly nanoseconds: number;
}

/** A horizon's two lengths. */
export const lengthsOf = (horizon: Horizon): Omit<Reach, 'times'> => ({
  snapshots: snapshotsOf(horizon),
  nanoseconds: nanosecondsOf(horizon),
});

/** Whether a row's horizon is over by the last row before `end`. */
export const endsBefore = ({ times, snapshots, nanoseconds }: Reach, row: number, end: number): boolean =>
  row + snapshots < end && times[end - 1] - times[row] >= nanoseconds;

/** The snapshot that is in force one horizon after a row, or `end` if the rows before that do not tell. */
export function rowAhead(reach: Reach, row: number, end: number): number {
  const { times, snapshots, nanoseconds } = reach;
  if (!endsBefore(reach, row, end)) return end;
  if (snapshots > 0) return row + snapshots;
  return firstNearby(row, end, (later) => times[later] - times[row] > nanoseconds) - 1;
}

/** The result of buying (1) or selling (-1) one lot, and closing it at a later row. */
function roundTrip(market: Market, series: number, row: number, later: number, lots: number): number {
  const move = moveBetween(market, series, row, later);
  const beforeFees = lots * move - distanceAt(market, row, lots) - distanceAt(market, later, -lots);
  // Fees come off last, so that a move which only just covers them is exactly no profit.
  return beforeFees - (feeAt(market, series, row, lots) + feeAt(market, series, later, -lots));
}

/** An unchanged mid is masked. Calling it a fall would reward predicting activity, not direction. */
export const directionOf = (move: number): number => (move === 0 ? NaN : Number(move > 0));

// NaN masks a label.
const MASKED = { direction: NaN, longPays: NaN, shortPays: NaN, longSize: NaN, shortSize: NaN, bin: -1 };

const label = rowwise(
  (market: Market & Reach & { row: number; sigma: number; returnBins: number; binsPerUnit: number }) => {
    const { row, ends, sigma, returnBins, binsPerUnit } = market;
    const series = seriesOf(ends, row);
    const later = rowAhead(market, row, ends[series]);
    if (later === ends[series]) return MASKED;
    const unit = volatilityOver(sigma, Math.max(later - row, 1));
    const move = moveBetween(market, series, row, later);
    const [long, short] = [
      roundTrip(market, series, row, later, 1),
      roundTrip(market, series, row, later, -1),
    ];
    return {
      direction: directionOf(move),
      longPays: Number(long > 0),
      shortPays: Number(short > 0),
      longSize: Math.asinh(long / unit),
      shortSize: Math.asinh(short / unit),
      bin:
        returnBins +
        Math.sign(move) * Math.min(Math.round((binsPerUnit * Math.abs(move)) / unit), returnBins),
    };
  },
  cached('labels'),
);

/** Fills the `labels` and `bins` columns. */
export function computeLabels(
  { market, columns, horizons }: Snapshots,
  { returnBins, binsPerUnit }: Config['labels'],
): void {
  const inputs = {
    ...market,
    row: rowIndex,
    times: whole(columns.times),
    sigma: columns.sigmas,
    returnBins,
    binsPerUnit,
  } as const;
  for (const [column, horizon] of horizons.entries()) {
    const [direction, longPays, shortPays, longSize, shortSize] = [0, 1, 2, 3, 4].map((group) =>
      columns.labels.columns(group * horizons.length + column, group * horizons.length + column + 1),
    );
    const bin = columns.bins.columns(column, column + 1);
    label({ ...inputs, ...lengthsOf(horizon) }, { direction, longPays, shortPays, longSize, shortSize, bin });
  }
}

/** For each label of the mirrored book: it is `(x - shift) × scale` of this column of the book's own labels. */
export function mirroredLabels(horizons: number): { column: number; shift: number; scale: number }[] {
  // A rise becomes a fall, and long and short change places.
  return [0, 2, 1, 4, 3].flatMap((group) =>
    Array.from({ length: horizons }, (_, column) => ({
      column: group * horizons + column,
      ...(group === 0 ? { shift: 1, scale: -1 } : { shift: 0, scale: 1 }),
    })),
  );
}
