import type { Tensor } from '@warpline/cuda-core';
import { rowwise, whole } from '@warpline/kernel';
import { type Horizon, nanosecondsOf } from '../config/horizon.ts';
import { cached } from '../kernel-cache.ts';
import { type Times, timeOf } from './blocks.ts';
import { quantile, sum } from './describe.ts';
import { sumInPieces } from './pieces.ts';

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

/** The moves of one span at one horizon. The rows that have a label come first in it. */
export interface SpanMoves {
  readonly rows: number;
  readonly labelled: number;
  readonly unchanged: number;
  /** The sums of the labelled rows' absolute moves, and of their round trips' costs. */
  readonly distance: number;
  readonly cost: number;
}

const addUpMoves = rowwise(
  (all: {
    piece: readonly number[];
    moves: readonly (readonly number[])[];
    roundTrips: readonly number[];
  }) => {
    const [from, to, column] = all.piece;
    let [labelled, unchanged, distance, cost] = [0, 0, 0, 0];
    for (let row = from; row < to; row++) {
      const move = all.moves[row][column];
      if (Number.isNaN(move)) continue;
      labelled++;
      unchanged += Number(move === 0);
      distance += Math.abs(move);
      cost += all.roundTrips[row];
    }
    return { sums: [labelled, unchanged, distance, cost] };
  },
  { ...cached('addUpMoves'), precision: 'f64' },
);

/** Sums up a matrix of moves: by horizon, then by span. */
export async function sumMoves(
  moves: Tensor<'f32'>,
  roundTrips: Tensor<'f32'>,
  spanEnds: readonly number[],
): Promise<SpanMoves[][]> {
  const totals = await sumInPieces(moves, spanEnds, 4, (piece, sums) =>
    addUpMoves({ piece, moves: whole(moves), roundTrips: whole(roundTrips) }, { sums }),
  );
  return totals.map((spans) =>
    spans.map(([labelled, unchanged, distance, cost], span) => {
      const rows = spanEnds[span] - (spanEnds[span - 1] ?? 0);
      return { rows, labelled, unchanged, distance, cost };
    }),
  );
}

/** How long a horizon lasts from evenly spaced rows that have a label, in seconds and in order. */
function sampleLengths(times: Times, spans: readonly SpanMoves[], horizon: Horizon): Float64Array {
  if (typeof horizon !== 'number') return Float64Array.of(nanosecondsOf(horizon) / 1e9);
  const step = Math.ceil(times.length / LENGTH_SAMPLES);
  const seconds = new Float64Array(Math.min(times.length, LENGTH_SAMPLES));
  let [first, next, count] = [0, 0, 0];
  for (const { rows, labelled } of spans) {
    for (; next < labelled; next += step)
      seconds[count++] = Number(timeOf(times, first + next + horizon) - timeOf(times, first + next)) / 1e9;
    next -= labelled;
    first += rows;
  }
  return seconds.subarray(0, count).sort();
}

/** Describes a horizon from one book's times and spans. */
export function describeHorizon(times: Times, spans: readonly SpanMoves[], horizon: Horizon): HorizonStats {
  const total = (key: keyof SpanMoves): number => sum(spans.map((span) => span[key]));
  const [labelled, cost] = [total('labelled'), total('cost')];
  const sorted = sampleLengths(times, spans, horizon);
  return {
    medianSeconds: labelled > 0 ? quantile(sorted, 0.5) : null,
    secondsRange: labelled > 0 ? [quantile(sorted, 0.05), quantile(sorted, 0.95)] : null,
    unchangedShare: labelled > 0 ? total('unchanged') / labelled : null,
    moveOverCost: cost > 0 ? total('distance') / cost : null,
  };
}
