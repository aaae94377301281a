// Points out single prices that are probably faults, but that only a whole book's prices show to be so.
import { formatCount, InputError } from '../errors.ts';
import { findRow } from '../inputs/places.ts';
import { LIMITS } from '../limits.ts';
import { bookKey, type RowSource, SLOTS } from '../rows.ts';
import { formatTime } from '../time.ts';
import { describeBook } from './builder.ts';
import type { LeftOutReason } from './left-out.ts';
import type { BookStats, PriceSighting } from './scan-stats.ts';

/** A bid of 0 is suspect if no other bid comes within this many ticks of it. Spreads and options trade next to 0. */
const MIN_TICKS_FROM_ZERO = 20;
/** Each warning reads a file again, to find the line. */
const MAX_LOCATED = 5;

interface OddPrice {
  reason: string;
  at?: PriceSighting;
}

function explainTooWide({ state, ticks, series, openingSteps, finest }: BookStats): OddPrice {
  const name = describeBook(state.book);
  const distance = series.reduce((most, { maxDistance }) => Math.max(most, maxDistance), 0);
  const usual = openingSteps.commonStep();
  if (finest && distance / usual <= LIMITS.ticks) {
    return {
      at: finest,
      reason:
        `the price ${finest.price} is off the usual tick of ${name}, ${usual}, as after rounding to float32. It makes the tick ` +
        `${ticks.tick}, which is too fine to count in, so the book is left out. Round the prices to their tick.`,
    };
  }
  return {
    reason:
      `${name} is left out, because its best quotes move by ${Number(distance.toPrecision(6))}, which is more than 2^30 ticks ` +
      `of ${ticks.tick}. Round the prices to their tick, and remove any that only stand for a missing quote.`,
  };
}

function explainZeroBids({ state, openingSteps, zeroBids, firstZeroBid, lowestBid }: BookStats): OddPrice[] {
  if (zeroBids === 0 || lowestBid === Number.POSITIVE_INFINITY) return [];
  if (lowestBid <= MIN_TICKS_FROM_ZERO * openingSteps.commonStep()) return [];
  const others = zeroBids > 1 ? ` and in ${formatCount(zeroBids - 1)} more` : '';
  const reason =
    `the best bid of ${describeBook(state.book)} is 0 in this snapshot${others}, and otherwise at least ${lowestBid}. ` +
    'It is read as a real quote. If it means that there is no bid, leave the level empty.';
  return [{ reason, at: firstZeroBid }];
}

async function locate(
  { state }: BookStats,
  { price, time, source }: PriceSighting,
  sources: readonly RowSource[],
  signal: AbortSignal | undefined,
): ReturnType<typeof findRow> {
  // A file's last snapshot is complete only once a later file is being read.
  for (const one of sources.slice(0, source + 1).reverse()) {
    const location = await findRow(
      one,
      (batch, row) =>
        batch.time[row] === time &&
        bookKey(batch.books[batch.book[row]]) === bookKey(state.book) &&
        batch.price.subarray(row * SLOTS, (row + 1) * SLOTS).includes(price),
      signal,
    );
    if (location) return location;
  }
  return undefined;
}

/** The faults of books that are too wide, and then the doubts about those that are used. `sources` are in reading order. */
export async function findOddPrices(
  allStats: readonly BookStats[],
  reasons: Map<string, LeftOutReason>,
  sources: readonly RowSource[],
  signal: AbortSignal | undefined,
): Promise<InputError[]> {
  const having = (reason: LeftOutReason | undefined): BookStats[] =>
    allStats.filter(({ state }) => reasons.get(bookKey(state.book)) === reason);
  const found = [
    ...having('too-wide').map((book) => ({ book, ...explainTooWide(book) })),
    ...having(undefined).flatMap((book) => explainZeroBids(book).map((odd) => ({ book, ...odd }))),
  ];
  const errors: InputError[] = [];
  for (const { book, reason, at } of found) {
    const location = at && errors.length < MAX_LOCATED ? await locate(book, at, sources, signal) : undefined;
    errors.push(new InputError(reason, location ?? { place: at && formatTime(at.time) }));
  }
  return errors;
}
