import { type Horizon, nanosecondsOf } from '../config/horizon.ts';
import type { BookRows } from './book-rows.ts';
import { quantile } from './describe.ts';

/** A horizon's length is taken on at most this many rows, evenly spaced. */
const LENGTH_SAMPLES = 100_000;

/** What a horizon means in one book, whatever the model. Null where no row has a label. */
export interface HorizonStats {
  readonly medianSeconds: number | null;
  /** The 5th and the 95th percentile of how long it lasts. */
  readonly secondsRange: readonly [number, number] | null;
  /** The share of rows after which the mid was unchanged. */
  readonly unchangedShare: number | null;
  /** The mean absolute move, over the mean cost of a round trip. */
  readonly moveOverCost: number | null;
}

/** Describes the horizon in one column of a book's moves. */
export function describeHorizon(
  { times, moves, roundTrips }: BookRows,
  horizons: readonly Horizon[],
  column: number,
): HorizonStats {
  const sampleEvery = Math.ceil(times.length / LENGTH_SAMPLES);
  const horizon = horizons[column];
  const nanosecondsAt = (row: number): number =>
    typeof horizon === 'number' ? Number(times[row + horizon] - times[row]) : nanosecondsOf(horizon);
  const seconds: number[] = [];
  let labelled = 0;
  let unchanged = 0;
  let distance = 0;
  let cost = 0;
  for (let row = 0; row < times.length; row++) {
    const move = moves[row * horizons.length + column];
    if (Number.isNaN(move)) continue;
    if (labelled++ % sampleEvery === 0) seconds.push(nanosecondsAt(row) / 1e9);
    if (move === 0) unchanged++;
    distance += Math.abs(move);
    cost += roundTrips[row];
  }
  const sorted = Float64Array.from(seconds).sort();
  return {
    medianSeconds: labelled > 0 ? quantile(sorted, 0.5) : null,
    secondsRange: labelled > 0 ? [quantile(sorted, 0.05), quantile(sorted, 0.95)] : null,
    unchangedShare: labelled > 0 ? unchanged / labelled : null,
    moveOverCost: cost > 0 ? distance / cost : null,
  };
}
