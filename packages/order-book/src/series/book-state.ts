import { containsTime, type TradingDay, tradingDay, UTC } from '../calendar.ts';
import { type Book, EVENT, ROW_FLAG, type RowBatch } from '../rows.ts';
import { Instant } from '../time.ts';
import { BOOK_STATUS } from './levels.ts';
import { OpenEvent } from './open-event.ts';
import { addOrdinaryRows, type RowEvents } from './ordinary-rows.ts';
import { RowCounts } from './row-counts.ts';
import { Snapshot } from './snapshot.ts';
import type { SeriesEnd, SeriesSink, SnapshotRun } from './snapshot-run.ts';

const LIMIT = new Instant();
const UNTIL = new Instant();
const EXCHANGE_UNTIL = new Instant();
const EXCHANGE_TIME = new Instant();

/** Returns a row's exchange time, until the next call. If that is missing or after the receive time, it is the receive time. */
export function exchangeTimeOf({ exchangeTimeHalves }: RowBatch, row: number, time: Instant): Instant {
  const given = EXCHANGE_TIME.load(exchangeTimeHalves, row);
  return given.high > 0 && given.isBefore(time) ? given : time;
}

/** Starts a book's next series. `ordinal` counts that book's series from 0. */
export type OpenSeries = (state: BookState, ordinal: number) => SeriesSink;

/** The state of one book during a pass. It merges the book's rows into snapshots, and its snapshots into series. */
export class BookState {
  /** Where its next rows are counted. Earlier rows stay in the counts that they came under. */
  counts = new RowCounts();
  /** The time of the first row that was selected. */
  readonly firstTime = new Instant();
  /** Its trading day. */
  firstDay = 0;
  /** The time of the latest selected row, and whether it was flagged as inaccurate. */
  readonly lastTime = new Instant();
  isLastTimeBad = false;
  /** Whether the book's earlier sources marked the ends of events. */
  marksEventEnds = false;
  /** Whether an event was joined from rows with different receive times. */
  hasSplitEvents = false;
  /** Whether a snapshot was dropped for a side whose prices were all 0. */
  hasZeroedSides = false;
  readonly openEvent = new OpenEvent();
  /** The snapshot being built. It is emitted when an event with a later time completes. */
  readonly pending = new Snapshot();
  /** The position, in reading order, of the source of the latest selected row, or -1 before any. */
  source = -1;
  /** The volume of that row if it was a trade, and NaN if not. */
  lastTrade = Number.NaN;

  private hasPending = false;
  private pendingCounts = this.counts;
  /** The counts that have snapshots in the open series, and those that have rows in the open event. */
  private readonly inSeries: RowCounts[] = [];
  private readonly inEvent: RowCounts[] = [];
  private day: TradingDay | undefined;
  private contract: string | undefined;
  private haltedOnDay = 0;
  /** Why the open series must end before the pending snapshot. */
  private interruption: SeriesEnd | undefined;
  private series: SeriesSink | undefined;
  private seriesCount = 0;
  private readonly lastKept = new Instant();

  constructor(
    readonly book: Book,
    /** Whether the book's symbol is selected. */
    readonly selected: boolean,
    private readonly pause: number,
    private readonly openSeries: OpenSeries,
    /** Where the snapshots of all books go. */
    private readonly run: SnapshotRun,
  ) {
    this.contract = book.contract;
  }

  /** Why the pending snapshot would be dropped, if it were emitted as it is. */
  get pendingDropReason(): 'halted' | 'badBook' | 'oneSided' | 'crossed' | undefined {
    const { pending } = this;
    const status = pending.levels.status[pending.row];
    if (this.haltedOnDay === pending.day) return 'halted';
    if (pending.isBadBook) return 'badBook';
    if (status === BOOK_STATUS.oneSided || status === BOOK_STATUS.zeroedSide) return 'oneSided';
    return status === BOOK_STATUS.crossed ? 'crossed' : undefined;
  }

  /** Whether the open series, if there is one, ends before the pending snapshot. */
  get endsBeforePending(): boolean {
    return this.interruption !== undefined || this.pending.time.since(this.lastKept) >= this.pause;
  }

  /** The trading day at a time, as YYYYMMDD. */
  dayAt(time: Instant): number {
    if (!this.day || !containsTime(this.day, time)) this.day = tradingDay(this.book.calendar ?? UTC, time);
    return this.day.date;
  }

  /** Advances to a selected row, whose time is no earlier than the last. `trade` is NaN unless the row is a trade. */
  moveTo(source: number, time: Instant, day: number, trade: number, flags: number): void {
    if (this.source < 0) {
      this.firstTime.copy(time);
      this.firstDay = day;
    } else if (this.openEvent.isOpen && time.since(this.lastTime) >= this.pause)
      this.closeEvent('unfinishedEvent');
    this.counts.first ??= { time: time.toBigInt(), trade };
    this.source = source;
    this.lastTime.copy(time);
    this.lastTrade = trade;
    this.isLastTimeBad = (flags & ROW_FLAG.badTime) !== 0;
  }

  /** Completes an event at the current row. The caller then puts the row's levels in `pending`. */
  completeEvent(exchangeTime: Instant, day: number, flags: number, contract: string | undefined): void {
    const { pending, lastTime: time } = this;
    // Exchange times can step back slightly, and must not in a series.
    const latest = exchangeTime.isBefore(pending.exchangeTime) ? pending.exchangeTime : exchangeTime;
    if (this.hasPending && time.equals(pending.time)) this.pendingCounts.dropped.merged++;
    else {
      if (this.hasPending) this.emitPending(time.since(pending.time) < this.pause ? time : undefined, latest);
      this.hasPending = true;
      pending.time.copy(time);
      pending.day = day;
      pending.tradeVolume = 0;
      pending.isTrade = false;
      pending.hasEveryEvent = true;
    }
    this.pendingCounts = this.counts;
    pending.exchangeTime.copy(latest);
    pending.isBadBook = (flags & ROW_FLAG.badBook) !== 0;
    if (contract !== this.contract) {
      this.contract = contract;
      this.interruption = 'roll';
    }
    if (this.openEvent.isOpen) this.joinOpenEvent();
  }

  /**
   * Follows a row that `pending` has just been given with as many ordinary ones as there are, within its day and some
   * `nanoseconds`. Returns the place of the first that it did not take.
   */
  addOrdinaryRows(
    batch: RowBatch,
    events: RowEvents,
    rows: Int32Array,
    from: number,
    to: number,
    nanoseconds: number,
  ): number {
    const { pending, series, run, day } = this;
    if (!series || !day || this.isLastTimeBad || this.endsBeforePending || this.pendingDropReason)
      return from;
    const reach = Math.floor(Math.min(nanoseconds, this.pause, day.end.since(pending.time)));
    run.stage(series, pending);
    const at = addOrdinaryRows(run, batch, events, rows, from, to, LIMIT.copy(pending.time).advance(reach));
    if (at === from) return at;
    this.counts.rows += at - from;
    this.countSnapshots(at - from);
    run.hasEveryEvent &&= pending.hasEveryEvent;
    run.unstage(pending);
    this.lastKept.load(run.time, run.count - 1);
    this.moveTo(
      this.source,
      pending.time,
      pending.day,
      pending.isTrade ? pending.tradeVolume : Number.NaN,
      0,
    );
    return at;
  }

  /** Applies a trade, halt, resumption or clear to the pending snapshot. */
  apply(event: number, tradeVolume: number): void {
    const { pending } = this;
    if (event === EVENT.trade) {
      pending.tradeVolume += tradeVolume;
      pending.isTrade = true;
      this.haltedOnDay = 0;
    } else if (event === EVENT.halt || event === EVENT.resume) {
      this.haltedOnDay = event === EVENT.halt ? pending.day : 0;
      this.interruption = 'halt';
    } else if (event === EVENT.clear) this.interruption = 'clear';
  }

  /** Emits the pending snapshot and ends the series, because what follows it is not known. */
  finish(end: 'gap' | 'end'): void {
    this.closeEvent('unfinishedEvent');
    if (this.hasPending) this.emitPending(undefined, this.pending.exchangeTime);
    this.hasPending = false;
    this.endSeries(end);
  }

  /** Counts the current row as part of an event that has not ended. */
  countOpenRow(): void {
    if (this.counts.openRows++ === 0) this.inEvent.push(this.counts);
  }

  /** Counts the snapshots of the series that has just ended, as kept or as too few. */
  countSeries(isKept: boolean): void {
    for (const counts of this.inSeries.splice(0)) {
      if (isKept) {
        counts.series++;
        counts.snapshots += counts.openSnapshots;
      } else counts.dropped.shortSeries += counts.openSnapshots;
      counts.openSnapshots = 0;
    }
  }

  private countSnapshots(count: number): void {
    if (this.pendingCounts.openSnapshots === 0) this.inSeries.push(this.pendingCounts);
    this.pendingCounts.openSnapshots += count;
  }

  private closeEvent(reason: 'merged' | 'unfinishedEvent'): void {
    for (let counts = this.inEvent.pop(); counts; counts = this.inEvent.pop()) {
      counts.dropped[reason] += counts.openRows;
      counts.openRows = 0;
    }
    this.openEvent.reset();
  }

  private joinOpenEvent(): void {
    const { openEvent, pending } = this;
    this.hasSplitEvents ||= !openEvent.start.equals(pending.time);
    pending.isBadBook ||= openEvent.isBadBook;
    this.apply(openEvent.statusEvent, 0);
    if (openEvent.isTrade) this.apply(EVENT.trade, openEvent.tradeVolume);
    this.closeEvent('merged');
  }

  /** `next` is the time of the next event, unless a pause or the end of the data comes first. */
  private emitPending(next: Instant | undefined, nextAtExchange: Instant): void {
    const { pending } = this;
    if (this.interruption) {
      this.endSeries(this.interruption);
      this.interruption = undefined;
    }
    const reason = this.pendingDropReason;
    if (reason) {
      this.pendingCounts.dropped[reason]++;
      this.hasZeroedSides ||= pending.levels.status[pending.row] === BOOK_STATUS.zeroedSide;
    } else {
      if (pending.time.since(this.lastKept) >= this.pause) this.endSeries('pause');
      this.lastKept.copy(pending.time);
      this.series ??= this.openSeries(this, this.seriesCount++);
      const until = next ?? UNTIL.copy(pending.time).advance(1);
      const exchangeUntil = next ? nextAtExchange : EXCHANGE_UNTIL.copy(pending.exchangeTime).advance(1);
      this.run.add(this.series, pending, until, exchangeUntil);
      this.countSnapshots(1);
    }
  }

  private endSeries(end: SeriesEnd): void {
    this.run.flush();
    this.series?.close(end);
    this.series = undefined;
  }
}
