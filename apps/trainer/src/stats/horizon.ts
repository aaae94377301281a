import type { BookRows } from './book-rows.ts';
import { median } from './describe.ts';

/** The median length is taken on at most this many rows, evenly spaced. */
const LENGTH_SAMPLES = 100_000;

/** What a horizon means in one book, whatever the model. Null where no row has a label. */
export interface HorizonStats {
  readonly medianSeconds: number | null;
  /** The share of rows after which the mid was unchanged. */
  readonly unchangedShare: number | null;
  /** The mean absolute move, over the mean cost of a round trip. */
  readonly moveOverCost: number | null;
}

/** Describes the horizon in one column of a book's moves. */
export function describeHorizon(
  { times, moves, roundTrips }: BookRows,
  horizons: readonly number[],
  column: number,
): HorizonStats {
  const sampleEvery = Math.ceil(times.length / LENGTH_SAMPLES);
  const seconds: number[] = [];
  let labelled = 0;
  let unchanged = 0;
  let distance = 0;
  let cost = 0;
  for (let row = 0; row < times.length; row++) {
    const move = moves[row * horizons.length + column];
    if (Number.isNaN(move)) continue;
    if (labelled++ % sampleEvery === 0)
      seconds.push(Number(times[row + horizons[column]] - times[row]) / 1e9);
    if (move === 0) unchanged++;
    distance += Math.abs(move);
    cost += roundTrips[row];
  }
  return {
    medianSeconds: median(seconds),
    unchangedShare: labelled > 0 ? unchanged / labelled : null,
    moveOverCost: cost > 0 ? distance / cost : null,
  };
}
