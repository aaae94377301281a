import { printable } from '../arguments.ts';
import type { Book } from '../rows.ts';
import type { Dropped } from './dropped.ts';
import { describeBook } from './former.ts';
import type { SelectionOptions } from './selection.ts';
import type { BookTally } from './tally.ts';

/** Which rows, series and books to keep. */
export interface SeriesOptions extends SelectionOptions {
  /** Series with fewer snapshots are dropped and counted. 1 by default. */
  minSeriesSnapshots?: number;
  /** How many of each series' first snapshots decide its `openingTick`. 1,000 by default. */
  openingSnapshots?: number;
  /** Keeps spreads and thin books too. */
  keepAllBooks?: boolean;
}

/** What became of one book's rows. */
export interface BookCounts {
  symbol: string;
  /** Empty when it is not known. */
  venue: string;
  /** The symbol, with the venue where that is needed to tell books apart. It is safe to print. */
  name: string;
  /** Rows in the data: the snapshots plus all those dropped. */
  rows: number;
  snapshots: number;
  dropped: Dropped;
}

/** A function that gives each of these books the shortest name that no other has. */
export function bookNamer(books: readonly Book[]): (book: Book) => string {
  const venues = new Map<string, Set<string>>();
  for (const { symbol, venue } of books)
    venues.set(symbol, (venues.get(symbol) ?? new Set<string>()).add(venue));
  return (book) => printable(venues.get(book.symbol)?.size === 1 ? book.symbol : describeBook(book));
}

/** A book's counts. If it is left out, its snapshots count as dropped. */
export function countBook({ track, snapshots }: BookTally, name: string, isLeftOut: boolean): BookCounts {
  const { symbol, venue } = track.book;
  const leftOut = isLeftOut ? snapshots : 0;
  const dropped = { ...track.dropped, leftOut };
  return { symbol, venue, name, rows: track.rows, snapshots: snapshots - leftOut, dropped };
}
