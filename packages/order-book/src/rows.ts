import type { Calendar } from './calendar.ts';

/** Price levels kept on each side of a book. Deeper ones are ignored. */
export const LEVELS = 10;

/** Prices, and sizes, in one row: the bids from the best down, then the asks from the best up. */
export const SLOTS = 2 * LEVELS;

/** What happened at a row. A `quote` is any change to the book that is none of the others. */
export const EVENT = Object.freeze({ quote: 0, trade: 1, halt: 2, resume: 3, clear: 4 });

/** One symbol on one venue. */
export interface Book {
  symbol: string;
  /** Empty when it is not known. */
  venue: string;
  /** When its trading days change. By default, at midnight UTC. */
  calendar?: Calendar;
  /** For a symbol that rolls from contract to contract, the one behind it. A change ends the series. */
  contract?: string;
}

/** Rows as columns. A source may fill and yield the same batch again and again. */
export class RowBatch {
  /** Rows filled. */
  count = 0;
  /** The share of the source read so far, from 0 to 1. */
  progress = 0;
  /** Each row's index in `books`. */
  readonly book: Uint32Array;
  /** Nanoseconds since the Unix epoch. */
  readonly time: BigInt64Array;
  /** The memory of `time` as low and high halves, for loops that cannot afford a BigInt a row. */
  readonly timeHalves: Uint32Array;
  /** One of {@link EVENT}. */
  readonly event: Uint8Array;
  /** A trade's size: positive if a buyer took it, negative if a seller did, 0 if that is unknown. */
  readonly tradeVolume: Float32Array;
  /** Twenty prices a row, ten bids and then ten asks, best first. NaN is an empty level. */
  readonly price: Float64Array;
  /** The size at each of those prices. */
  readonly size: Float32Array;

  constructor(
    /** The source's books. The list may grow from batch to batch, but its entries never change. */
    readonly books: readonly Book[],
    /** Rows that fit. */
    readonly capacity = 2048,
    /** Where the columns live. Two threads can share a batch by sharing this. */
    memory: ArrayBufferLike = new ArrayBuffer(RowBatch.bytesFor(capacity)),
  ) {
    const after = (column: ArrayBufferView): number => column.byteOffset + column.byteLength;
    this.time = new BigInt64Array(memory, 0, capacity);
    this.timeHalves = new Uint32Array(memory, 0, 2 * capacity);
    this.price = new Float64Array(memory, after(this.time), capacity * SLOTS);
    this.size = new Float32Array(memory, after(this.price), capacity * SLOTS);
    this.tradeVolume = new Float32Array(memory, after(this.size), capacity);
    this.book = new Uint32Array(memory, after(this.tradeVolume), capacity);
    this.event = new Uint8Array(memory, after(this.book), capacity);
  }

  /** The memory that a batch of some capacity needs. */
  static bytesFor(capacity: number): number {
    return capacity * (8 + 12 * SLOTS + 4 + 4 + 1);
  }
}

/** A stream of order-book rows: what every reader gives, and how to supply your own. */
export interface RowSource {
  /** Names the source in messages. */
  readonly name: string;
  /** Its kind, such as `dbn`. */
  readonly format: string;
  /** Its size, which weighs it against other sources in progress reports. */
  readonly bytes?: number;
  /** Streams the rows, each book's in time order. Every call must give the same rows. */
  batches(): AsyncIterable<RowBatch> | Iterable<RowBatch>;
}

/** The path of a file, zip or folder, or a source of rows. */
export type Input = string | RowSource;

/** Tells books apart. */
export function bookKey(book: Book): string {
  return `${book.venue}\0${book.symbol}`;
}
