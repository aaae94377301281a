import { InputError } from '../errors.ts';
import type { Pass } from '../inputs/pass.ts';
import { RowError } from '../inputs/places.ts';
import { checkBookCount } from '../limits.ts';
import { type Book, bookKey, ROW_FLAG, type RowBatch, type RowSource } from '../rows.ts';
import { describeBook } from '../series/builder.ts';
import { compareTimes, formatTime, SECOND } from '../time.ts';

/** One book's trades in one file. */
export interface TradeSpan {
  source: RowSource;
  first: bigint;
  last: bigint;
  count: number;
  firstVolume: number;
  lastVolume: number;
}

/** Where one book's trades are. */
export interface IndexedBook {
  book: Book;
  /** In time order. */
  spans: TradeSpan[];
}

/** Reads a file of trades once, to check it and to learn which books and times it covers. */
class TradeScan {
  readonly spans = new Map<string, TradeSpan & { book: Book }>();
  private readonly byIndex: TradeSpan[] = [];
  private rows = 0;
  private areWholeSeconds = true;
  private sharedTime: bigint | undefined;

  constructor(private readonly source: RowSource) {}

  add(batch: RowBatch): void {
    for (let row = 0; row < batch.count; row++) {
      const time = batch.time[row];
      const span = this.byIndex[batch.book[row]] ?? this.startSpan(batch, row);
      this.rows++;
      if (!Number.isFinite(batch.tradeVolume[row]))
        throw this.inputError('the trade has no size. Fix or remove the row.');
      if (time < span.last && !(batch.flags[row] & ROW_FLAG.badTime)) {
        const book = describeBook(batch.books[batch.book[row]]);
        throw this.inputError(
          `time runs backwards for ${book}, from ${formatTime(span.last)} to ${formatTime(time)}. Sort the trades by time.`,
        );
      }
      if (this.areWholeSeconds) {
        this.areWholeSeconds = time % SECOND === 0n;
        if (span.count > 0 && time === span.last) this.sharedTime ??= time;
      }
      if (!(batch.flags[row] & ROW_FLAG.badTime)) span.last = time;
      span.lastVolume = batch.tradeVolume[row];
      span.count++;
    }
  }

  finish(): void {
    if (!this.areWholeSeconds || this.sharedTime === undefined) return;
    throw new InputError(
      `the trades' times were cut to whole seconds, and several share ${formatTime(this.sharedTime)}. They would ` +
        'join snapshots from before they happened. Use a file with the full times.',
      { file: this.source.name },
    );
  }

  private startSpan({ books, book: indices, time, tradeVolume }: RowBatch, row: number): TradeSpan {
    const book = books[indices[row]];
    if (!book)
      throw this.inputError(`the row is in book ${indices[row]}, but the batch lists ${books.length}.`);
    const span = this.spans.get(bookKey(book)) ?? {
      book,
      source: this.source,
      first: time[row],
      last: 0n,
      count: 0,
      firstVolume: tradeVolume[row],
      lastVolume: 0,
    };
    this.spans.set(bookKey(book), span);
    this.byIndex[indices[row]] = span;
    return span;
  }

  private inputError(reason: string): InputError {
    return new RowError(reason, this.source.name, this.rows);
  }
}

function checkSpans({ book, spans }: IndexedBook): void {
  for (const [index, later] of spans.slice(1).entries()) {
    const earlier = spans[index];
    const isRepeated = later.first === earlier.last && later.firstVolume === earlier.lastVolume;
    if (later.first >= earlier.last && !isRepeated) continue;
    throw new InputError(
      `it overlaps ${earlier.source.name}, which has trades of ${describeBook(book)} up to ${formatTime(earlier.last)}, ` +
        `while this file has them from ${formatTime(later.first)}. Leave out one of the two files.`,
      { file: later.source.name },
    );
  }
}

/** Lists the trades in some files by book key, and refuses files whose trades would count twice. */
export async function indexTrades(sources: RowSource[], pass: Pass): Promise<Map<string, IndexedBook>> {
  const index = new Map<string, IndexedBook>();
  for (const source of sources) {
    const scan = new TradeScan(source);
    try {
      for await (const batch of pass.read(source)) scan.add(batch);
    } catch (error) {
      throw await pass.explain(error, source);
    }
    scan.finish();
    for (const [key, span] of scan.spans) {
      if (!index.has(key)) index.set(key, { book: span.book, spans: [] });
      index.get(key)?.spans.push(span);
    }
    checkBookCount(index.size, source.name);
  }
  for (const book of index.values()) {
    book.spans.sort((a, b) => compareTimes(a.first, b.first) || compareTimes(a.last, b.last));
    checkSpans(book);
  }
  return index;
}
