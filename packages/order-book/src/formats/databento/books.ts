import { BookList } from '../../book-list.ts';
import type { Book } from '../../rows.ts';
import { utcDay } from '../../time.ts';
import { calendarOf, venueOf } from './publishers.ts';

/** A symbol such as ES.c.0, which stands for one contract after another. */
const CONTINUOUS = /\.[cnv]\.\d+$/i;

/** A symbol in the vendor's letter case, which a saved copy may have lost. */
export function inVendorCase(symbol: string): string {
  return symbol.toUpperCase().replace(CONTINUOUS, (rule) => rule.toLowerCase());
}

/** The books of one Databento file. Instrument ids hold for one UTC day, so books go by symbol. */
export class DatabentoBooks {
  readonly books: Book[];
  /** The UTC day of the row being read, counted from 1970. */
  day = -1;
  private readonly list: BookList;
  private readonly byIdToday = new Map<number, number>();
  private readonly instrumentToday = new Map<string, number>();
  /** The last answer of `find`, since rows come in runs of one book. */
  private lastIds = Number.NaN;
  private lastIndex: number | undefined;

  constructor(file: string) {
    this.list = new BookList(file);
    this.books = this.list.books;
  }

  /** The index of a row's book, if its ids have been named on that row's day. */
  find(instrument: number, publisher: number, timeHalves: Uint32Array, row: number): number | undefined {
    const day = utcDay(timeHalves[2 * row + 1], timeHalves[2 * row]);
    if (day !== this.day) {
      this.day = day;
      this.forgetIds();
    }
    const ids = instrument * 0x10000 + publisher;
    if (ids !== this.lastIds || this.lastIndex === undefined) {
      this.lastIds = ids;
      this.lastIndex = this.byIdToday.get(ids);
    }
    return this.lastIndex;
  }

  /** Names a pair of ids for the rest of the day, and gives the index of their book. */
  name(instrument: number, publisher: number, given: string | undefined): number {
    // The copy lets go of the block of text that the symbol was cut from.
    let symbol = structuredClone(given) || String(instrument);
    const owner = this.instrumentToday.get(`${publisher} ${symbol}`);
    // A parent symbol, such as ES.FUT, covers many instruments at once, which must stay apart.
    if (owner !== undefined && owner !== instrument) symbol = `${symbol} #${instrument}`;
    else this.instrumentToday.set(`${publisher} ${symbol}`, instrument);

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
    this.byIdToday.set(instrument * 0x10000 + publisher, index);
    return index;
  }

  /** Makes every pair of ids be named again. */
  forgetIds(): void {
    this.lastIndex = undefined;
    this.byIdToday.clear();
    this.instrumentToday.clear();
  }
}
