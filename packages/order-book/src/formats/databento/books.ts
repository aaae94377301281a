import { BookList } from '../../book-list.ts';
import type { Book } from '../../rows.ts';
import { utcDay } from '../../time.ts';
import { calendarOf, venueOf } from './publishers.ts';

/** Matches a continuous symbol such as ES.c.0, which rolls from one contract to the next. */
const CONTINUOUS = /\.[cnv]\.\d+$/i;

/** A symbol in the vendor's letter case, which a saved copy may have lost. */
export function inVendorCase(symbol: string): string {
  return symbol.toUpperCase().replace(CONTINUOUS, (rule) => rule.toLowerCase());
}

/** The books of one Databento file. An instrument id is valid for only one UTC day, so books are keyed by symbol. */
export class DatabentoBooks {
  readonly books: Book[];
  /** The UTC day of the row being read, counted from 1970. */
  day = -1;
  private readonly list: BookList;
  private readonly indexById = new Map<number, number>();
  private readonly instrumentBySymbol = new Map<string, number>();
  /** Caches the last result of `find`, because consecutive rows usually belong to one book. */
  private lastIds = Number.NaN;
  private lastIndex: number | undefined;

  constructor(file: string) {
    this.list = new BookList(file);
    this.books = this.list.books;
  }

  /** Returns the index of a row's book, if `name` has been called for its ids on the row's day. */
  find(instrument: number, publisher: number, timeHalves: Uint32Array, row: number): number | undefined {
    const day = utcDay(timeHalves[2 * row + 1], timeHalves[2 * row]);
    if (day !== this.day) {
      this.day = day;
      this.clearIdCache();
    }
    const ids = instrument * 0x10000 + publisher;
    if (ids !== this.lastIds || this.lastIndex === undefined) {
      this.lastIds = ids;
      this.lastIndex = this.indexById.get(ids);
    }
    return this.lastIndex;
  }

  /** Assigns a symbol to an instrument and publisher for the rest of the day, and returns the index of their book. */
  name(instrument: number, publisher: number, given: string | undefined): number {
    // A substring would keep its whole block of text alive, so the symbol is copied.
    let symbol = structuredClone(given) || String(instrument);
    const owner = this.instrumentBySymbol.get(`${publisher} ${symbol}`);
    // A parent symbol, such as ES.FUT, covers many instruments at once, which must stay apart.
    if (owner !== undefined && owner !== instrument) symbol = `${symbol} #${instrument}`;
    else this.instrumentBySymbol.set(`${publisher} ${symbol}`, instrument);

    const contract = CONTINUOUS.test(symbol) ? String(instrument) : undefined;
    const book = {
      symbol,
      venue: venueOf(publisher),
      calendar: calendarOf(publisher),
      contract,
      isUnnamed: !given,
      instrument: `${publisher} ${instrument} ${this.day}`,
    };
    const index = this.list.indexOf(book, `${publisher} ${contract} ${symbol}`);
    this.indexById.set(instrument * 0x10000 + publisher, index);
    return index;
  }

  /** Forgets which ids belong to which book, so that each is looked up again. */
  clearIdCache(): void {
    this.lastIndex = undefined;
    this.indexById.clear();
    this.instrumentBySymbol.clear();
  }
}
