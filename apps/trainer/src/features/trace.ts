// Runs a feature on the host, to learn its values on the sample book and which recurrences it needs.
import type { Moment } from './book.ts';
import {
  advance,
  type Feature,
  HISTORY,
  pastOf,
  type Recall,
  type Recurrence,
  skipOf,
  type Usual,
} from './past.ts';

/** What a feature did on some snapshots. */
export interface Trace {
  readonly values: readonly number[];
  /** In the order of its calls of `past`. */
  readonly recurrences: readonly Recurrence[];
}

/** `usual` has an entry for each snapshot, unless the feature is one of those that make it. */
export function trace(
  compute: Feature,
  moments: readonly Moment[],
  usual: readonly Usual[],
  onCall?: (call: number, recurrence: Recurrence) => void,
): Trace {
  const recurrences: Recurrence[] = [];
  const histories: number[][] = [];
  let calls = 0;
  const recall: Recall = (recurrence, keep, add) => {
    const call = calls++;
    onCall?.(call, recurrence);
    recurrences[call] = recurrence;
    histories[call] = advance(histories[call] ?? new Array(HISTORY).fill(0), keep, add);
    return histories[call][skipOf(recurrence)];
  };
  const values = moments.map((moment, row) => {
    calls = 0;
    return Number(compute(moment.book, pastOf(moment, usual[row], recall)));
  });
  return { values, recurrences };
}

/** Whether two features have the same values, apart from rounding. */
export function isSame(a: readonly (number | null)[], b: readonly (number | null)[], sign = 1): boolean {
  const isClose = (x: number | null, y: number | null): boolean =>
    x === null || y === null ? x === y : Math.abs(x - sign * y) <= 1e-8 * Math.max(Math.abs(x), 1e-2);
  return a.length === b.length && a.every((value, row) => isClose(value, b[row]));
}
