import { BookList } from '../book-list.ts';
import type { Book } from '../rows.ts';
import type { RowReader } from './row-reader.ts';

/** The columns that name a row's book. */
export type NameColumns = { symbol?: number; venue?: number };

/** Finds each row's book by its symbol and venue. Where a column is absent, `defaults` stands in for it. */
export class BookColumns {
  readonly books: Book[];
  private lastSymbol = '';
  private lastVenue = '';
  private lastIndex = -1;

  constructor(
    private readonly reader: RowReader,
    private readonly columns: NameColumns,
    private readonly defaults: Book,
    private readonly list = new BookList(reader.file),
  ) {
    this.books = this.list.books;
  }

  /** The index of the current row's book. */
  index(): number {
    const { columns, defaults } = this;
    const symbol = columns.symbol === undefined ? defaults.symbol : this.name(columns.symbol);
    const venue = columns.venue === undefined ? defaults.venue : this.name(columns.venue);
    if (this.lastIndex < 0 || symbol !== this.lastSymbol || venue !== this.lastVenue) {
      // A saved copy may have lost the letter case.
      this.lastIndex = this.list.indexOf({
        ...defaults,
        symbol: symbol.toUpperCase(),
        venue: venue.toLowerCase(),
      });
    }
    // Equal strings compare fastest if they are the same one.
    this.lastSymbol = symbol;
    this.lastVenue = venue;
    return this.lastIndex;
  }

  private name(column: number): string {
    const name = this.reader.text(column);
    if (name === '') throw this.reader.inputError(column, 'is empty. Fix or remove the line.');
    return name;
  }
}
