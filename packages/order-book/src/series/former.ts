import { formatCount, InputError } from '../errors.ts';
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
import { Levels, readyLevels, SHAPE } from './levels.ts';
import type { Selection } from './selection.ts';
import type { Snapshot } from './snapshot.ts';
import { type OpenSeries, Track } from './track.ts';

/** Nanoseconds that no event's rows span, and that no feed's delay reaches. */
const LONGEST_DELAY = 1e9;

/** A book's symbol, with its venue if it has one. */
export function describeBook({ symbol, venue }: Book): string {
  return venue === '' ? symbol : `${symbol} on ${venue}`;
}

/** Forms series from the rows of one source after another. Every pass over the data goes through this. */
export class SeriesFormer {
  /** Every book met, selected or not, by its key. */
  readonly tracks = new Map<string, Track>();
  /** Rows taken from the current source. */
  sourceRows = 0;
  private readonly sourceNames: string[] = [];
  /** The track of each of the current source's books. */
  private sourceTracks: Track[] = [];
  /** The track that last had each of the vendors' instruments. */
  private readonly byInstrument = new Map<string, Track>();
  private readonly time = new Instant();
  private readonly exchangeTime = new Instant();
  private hasEveryEvent = false;
  /** Whether a row of the current source has ended an event. */
  private marksEventEnds = false;
  private readyLevels: WeakMap<RowBatch, Levels> | undefined;
  private ownLevels = new Levels(0);

  constructor(
    private readonly selection: Selection,
    private readonly openSeries: OpenSeries,
  ) {}

  startSource({ name, batches, hasEveryEvent }: RowSource): void {
    for (const track of this.sourceTracks) if (track) track.marksEventEnds ||= this.marksEventEnds;
    this.marksEventEnds = false;
    this.hasEveryEvent = hasEveryEvent === true;
    this.readyLevels = readyLevels.get(batches);
    this.sourceNames.push(name);
    this.sourceTracks = [];
    this.sourceRows = 0;
  }

  take(batch: RowBatch): void {
    const { time, selection } = this;
    const { count, book, books, timeHalves, event, tradeVolume, flags: rowFlags } = batch;
    const source = this.sourceNames.length - 1;
    const levels = this.readyLevels?.get(batch) ?? this.findLevels(batch);
    const borrowers: Snapshot[] = [];
    for (let row = 0; row < count; row++) {
      this.sourceRows++;
      const index = book[row];
      const track = this.sourceTracks[index] ?? this.findTrack(batch, index);
      track.rows++;
      const flags = rowFlags[row];
      if ((flags & NOT_LAST) === 0) this.marksEventEnds = true;
      time.load(timeHalves, row);
      if (time.high < 0) throw this.fault('the time is before 1970. Mend or remove the row.');
      const day = track.selected ? track.dayAt(time) : 0;
      if (!track.selected || !selection.hasTime(time, day)) {
        track.dropped.unselected++;
        continue;
      }
      const trade = event[row] === EVENT.trade ? tradeVolume[row] : 0;
      if (levels.shape[row] === SHAPE.invalid || !Number.isFinite(trade)) {
        throw this.fault('a price or size is not finite, or a size is negative. Mend or remove the row.');
      }
      if (track.source >= 0) {
        if ((flags & ROW_FLAG.badTime || track.isLastTimeBad) && this.isMisplaced(track, batch, row)) {
          track.dropped.badTime++;
          track.openEvent.add(track.lastTime, event[row], trade, flags);
          continue;
        }
        if (!track.lastTime.isBefore(time)) this.checkOrder(track, batch, row);
        if (track.book.isUnnamed) this.checkIdHolds(track, day);
      }
      if (track.source !== source) this.checkAlias(track, books[index]);
      track.moveTo(source, time, day, event[row] === EVENT.trade ? trade : Number.NaN, flags);
      if (flags & NOT_LAST && this.isPartial(track, flags)) {
        track.openEvent.add(time, event[row], trade, flags);
        track.openEvent.rows++;
        continue;
      }
      track.completeEvent(this.exchangeTimeOf(batch, row), day, flags, books[index].contract);
      if (event[row] !== EVENT.quote) track.apply(event[row], trade);
      const { pending } = track;
      pending.hasEveryEvent &&= this.hasEveryEvent;
      if (!pending.isBorrowing) borrowers.push(pending);
      pending.borrow(levels, row);
    }
    for (const snapshot of borrowers) snapshot.keep();
  }

  /** Settles every book's last snapshot, and closes its series. */
  finish(): void {
    for (const track of this.tracks.values()) track.finish();
  }

  private get sourceName(): string {
    return this.sourceNames[this.sourceNames.length - 1];
  }

  private fault(reason: string): InputError {
    return new InputError(reason, { file: this.sourceName, place: `row ${formatCount(this.sourceRows)}` });
  }

  /** A row's time at the exchange. The receive time stands in for one that is missing, or later than it. */
  private exchangeTimeOf(batch: RowBatch, row: number): Instant {
    const given = this.exchangeTime.load(batch.exchangeTimeHalves, row);
    return given.high > 0 && given.isBefore(this.time) ? given : this.time;
  }

  /** Whether more rows of this row's event are to come. Only this row and earlier ones decide it. */
  private isPartial(track: Track, flags: number): boolean {
    if (flags & ROW_FLAG.partial || this.marksEventEnds) return true;
    // A file may start inside an event. If no end comes soon, it is a file that never marks them.
    const { isOpen, start } = track.openEvent;
    if (isOpen && this.time.since(start) > LONGEST_DELAY) track.marksEventEnds = false;
    return track.marksEventEnds;
  }

  /** Whether an inaccurate receive time, this row's or the last one's, leaves the row no place in its book's order. */
  private isMisplaced(track: Track, batch: RowBatch, row: number): boolean {
    const isFlagged = (batch.flags[row] & ROW_FLAG.badTime) !== 0;
    if (this.time.isBefore(track.lastTime)) {
      // Some files flag every row, and an overlap between two of those must still be refused.
      return isFlagged !== track.isLastTimeBad || track.source === this.sourceNames.length - 1;
    }
    // To follow a time that has jumped ahead would cost all the good rows up to it.
    return !track.isLastTimeBad && this.time.since(this.exchangeTimeOf(batch, row)) > LONGEST_DELAY;
  }

  private findLevels(batch: RowBatch): Levels {
    if (this.ownLevels.capacity < batch.count) this.ownLevels = new Levels(batch.capacity);
    this.ownLevels.fill(batch);
    return this.ownLevels;
  }

  private findTrack(batch: RowBatch, index: number): Track {
    const book = batch.books[index];
    if (!book) throw this.fault(`the row is in book ${index}, but the batch lists ${batch.books.length}.`);
    let track = this.tracks.get(bookKey(book));
    if (!track) {
      for (const name of [book.symbol, book.venue]) checkName(name, this.sourceName);
      track = new Track(book, this.selection.hasSymbol(book.symbol), this.selection.pause, this.openSeries);
      this.tracks.set(bookKey(book), track);
      checkBookCount(this.tracks.size, this.sourceName);
    }
    this.sourceTracks[index] = track;
    return track;
  }

  /** Refuses a book that an earlier source had over the same time under another symbol. */
  private checkAlias(track: Track, book: Book): void {
    if (book.instrument === undefined) return;
    const other = this.byInstrument.get(book.instrument) ?? track;
    this.byInstrument.set(book.instrument, track);
    const isOther = other !== track && other.source !== this.sourceNames.length - 1;
    if (isOther && (isAlias(book) || isAlias(other.book)) && this.time.isBefore(other.lastTime)) {
      throw this.overlap(other, `the same instrument as ${book.symbol}`);
    }
  }

  /** Refuses to follow a bare id into a time that is both another trading day and another UTC date. */
  private checkIdHolds({ book, firstTime, firstDay }: Track, day: number): void {
    if (day === firstDay || this.time.utcDay === firstTime.utcDay) return;
    throw this.fault(
      `instrument id ${describeBook(book)} comes with no symbol on more than one day, and an id can pass to ` +
        "another instrument overnight. Put the download's symbology.json beside its text files, download the " +
        'data by symbol and with symbols mapped, or select one day.',
    );
  }

  /** Looks into a row that is no later than its book's last. */
  private checkOrder(track: Track, batch: RowBatch, row: number): void {
    const sameSource = track.source === this.sourceNames.length - 1;
    if (this.time.since(track.lastTime) === 0) {
      // Files may part in the middle of one time, but a trade on both sides of the cut would count twice.
      const repeatsTrade = batch.event[row] === EVENT.trade && batch.tradeVolume[row] === track.lastTrade;
      if (sameSource || !repeatsTrade) return;
    }
    if (!sameSource) throw this.overlap(track, 'it');
    const now = formatTime(this.time.toBigInt());
    const last = formatTime(track.lastTime.toBigInt());
    throw this.fault(
      `time runs backwards for ${describeBook(track.book)}, from ${last} to ${now}. Keep rows in the vendor's order.`,
    );
  }

  private overlap({ source, book, lastTime }: Track, here: string): InputError {
    return new InputError(
      `it overlaps ${this.sourceNames[source]}, which has ${describeBook(book)} up to ` +
        `${formatTime(lastTime.toBigInt())}, while this file has ${here} from ` +
        `${formatTime(this.time.toBigInt())}. Leave one of the two out.`,
      { file: this.sourceName },
    );
  }
}
