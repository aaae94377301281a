import { LIMITS } from '../limits.ts';
import { type Book, bookKey } from '../rows.ts';
import type { BookStats } from './scan-stats.ts';
import type { Selection } from './selection.ts';

/** The reasons why a whole book may be left out. */
export const LEFT_OUT_REASONS = Object.freeze({
  spread: 'a spread between contracts',
  thin: 'far less active than the busiest book',
  unusable: 'no series that can be used',
  'too-wide': 'best quotes more than 2^30 ticks apart',
});

/** Why a whole book is left out. */
export type LeftOutReason = keyof typeof LEFT_OUT_REASONS;

/**
 * A book is thin if it has under these shares of the snapshots of its product's busiest month, or of the busiest
 * book.
 */
const THIN_MONTH = 0.1;
const THIN_BOOK = 0.01;

/** ESH5 at CME, `BRN FMJ0024!` at ICE, `FDAX SI 20250321 CS` at Eurex, and BTC-27DEC24 on crypto venues. */
const MONTHS = [
  /^([A-Z0-9]{1,5})[FGHJKMNQUVXZ]\d{1,2}$/,
  /^(\w+) +F[MQSY][FGHJKMNQUVXZ]\d{4}[!_]?$/,
  /^(\w+) SI \d{8} \w+$/,
  /^(\w+)-\d{1,2}[A-Z]{3}\d\d$/,
];
/** CME's strategies (`UD:1V: GN 2533155`, `CL:BF F5-G5-H5`), Eurex's, and Deribit's (`BTC-FS-27DEC24_PERP`). */
const STRATEGY = /^(UD|[A-Z0-9]{1,4}):(\w\w[: ]|$)|^\w+\.S\.[A-Z]{3}\d\d|^\w+-FS-/;

/** Returns the product of a futures symbol, such as ES for ESH5, or undefined for any other symbol. */
function productOf(symbol: string): string | undefined {
  return MONTHS.map((pattern) => pattern.exec(symbol.toUpperCase())?.[1]).find(Boolean);
}

/** Whether a symbol is several contracts traded as one. BRK-B and BTC-USD are not. */
function isSpread(symbol: string): boolean {
  const legs = symbol.split('-');
  return STRATEGY.test(symbol.toUpperCase()) || (legs.length > 1 && legs.every(productOf));
}

function productKey({ symbol, venue }: Book): string {
  return bookKey({ symbol: productOf(symbol) ?? `only ${symbol}`, venue });
}

/** Returns the books to leave out, by key. */
export function chooseLeftOut(
  allStats: readonly BookStats[],
  selection: Selection,
  keepAllBooks = false,
): Map<string, LeftOutReason> {
  const leftOut = new Map<string, LeftOutReason>();
  const candidates: { book: Book; snapshots: number }[] = [];
  const isWanted = ({ symbol }: Book): boolean => keepAllBooks || selection.names(symbol);
  for (const {
    state: { book },
    series,
    snapshots,
    ticks: { tick },
  } of allStats) {
    const key = bookKey(book);
    if (!isWanted(book) && isSpread(book.symbol)) leftOut.set(key, 'spread');
    else if (tick === 0) leftOut.set(key, 'unusable');
    else if (series.some(({ maxDistance }) => maxDistance / tick > LIMITS.ticks))
      leftOut.set(key, 'too-wide');
    else candidates.push({ book, snapshots });
  }

  let busiest = 0;
  const busiestMonth = new Map<string, number>();
  for (const { book, snapshots } of candidates) {
    busiest = Math.max(busiest, snapshots);
    busiestMonth.set(productKey(book), Math.max(busiestMonth.get(productKey(book)) ?? 0, snapshots));
  }
  for (const { book, snapshots } of candidates) {
    const least = Math.max(THIN_BOOK * busiest, THIN_MONTH * (busiestMonth.get(productKey(book)) ?? 0));
    if (snapshots < least && !isWanted(book)) leftOut.set(bookKey(book), 'thin');
  }
  return leftOut;
}
