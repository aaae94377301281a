import { check } from '../arguments.ts';
import { InputError } from '../errors.ts';
import { RowError } from '../inputs/places.ts';
import { checkBookCount, checkName } from '../limits.ts';
import {
  type Book,
  bookKey,
  EVENT,
  isAlias,
  NOT_LAST,
  ROW_FLAG,
  type RowBatch,
  type RowSource,
} from '../rows.ts';
import { formatTime, Instant } from '../time.ts';
import { BookRows } from './book-rows.ts';
import { BookState, exchangeTimeOf, type OpenSeries } from './book-state.ts';
import { BOOK_STATUS, NormalizedLevels, precomputedLevels } from './levels.ts';
import type { RowEvents } from './ordinary-rows.ts';
import type { Selection } from './selection.ts';
import { SnapshotRun } from './snapshot-run.ts';

/** In nanoseconds, more than the rows of one event span, and more than a working feed's delay. */
const MAX_FEED_DELAY = 1e9;

/** A book's symbol, with its venue if it has one. */
export function describeBook({ symbol, venue }: Book): string {
  return venue === '' ? symbol : `${symbol} on ${venue}`;
}

/** What `inspect` needs of a builder. */
export interface BuilderOptions {
  /** If set, a source that overlaps an earlier one starts new series, and is not refused. */
  allowsOverlaps?: boolean;
  /** Called before the first row of each of a source's books. */
  onBook?: (state: BookState, book: Book) => void;
}

/** Builds series from the rows of one source after another. Every pass over the data uses it. */
export class SeriesBuilder {
  /** Every book met, selected or not, by its key. */
  readonly states = new Map<string, BookState>();
  /** The number of rows in the current source's batches that have been added. */
  sourceRows = 0;
  private readonly sourceNames: string[] = [];
  /** The state of each of the current source's books, by the source's own index. */
  private sourceStates: BookState[] = [];
  /** The book that most recently had each vendor instrument id. */
  private readonly byInstrument = new Map<string, BookState>();
  private readonly time = new Instant();
  private readonly bookRows = new BookRows();
  private readonly run: SnapshotRun;
  private hasEveryEvent = false;
  /** Whether a row of the current source has ended an event, and the current batch's first row from which that is so. */
  private marksEventEnds = false;
  private firstMarkedRow = 0;
  /** The row that is being added, and its batch's `fileRows`. */
  private row = 0;
  private fileRows: Uint32Array | undefined;
  private ownLevels = new NormalizedLevels(0);

  constructor(
    private readonly selection: Selection,
    private readonly openSeries: OpenSeries,
    /** The number of extra columns in each batch. */
    private readonly extraCount = 0,
    private readonly options: BuilderOptions = {},
  ) {
    this.run = new SnapshotRun(extraCount);
  }

  startSource({ name, hasEveryEvent }: RowSource): void {
    for (const state of this.sourceStates) if (state) state.marksEventEnds ||= this.marksEventEnds;
    this.marksEventEnds = false;
    this.hasEveryEvent = hasEveryEvent === true;
    this.sourceNames.push(name);
    this.sourceStates = [];
    this.sourceRows = 0;
  }

  /** `events` stands in for the batch's own, when trades were merged into them. */
  addBatch(batch: RowBatch, events: RowEvents = batch): void {
    const { count, flags } = batch;
    const levels = precomputedLevels.get(batch) ?? this.findLevels(batch);
    if (this.extraCount > 0) this.checkExtra(batch);
    this.fileRows = batch.fileRows;
    let marked = 0;
    while (!this.marksEventEnds && marked < count && flags[marked] & NOT_LAST) marked++;
    this.firstMarkedRow = marked;
    this.marksEventEnds ||= marked < count;

    this.bookRows.sort(batch, (row) => this.sourceStates[batch.book[row]] ?? this.findState(batch, row));
    const { rows, ends } = this.bookRows;
    const hasOrdinaryRows = this.extraCount === 0 && !batch.fileRows;
    let at = 0;
    for (const [state, end] of ends) {
      const { pending } = state;
      while (at < end) {
        const isPending = this.addRow(state, batch, events, levels, rows[at++]);
        if (!isPending || !hasOrdinaryRows || at === end || flags[rows[at]] !== 0 || !this.isSteady(state))
          continue;
        at = state.addOrdinaryRows(batch, events, rows, at, end, this.selection.lastsFrom(pending.time));
      }
      this.run.flush();
      if (pending.sharesBatchLevels) pending.copyLevels();
    }
    this.sourceRows += this.fileRowsBefore(count);
  }

  /** Emits every book's last snapshot, and closes its series. */
  finish(): void {
    for (const state of this.states.values()) state.finish('end');
  }

  /** Returns whether the row became its book's pending snapshot. */
  private addRow(
    state: BookState,
    batch: RowBatch,
    events: RowEvents,
    levels: NormalizedLevels,
    row: number,
  ): boolean {
    const { time, selection, fileRows } = this;
    const source = this.sourceNames.length - 1;
    const rows = fileRows === undefined ? 1 : fileRows[row];
    const flags = batch.flags[row];
    const event = events.event[row];
    this.row = row;
    const { dropped } = state.counts;
    state.counts.rows += rows;
    time.load(batch.timeHalves, row);
    if (time.high < 0) throw this.inputError('the time is before 1970. Fix or remove the row.');
    const day = state.selected ? state.dayAt(time) : 0;
    if (!state.selected || !selection.hasTime(time, day)) {
      dropped.unselected += rows;
      return false;
    }
    if (flags & ROW_FLAG.noSnapshot) {
      dropped.noSnapshot += rows;
      state.finish('gap');
      return false;
    }
    if (rows !== 1) dropped.merged += rows - 1;
    const trade = event === EVENT.trade ? events.tradeVolume[row] : 0;
    if (levels.status[row] === BOOK_STATUS.invalid || !Number.isFinite(trade)) {
      throw this.inputError('a price or size is not finite, or a size is negative. Fix or remove the row.');
    }
    if (state.source >= 0) {
      if ((flags & ROW_FLAG.badTime || state.isLastTimeBad) && this.isMisplaced(state, batch, row)) {
        dropped.badTime++;
        state.openEvent.add(state.lastTime, event, trade, flags);
        return false;
      }
      if (!state.lastTime.isBefore(time)) this.checkOrder(state, batch, row);
      if (state.book.isUnnamed) this.checkUnnamedId(state, day);
    }
    const book = batch.books[batch.book[row]];
    if (state.source !== source && !this.options.allowsOverlaps) this.checkAlias(state, book);
    state.moveTo(source, time, day, event === EVENT.trade ? trade : Number.NaN, flags);
    if (flags & NOT_LAST && this.isPartial(state, flags)) {
      state.openEvent.add(time, event, trade, flags);
      state.countOpenRow();
      return false;
    }
    state.completeEvent(exchangeTimeOf(batch, row, time), day, flags, book.contract);
    if (event !== EVENT.quote) state.apply(event, trade);
    const { pending } = state;
    pending.hasEveryEvent &&= this.hasEveryEvent;
    pending.setLevels(levels, row);
    if (this.extraCount > 0 && !pending.setExtra(batch.extra, row))
      throw this.inputError('an extra column is infinite, or too large for float32. Fix or empty the cell.');
    return true;
  }

  /** Whether this source's later rows of the day would pass the checks on a book, and leave its `hasEveryEvent` as it is. */
  private isSteady({ pending, book, firstDay }: BookState): boolean {
    return pending.hasEveryEvent === this.hasEveryEvent && !(book.isUnnamed && pending.day !== firstDay);
  }

  /** How many of the file's rows the current batch's first rows stand for. */
  private fileRowsBefore(end: number): number {
    return this.fileRows?.subarray(0, end).reduce((sum, rows) => sum + rows, 0) ?? end;
  }

  private get sourceName(): string {
    return this.sourceNames[this.sourceNames.length - 1];
  }

  private inputError(reason: string): InputError {
    const row = this.sourceRows + this.fileRowsBefore(this.row + 1);
    return new RowError(reason, this.sourceName, row);
  }

  /** Whether more rows of this row's event are to come. Only this row and earlier ones decide it. */
  private isPartial(state: BookState, flags: number): boolean {
    if (flags & ROW_FLAG.partial || this.row >= this.firstMarkedRow) return true;
    // A file may start inside an event. If no end mark follows soon, the file does not use them.
    const { isOpen, start } = state.openEvent;
    if (isOpen && this.time.since(start) > MAX_FEED_DELAY) state.marksEventEnds = false;
    return state.marksEventEnds;
  }

  /** Whether a row is out of order because its receive time, or the previous row's, is flagged as inaccurate. */
  private isMisplaced(state: BookState, batch: RowBatch, row: number): boolean {
    const isFlagged = (batch.flags[row] & ROW_FLAG.badTime) !== 0;
    if (this.time.isBefore(state.lastTime)) {
      // Some files flag every row, and an overlap between two of those must still be refused.
      return isFlagged !== state.isLastTimeBad || state.source === this.sourceNames.length - 1;
    }
    // Accepting a time that has jumped ahead would put every good row before it out of order.
    return !state.isLastTimeBad && this.time.since(exchangeTimeOf(batch, row, this.time)) > MAX_FEED_DELAY;
  }

  private checkExtra({ extra, count }: RowBatch): void {
    const valid = extra.length === this.extraCount && extra.every((column) => column.length >= count);
    check(valid, `extra in each batch of ${this.sourceName}`, 'one array per column asked for', extra);
  }

  private findLevels(batch: RowBatch): NormalizedLevels {
    if (this.ownLevels.capacity < batch.count) this.ownLevels = new NormalizedLevels(batch.capacity);
    this.ownLevels.fill(batch);
    return this.ownLevels;
  }

  private findState(batch: RowBatch, row: number): BookState {
    this.row = row;
    const index = batch.book[row];
    const book = batch.books[index];
    if (!book)
      throw this.inputError(`the row is in book ${index}, but the batch lists ${batch.books.length}.`);
    let state = this.states.get(bookKey(book));
    if (!state) {
      for (const name of [book.symbol, book.venue]) checkName(name, this.sourceName);
      state = new BookState(
        book,
        this.selection.hasSymbol(book.symbol),
        this.selection.pause,
        this.openSeries,
        this.run,
      );
      this.states.set(bookKey(book), state);
      checkBookCount(this.states.size, this.sourceName);
    }
    this.sourceStates[index] = state;
    this.options.onBook?.(state, book);
    return state;
  }

  /** Refuses a book that an earlier source had over the same time under another symbol. */
  private checkAlias(state: BookState, book: Book): void {
    if (book.instrument === undefined) return;
    const other = this.byInstrument.get(book.instrument) ?? state;
    this.byInstrument.set(book.instrument, state);
    const isOther = other !== state && other.source !== this.sourceNames.length - 1;
    if (isOther && (isAlias(book) || isAlias(other.book)) && this.time.isBefore(other.lastTime)) {
      throw this.overlapError(other, `the same instrument as ${book.symbol}`);
    }
  }

  /** Refuses a bare id that comes back on both another trading day and another UTC date. */
  private checkUnnamedId({ book, firstTime, firstDay }: BookState, day: number): void {
    if (day === firstDay || this.time.utcDay === firstTime.utcDay) return;
    throw this.inputError(
      `instrument id ${describeBook(book)} appears on more than one day without a symbol, and an id can pass to ` +
        "another instrument overnight. Put the download's symbology.json beside its text files, download the " +
        'data by symbol and with symbols mapped, or select one day.',
    );
  }

  /** Checks a row whose time is not after that of its book's previous row. */
  private checkOrder(state: BookState, batch: RowBatch, row: number): void {
    const sameSource = state.source === this.sourceNames.length - 1;
    if (this.time.since(state.lastTime) === 0) {
      // Files may be split within one timestamp, but a trade that is in both would count twice.
      const repeatsTrade = batch.event[row] === EVENT.trade && batch.tradeVolume[row] === state.lastTrade;
      if (sameSource || !repeatsTrade) return;
    }
    if (!sameSource) {
      if (!this.options.allowsOverlaps) throw this.overlapError(state, 'it');
      state.finish('end');
      return;
    }
    const now = formatTime(this.time.toBigInt());
    const last = formatTime(state.lastTime.toBigInt());
    throw this.inputError(
      `time runs backwards for ${describeBook(state.book)}, from ${last} to ${now}. Keep rows in time order, oldest first, as vendors deliver them.`,
    );
  }

  private overlapError({ source, book, lastTime }: BookState, here: string): InputError {
    return new InputError(
      `it overlaps ${this.sourceNames[source]}, which has ${describeBook(book)} up to ` +
        `${formatTime(lastTime.toBigInt())}, while this file has ${here} from ` +
        `${formatTime(this.time.toBigInt())}. Leave out one of the two files.`,
      { file: this.sourceName },
    );
  }
}
