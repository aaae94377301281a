import { printable } from '../arguments.ts';
import type { Book } from '../rows.ts';
import { describeBook } from './builder.ts';
import type { Dropped } from './dropped.ts';
import type { RowCounts } from './row-counts.ts';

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

/** Returns a function that gives each book its shortest unique name. */
export function bookNamer(books: readonly Book[]): (book: Book) => string {
  const venues = new Map<string, Set<string>>();
  for (const { symbol, venue } of books)
    venues.set(symbol, (venues.get(symbol) ?? new Set<string>()).add(venue));
  return (book) => printable(venues.get(book.symbol)?.size === 1 ? book.symbol : describeBook(book));
}

/** A book's counts. If it is left out, its snapshots count as dropped. */
export function countBook(
  { symbol, venue }: Book,
  counts: Pick<RowCounts, 'rows' | 'snapshots' | 'dropped'>,
  name: string,
  isLeftOut: boolean,
): BookCounts {
  const { rows, snapshots } = counts;
  const leftOut = isLeftOut ? snapshots : 0;
  const dropped = { ...counts.dropped, leftOut };
  return { symbol, venue, name, rows, snapshots: snapshots - leftOut, dropped };
}
