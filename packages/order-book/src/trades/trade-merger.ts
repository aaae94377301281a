import { dataChangedError, formatList, InputError } from '../errors.ts';
import type { SkippedFile } from '../inputs/walk.ts';
import { type Book, bookKey, EVENT, ROW_FLAG, type RowBatch, type RowSource } from '../rows.ts';
import { describeBook } from '../series/builder.ts';
import type { RowEvents } from '../series/ordinary-rows.ts';
import type { Selection } from '../series/selection.ts';
import { TradeFile, type TradeQueue } from './trade-file.ts';
import type { IndexedBook, TradeSpan } from './trade-index.ts';

/** A file of trades that were merged into books. */
export interface MergedTrades {
  name: string;
  format: string;
  /** The number of trades in the file. */
  rows: number;
  /** How many of them joined a row of their book. The others lie outside the times that the book covers. */
  merged: number;
}

/** How far one book's trades have been merged. */
interface Cursor {
  /** The book that takes them. */
  owner: Book;
  spans: (TradeSpan & { file: TradeFile; queue: TradeQueue })[];
  /** The span that is being merged. */
  span: number;
  /** The receive time of the book's previous row, or -1 if the book was not known then. */
  previous: bigint;
}

/**
 * Adds each trade to its book's first row at or after it, so that no row learns of a trade before it happened.
 * One merger serves a whole pass, which lets a trade join a row in the next file.
 */
export class TradeMerger {
  private readonly files = new Map<RowSource, TradeFile>();
  private readonly bySymbol = new Map<string, IndexedBook[]>();
  private readonly cursors = new Map<IndexedBook, Cursor>();
  /** Files whose books were met in a source that has its own trades. */
  private readonly redundant = new Set<RowSource>();
  private readonly waiting = { count: 0 };
  private readonly pause: bigint;
  private source!: RowSource;
  /** By the current source's own index. A book without trades has null. */
  private sourceCursors: (Cursor | null)[] = [];
  private events: RowEvents = { event: new Uint8Array(0), tradeVolume: new Float32Array(0) };

  constructor(
    sources: RowSource[],
    private readonly index: Map<string, IndexedBook>,
    private readonly selection: Selection,
    signal: AbortSignal | undefined,
  ) {
    const rows = new Map<RowSource, number>();
    for (const indexed of index.values()) {
      const symbol = indexed.book.symbol.toUpperCase();
      this.bySymbol.set(symbol, [...(this.bySymbol.get(symbol) ?? []), indexed]);
      for (const { source, count } of indexed.spans) rows.set(source, (rows.get(source) ?? 0) + count);
    }
    for (const source of sources)
      this.files.set(source, new TradeFile(source, rows.get(source) ?? 0, selection, this.waiting, signal));
    this.pause = BigInt(Math.ceil(Math.min(selection.pause, 2 ** 63)));
  }

  startSource(source: RowSource): void {
    this.source = source;
    this.sourceCursors = [];
  }

  /** Returns a batch's events, with the trades added. They are valid until the next call. */
  async merge(batch: RowBatch): Promise<RowEvents> {
    if (this.index.size === 0) return batch;
    if (this.events.event.length < batch.count)
      this.events = { event: new Uint8Array(batch.capacity), tradeVolume: new Float32Array(batch.capacity) };
    this.events.event.set(batch.event.subarray(0, batch.count));
    this.events.tradeVolume.set(batch.tradeVolume.subarray(0, batch.count));
    const position = { row: 0 };
    for (let file = this.mergeRows(batch, position); file; file = this.mergeRows(batch, position)) {
      if (!(await file.readMore())) throw dataChangedError('the trades');
    }
    return this.events;
  }

  /** Tells what became of each file. One that gave no trade to any row counts as skipped. */
  report(): { trades: MergedTrades[]; skipped: SkippedFile[] } {
    const all = [...this.files].map(([source, { rows, merged }]) => ({ source, rows, merged }));
    return {
      trades: all.flatMap(({ source: { name, format }, ...counts }) =>
        counts.merged > 0 ? [{ name, format, ...counts }] : [],
      ),
      skipped: all.flatMap(({ source, merged }) =>
        merged > 0 ? [] : [{ name: source.name, reason: this.whyUnused(source) }],
      ),
    };
  }

  async close(): Promise<void> {
    await Promise.all([...this.files.values()].map((file) => file.close()));
  }

  private whyUnused(source: RowSource): string {
    if (this.redundant.has(source)) return 'trades of a book whose own files already have them';
    const books = [...this.index.values()].filter(({ spans }) =>
      spans.some((span) => span.source === source),
    );
    if (books.length === 0) return 'a file of trades that has no rows';
    const names = formatList(books.map(({ book }) => describeBook(book)));
    return books.some((book) => this.cursors.has(book))
      ? `trades of ${names}, at times that its book does not cover`
      : `trades of ${names}, which is not among the books`;
  }

  /** Merges from `position` on, until the batch ends or a file must be read further. It returns that file. */
  private mergeRows(batch: RowBatch, position: { row: number }): TradeFile | undefined {
    for (; position.row < batch.count; position.row++) {
      const { row } = position;
      const index = batch.book[row];
      if (this.sourceCursors[index] === undefined)
        this.sourceCursors[index] = this.findCursor(batch.books[index]);
      const cursor = this.sourceCursors[index];
      if (!cursor) continue;
      if (batch.event[row] === EVENT.trade) {
        const cause = `it has its own trades of ${describeBook(cursor.owner)}, and so has ${cursor.spans[0].source.name}`;
        throw new InputError(`${cause}. Leave out the file of trades.`, { file: this.source.name });
      }
      const file = this.mergeRow(batch, row, cursor);
      if (file) return file;
      cursor.previous = batch.flags[row] & ROW_FLAG.noSnapshot ? -1n : batch.time[row];
    }
    return undefined;
  }

  private mergeRow(batch: RowBatch, row: number, cursor: Cursor): TradeFile | undefined {
    const { event, tradeVolume } = this.events;
    const received = batch.time[row];
    const atExchange =
      batch.exchangeTime[row] > 0n && batch.exchangeTime[row] < received ? batch.exchangeTime[row] : received;
    // The trades of a long time without rows must not be heaped on the first row after it.
    const isContinued = cursor.previous >= 0n && received - cursor.previous < this.pause;
    const takesTrades = batch.event[row] === EVENT.quote && !(batch.flags[row] & ROW_FLAG.noSnapshot);
    for (; cursor.span < cursor.spans.length; cursor.span++) {
      const { source, first, count, file, queue } = cursor.spans[cursor.span];
      const time = source.tradeClock === 'exchange' ? atExchange : received;
      if (first > time) return undefined;
      for (; queue.start < queue.end && queue.times[queue.start] <= time; queue.start++) {
        this.waiting.count--;
        if (!takesTrades || !(isContinued || queue.times[queue.start] === time)) continue;
        tradeVolume[row] = (event[row] === EVENT.trade ? tradeVolume[row] : 0) + queue.volumes[queue.start];
        event[row] = EVENT.trade;
        file.merged++;
      }
      if (queue.start < queue.end) return undefined;
      if (queue.added < count) return file;
      queue.release();
    }
    return undefined;
  }

  /** Trades belong to the book with their symbol and venue. Where either side names no venue, the symbol decides. */
  private findCursor(book: Book | undefined): Cursor | null {
    if (!book || !this.selection.hasSymbol(book.symbol)) return null;
    const matches = (this.bySymbol.get(book.symbol.toUpperCase()) ?? []).filter(
      ({ book: { venue } }) =>
        venue === '' || book.venue === '' || venue.toLowerCase() === book.venue.toLowerCase(),
    );
    if (this.source.hasTrades)
      for (const { source } of matches.flatMap(({ spans }) => spans)) this.redundant.add(source);
    if (this.source.hasTrades || matches.length === 0) return null;

    const [indexed] = matches;
    const cursor = this.cursors.get(indexed) ?? this.startCursor(indexed, book);
    if (matches.length > 1 || bookKey(cursor.owner) !== bookKey(book)) {
      throw new InputError(
        `it is not clear which trades of ${book.symbol} belong to which book, because there are several venues and ` +
          'some files name none. Add a column "exchange" to those files.',
        { file: indexed.spans[0].source.name },
      );
    }
    return cursor;
  }

  private startCursor(indexed: IndexedBook, owner: Book): Cursor {
    const spans = indexed.spans.map((span) => {
      const file = this.files.get(span.source) as TradeFile;
      return { ...span, file, queue: file.queueOf(bookKey(indexed.book)) };
    });
    const cursor = { owner, spans, span: 0, previous: -1n };
    this.cursors.set(indexed, cursor);
    return cursor;
  }
}
