import { holds, type TradingDay, tradingDay, UTC } from '../calendar.ts';
import { type Book, EVENT } from '../rows.ts';
import { Instant } from '../time.ts';
import { type Dropped, sumDropped } from './dropped.ts';
import { SHAPE } from './levels.ts';
import { Snapshot } from './snapshot.ts';

/** What ended a series: a long time without a snapshot, a halt, a book clear, a new contract, or the data's end. */
export type SeriesEnd = 'pause' | 'halt' | 'clear' | 'roll' | 'end';

/** Receives the snapshots of one series. It must copy what it wants to keep. */
export interface SeriesSink {
  add(snapshot: Snapshot): void;
  close(end: SeriesEnd): void;
}

/** Starts a book's next series. `ordinal` counts that book's series from 0. */
export type OpenSeries = (track: Track, ordinal: number) => SeriesSink;

/** Follows one book through the data, merging its rows into snapshots and its snapshots into series. */
export class Track {
  rows = 0;
  readonly dropped: Dropped = sumDropped();
  /** The time of the first row that was selected. */
  readonly firstTime = new Instant();
  /** Its trading day. */
  firstDay = 0;
  /** The snapshot being built. It is settled when a row with a later time arrives. */
  readonly pending = new Snapshot();
  /** The position, in reading order, of the source of the latest selected row, or -1 before any. */
  source = -1;
  /** The volume of that row if it was a trade, and NaN if not. */
  lastTrade = Number.NaN;
  /** The same for the first selected row. */
  firstTrade = Number.NaN;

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
  ) {
    this.contract = book.contract;
  }

  /** The trading day at a time, as YYYYMMDD. */
  dayAt(time: Instant): number {
    if (!this.day || !holds(this.day, time)) this.day = tradingDay(this.book.calendar ?? UTC, time);
    return this.day.date;
  }

  /** Moves on to a row's time, which is no earlier than the last. The row's levels then go into `pending`. */
  advance(time: Instant, day: number): void {
    const { pending } = this;
    if (this.source < 0) {
      this.firstTime.copy(time);
      this.firstDay = day;
    } else {
      const gap = time.since(pending.time);
      if (gap === 0) {
        this.dropped.merged++;
        return;
      }
      this.settle(gap < this.pause ? time : undefined);
    }
    pending.time.copy(time);
    pending.day = day;
    pending.tradeVolume = 0;
    pending.isTrade = false;
  }

  /** Notes what happened at the row just moved to. */
  note(event: number, tradeVolume: number, contract: string | undefined): void {
    const { pending } = this;
    this.lastTrade = event === EVENT.trade ? tradeVolume : Number.NaN;
    if (this.source < 0) this.firstTrade = this.lastTrade;
    if (contract !== this.contract) {
      this.contract = contract;
      this.interruption = 'roll';
    }
    if (event === EVENT.trade) {
      pending.tradeVolume += tradeVolume;
      pending.isTrade = true;
      this.haltedOnDay = 0;
    } else if (event === EVENT.halt || event === EVENT.resume) {
      this.haltedOnDay = event === EVENT.halt ? pending.day : 0;
      this.interruption = 'halt';
    } else if (event === EVENT.clear) this.interruption = 'clear';
  }

  /** Ends the book's data. */
  finish(): void {
    if (this.source >= 0) this.settle(undefined);
    this.endSeries('end');
  }

  /** `next` is the time of the next row, unless a pause or the end of the data comes first. */
  private settle(next: Instant | undefined): void {
    const { pending, dropped } = this;
    if (this.interruption) {
      this.endSeries(this.interruption);
      this.interruption = undefined;
    }
    const shape = pending.levels.shape[pending.row];
    if (this.haltedOnDay === pending.day) dropped.halted++;
    else if (shape === SHAPE.oneSided) dropped.oneSided++;
    else if (shape === SHAPE.crossed) dropped.crossed++;
    else {
      if (pending.time.since(this.lastKept) >= this.pause) this.endSeries('pause');
      this.lastKept.copy(pending.time);
      if (next) pending.until.copy(next);
      else pending.until.copy(pending.time).advance(1);
      this.series ??= this.openSeries(this, this.seriesCount++);
      this.series.add(pending);
    }
  }

  private endSeries(end: SeriesEnd): void {
    this.series?.close(end);
    this.series = undefined;
  }
}
