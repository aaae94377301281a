// A shortcut for the commonest rows, which are each simply their book's next snapshot. It must give what the builder's
// full rules give, and it works on plain numbers because it runs for nearly every row.
import { EVENT, type RowBatch } from '../rows.ts';
import type { Instant } from '../time.ts';
import { BOOK_STATUS } from './levels.ts';
import { RUN_SNAPSHOTS, type SnapshotRun } from './snapshot-run.ts';

/** What happened at each row of a batch. */
export type RowEvents = Pick<RowBatch, 'event' | 'tradeVolume'>;

/** Compares two times, given as the signed halves of an `Instant`. */
const isBefore = (high: number, low: number, otherHigh: number, otherLow: number): boolean =>
  high === otherHigh ? low >>> 0 < otherLow >>> 0 : high >>> 0 < otherHigh >>> 0;

/**
 * Goes through some `rows` of a batch while each is ordinary, comes before `limit`, and fits. Each ends the run's staged
 * snapshot, and is staged in its place. Returns the place of the first that did not.
 */
export function addOrdinaryRows(
  run: SnapshotRun,
  { book, flags, timeHalves, exchangeTimeHalves }: RowBatch,
  { event, tradeVolume }: RowEvents,
  rows: Int32Array,
  from: number,
  to: number,
  { high: limitHigh, low: limitLow }: Instant,
): number {
  const {
    time,
    until,
    exchangeTime,
    exchangeUntil,
    isTrade,
    day,
    rows: levelRows,
    tradeVolume: volumes,
  } = run;
  const { status } = run.levels;
  const first = run.count;
  const end = Math.min(to, from + RUN_SNAPSHOTS - 1 - first);
  const ownBook = book[levelRows[first]];
  let lastLow = time[2 * first] | 0;
  let lastHigh = time[2 * first + 1] | 0;
  let latestLow = exchangeTime[2 * first] | 0;
  let latestHigh = exchangeTime[2 * first + 1] | 0;
  let index = first;
  for (let at = from; at < end; at++) {
    const row = rows[at];
    const low = timeHalves[2 * row] | 0;
    const high = timeHalves[2 * row + 1] | 0;
    const kind = event[row];
    const trade = kind === EVENT.trade ? tradeVolume[row] + 0 : 0;
    if (flags[row] !== 0 || status[row] !== BOOK_STATUS.valid || book[row] !== ownBook) break;
    if (kind !== EVENT.quote && !(kind === EVENT.trade && Number.isFinite(trade))) break;
    if (!isBefore(lastHigh, lastLow, high, low) || !isBefore(high, low, limitHigh, limitLow)) break;
    let givenLow = exchangeTimeHalves[2 * row] | 0;
    let givenHigh = exchangeTimeHalves[2 * row + 1] | 0;
    if (givenHigh <= 0 || !isBefore(givenHigh, givenLow, high, low)) {
      givenLow = low;
      givenHigh = high;
    }
    if (isBefore(latestHigh, latestLow, givenHigh, givenLow)) {
      latestLow = givenLow;
      latestHigh = givenHigh;
    }
    const halves = 2 * index++;
    until[halves] = time[halves + 2] = lastLow = low;
    until[halves + 1] = time[halves + 3] = lastHigh = high;
    exchangeUntil[halves] = exchangeTime[halves + 2] = latestLow;
    exchangeUntil[halves + 1] = exchangeTime[halves + 3] = latestHigh;
    levelRows[index] = row;
    volumes[index] = trade;
    isTrade[index] = kind === EVENT.trade ? 1 : 0;
    day[index] = day[first];
  }
  run.count = index;
  return from + index - first;
}
