import { check, isIterable } from './arguments.ts';
import type { Calendar } from './calendar.ts';
import { LIMITS } from './limits.ts';

/** Price levels kept on each side of a book. Deeper ones are ignored. */
export const LEVELS = 10;

/** The number of prices, and of sizes, in one row: the bids from the best down, then the asks from the best up. */
export const SLOTS = 2 * LEVELS;

/** What happened at a row. A `quote` is any other change to the book. */
export const EVENT = Object.freeze({ quote: 0, trade: 1, halt: 2, resume: 3, clear: 4 });

/** The bits of a row's flags. A row with none is a whole exchange event, with a book and a time that can be trusted. */
export const ROW_FLAG = Object.freeze({
  /** More rows of the same exchange event follow, so this row's book is not final. */
  partial: 1,
  /** The row lacks the vendor's end-of-event mark. That makes it partial only in data that uses the mark. */
  unmarked: 2,
  /** The feed had a gap, so the book may be wrong. */
  badBook: 4,
  /** The receive time is inaccurate, so it may be out of order. */
  badTime: 8,
  /** The book is not known, because the row updates levels with no full snapshot before it. This ends the series. */
  noSnapshot: 16,
});

/** The flags that say a row may not be the last of its event. */
export const NOT_LAST = ROW_FLAG.partial | ROW_FLAG.unmarked;

/** One symbol on one venue. */
export interface Book {
  symbol: string;
  /** Empty when it is not known. */
  venue: string;
  /** When its trading days change. By default, at midnight UTC. */
  calendar?: Calendar;
  /** For a continuous symbol, the contract that it currently stands for. A change of contract ends the series. */
  contract?: string;
  /** Whether the symbol is only a vendor's id, which may belong to another instrument the next day. */
  isUnnamed?: boolean;
  /**
   * The vendor's ids on its first day. They match a bare id or continuous symbol to the same book in another file.
   */
  instrument?: string;
}

const MAX_BATCH_ROWS = 1 << 20;

/** The byte offset just past a column, where the next one in the same memory starts. */
export function endOffset(column: ArrayBufferView): number {
  return column.byteOffset + column.byteLength;
}

/** Rows stored as columns. A source may refill and yield the same batch repeatedly. */
export class RowBatch {
  /** The number of rows filled. */
  count = 0;
  /** The share of the source read so far, from 0 to 1. */
  progress = 0;
  /** Each row's index in `books`. */
  readonly book: Uint32Array;
  /** When the row was received, in nanoseconds since the Unix epoch. */
  readonly time: BigInt64Array;
  /** The memory of `time` as low and high 32-bit halves, for loops that cannot afford a BigInt per row. */
  readonly timeHalves: Uint32Array;
  /** When the event happened by the exchange's clock, or 0 if that is not known. */
  readonly exchangeTime: BigInt64Array;
  /** The memory of `exchangeTime` as low and high halves. */
  readonly exchangeTimeHalves: Uint32Array;
  /** Any of the bits of {@link ROW_FLAG}. */
  readonly flags: Uint8Array;
  /** One of {@link EVENT}. */
  readonly event: Uint8Array;
  /** A trade's size: positive if a buyer took it, negative if a seller did, 0 if that is unknown. */
  readonly tradeVolume: Float32Array;
  /** Twenty prices per row: ten bids and then ten asks, best first. NaN is an empty level. */
  readonly price: Float64Array;
  /** The size at each of those prices. */
  readonly size: Float32Array;
  /** One array for each extra column that `batches` was asked for, in that order. NaN is an empty cell. */
  extra: Float32Array[] = [];
  /** How many of the file's rows each row stands for, if that is not always one. */
  fileRows: Uint32Array | undefined;

  constructor(
    /** The source's books. The list may grow from batch to batch, but its entries never change. */
    readonly books: readonly Book[],
    /** The number of rows that fit. */
    readonly capacity = 2048,
    /** Memory for the columns, through which two threads can share a batch. */
    shared?: SharedArrayBuffer,
  ) {
    check(Array.isArray(books), 'books', 'an array', books);
    const fits = Number.isInteger(capacity) && capacity > 0 && capacity <= MAX_BATCH_ROWS;
    check(fits, 'capacity', `a whole number from 1 to ${MAX_BATCH_ROWS}`, capacity);
    const bytes = RowBatch.bytesFor(capacity);
    const usable =
      shared === undefined || (shared instanceof SharedArrayBuffer && shared.byteLength >= bytes);
    check(usable, 'shared', `a SharedArrayBuffer of ${bytes} bytes`, shared);
    const memory = shared ?? new ArrayBuffer(bytes);
    this.time = new BigInt64Array(memory, 0, capacity);
    this.timeHalves = new Uint32Array(memory, 0, 2 * capacity);
    this.exchangeTime = new BigInt64Array(memory, endOffset(this.time), capacity);
    this.exchangeTimeHalves = new Uint32Array(memory, endOffset(this.time), 2 * capacity);
    this.price = new Float64Array(memory, endOffset(this.exchangeTime), capacity * SLOTS);
    this.size = new Float32Array(memory, endOffset(this.price), capacity * SLOTS);
    this.tradeVolume = new Float32Array(memory, endOffset(this.size), capacity);
    this.book = new Uint32Array(memory, endOffset(this.tradeVolume), capacity);
    this.event = new Uint8Array(memory, endOffset(this.book), capacity);
    this.flags = new Uint8Array(memory, endOffset(this.event), capacity);
  }

  /** Makes room for this many extra columns. */
  withExtraColumns(count: number): this {
    const fits = Number.isInteger(count) && count >= 0 && count <= LIMITS.extraColumns;
    check(fits, 'count', `a whole number from 0 to ${LIMITS.extraColumns}`, count);
    this.extra = Array.from({ length: count }, () => new Float32Array(this.capacity));
    return this;
  }

  /** The number of bytes that a batch of this capacity needs. */
  static bytesFor(capacity: number): number {
    check(Number.isInteger(capacity), 'capacity', 'a whole number', capacity);
    return capacity * (8 + 8 + 12 * SLOTS + 4 + 4 + 1 + 1);
  }
}

/** Tells where a batch's row is in its file, such as `line 12`, if its reader knows. */
export const rowPlaces = new WeakMap<RowBatch, (row: number) => string>();

/** A row's prices and sizes as text, equal for equal books. It is too slow to call on every row. */
export function describeLevels({ price, size }: RowBatch, row: number): string {
  return `${price.subarray(row * SLOTS, (row + 1) * SLOTS)} ${size.subarray(row * SLOTS, (row + 1) * SLOTS)}`;
}

/** A stream of order-book rows. Every file reader is one, and you can implement your own. */
export interface RowSource {
  /** Names the source in messages. */
  readonly name: string;
  /** Its format, such as `dbn`. */
  readonly format: string;
  /** Its size in bytes, used to weight it in progress reports. */
  readonly bytes?: number;
  /** True if the rows show every change to the book. By default they count as samples, which may miss changes. */
  readonly hasEveryEvent?: boolean;
  /** True if the rows include the trades. Files of trades are then not merged into them. */
  readonly hasTrades?: boolean;
  /**
   * Set if the rows are only trades, to be merged into the books of other sources. It says which of the books' two
   * times their `time` is compared with.
   */
  readonly tradeClock?: 'receive' | 'exchange';
  /** Lines that tell a person how it was understood, such as which column plays which role. */
  readonly notes?: readonly string[];
  /** The names of the numeric columns that it has besides the book. */
  readonly extraColumns?: readonly string[];
  /**
   * Streams the rows, in time order within each book. Every call must give the same rows. A source that can go a
   * long time without yielding should stop when `signal` is aborted. `extraColumns` names those to put in each
   * batch's `extra`.
   */
  batches(
    signal?: AbortSignal,
    extraColumns?: readonly string[],
  ): AsyncIterable<RowBatch> | Iterable<RowBatch>;
}

/** The path of a file, zip or folder, or a source of rows. */
export type Input = string | RowSource;

/** Whether a value can serve as a source. */
export function isRowSource(source: RowSource): boolean {
  return typeof source?.batches === 'function' && typeof source.name === 'string';
}

/** Reads a source, which may be the user's own, and checks that it yields valid batches. */
export async function* batchesOf(source: RowSource, signal?: AbortSignal): AsyncGenerator<RowBatch> {
  const batches = source.batches(signal);
  check(isIterable(batches), `the result of batches() of ${source.name}`, 'iterable', batches);
  for await (const batch of batches) {
    const valid =
      batch instanceof RowBatch && batch.count >>> 0 === batch.count && batch.count <= batch.capacity;
    check(valid, `each batch of ${source.name}`, 'a RowBatch whose count is within its capacity', batch);
    yield batch;
  }
}

/** Whether a book's symbol is a bare id or a continuous symbol, rather than the instrument's own. */
export function isAlias(book: Book): boolean {
  return book.isUnnamed === true || book.contract !== undefined;
}

/** A key that is unique to a symbol and venue. */
export function bookKey(book: Book): string {
  return `${book.venue}\0${book.symbol}`;
}
