import { check } from '../arguments.ts';
import { formatCount, InputError } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import { LEVELS } from '../rows.ts';
import { Instant } from '../time.ts';
import type { SeriesOptions } from './books.ts';
import { Hash } from './hash.ts';
import { StepHistogram } from './opening-tick.ts';
import type { Snapshot } from './snapshot.ts';
import { TickFinder } from './tick.ts';
import { TimeMarks } from './time-marks.ts';
import type { OpenSeries, SeriesEnd, SeriesSink, Track } from './track.ts';

/** What the first pass learns of one series. */
export interface SeriesTally {
  /** Its place among all its book's series, those too short included. */
  ordinal: number;
  snapshots: number;
  firstTime: bigint;
  lastTime: bigint;
  firstDay: number;
  lastDay: number;
  /** Its first best bid. */
  referencePrice: number;
  /** The farthest that a best quote strays from that price. */
  reach: number;
  endedBy: SeriesEnd;
  /** 0 if every opening price is 0. */
  openingTick: number;
  hasExchangeTimes: boolean;
  hasEveryEvent: boolean;
  /** Of its books, trades and receive times. */
  hash: string;
  /** Of its exchange times. */
  exchangeHash: string;
  marks: number[];
}

/** What the first pass learns of one book. */
export interface BookTally {
  track: Track;
  series: SeriesTally[];
  snapshots: number;
  ticks: TickFinder;
  /** Over the opening snapshots of its series so far. */
  openingSteps: StepHistogram;
}

class SeriesCounter implements SeriesSink {
  private snapshots = 0;
  private readonly first = new Instant();
  private readonly last = new Instant();
  private firstDay = 0;
  private lastDay = 0;
  private referencePrice = 0;
  private reach = 0;
  private priceVersion = -1;
  private readonly ticks = new TickFinder();
  private readonly openingSteps = new StepHistogram();
  private step = 0n;
  private hasExchangeTimes = false;
  private hasEveryEvent = true;
  private readonly hash = new Hash();
  private readonly exchangeHash = new Hash();
  private readonly marks: number[];

  constructor(
    private readonly tally: Tally,
    private readonly track: Track,
    private readonly ordinal: number,
  ) {
    this.marks = tally.timeMarks.open();
  }

  add(snapshot: Snapshot): void {
    const { time, priceStart, day } = snapshot;
    const { price } = snapshot.levels;
    if (this.snapshots === 0) {
      this.first.copy(time);
      this.firstDay = day;
      this.referencePrice = price[priceStart];
    }
    this.last.copy(time);
    this.lastDay = day;
    const isOpening = this.snapshots < this.tally.openingSnapshots;
    if (snapshot.priceVersion !== this.priceVersion) {
      this.priceVersion = snapshot.priceVersion;
      const below = this.referencePrice - price[priceStart];
      this.reach = Math.max(this.reach, below, price[priceStart + LEVELS] - this.referencePrice);
      this.ticks.add(price, priceStart);
      if (isOpening) this.step = this.ticks.stepOf(price, priceStart);
    }
    if (isOpening) this.openingSteps.add(this.step);
    this.hasExchangeTimes ||= !snapshot.exchangeTime.equals(time);
    this.hasEveryEvent &&= snapshot.hasEveryEvent;
    snapshot.addTo(this.hash, this.exchangeHash);
    this.tally.timeMarks.add(this.marks, this.snapshots++, time, this.first);
  }

  close(endedBy: SeriesEnd): void {
    const { ordinal, snapshots, firstDay, lastDay, referencePrice, reach, marks } = this;
    const times = { firstTime: this.first.toBigInt(), lastTime: this.last.toBigInt(), firstDay, lastDay };
    const series = {
      ordinal,
      snapshots,
      ...times,
      referencePrice,
      reach,
      endedBy,
      hasExchangeTimes: this.hasExchangeTimes,
      hasEveryEvent: this.hasEveryEvent,
      hash: `${this.hash}`,
      exchangeHash: `${this.exchangeHash}`,
      marks,
    };
    this.tally.record(this.track, series, this.ticks, this.openingSteps);
  }
}

/** The first pass: counts and measures series as they form, and keeps none of their snapshots. */
export class Tally {
  readonly timeMarks = new TimeMarks();
  /** The length of the longest series that was too short. */
  longestShort = 0;
  private readonly books = new Map<Track, BookTally>();
  private seriesCount = 0;

  readonly minSeriesSnapshots: number;
  readonly openingSnapshots: number;

  constructor({ minSeriesSnapshots = 1, openingSnapshots = 1000 }: SeriesOptions) {
    for (const [name, count] of Object.entries({ minSeriesSnapshots, openingSnapshots })) {
      check(Number.isSafeInteger(count) && count > 0, name, 'a whole number above 0', count);
    }
    this.minSeriesSnapshots = minSeriesSnapshots;
    this.openingSnapshots = openingSnapshots;
  }

  readonly openSeries: OpenSeries = (track, ordinal) => new SeriesCounter(this, track, ordinal);

  /** What is known of a book. */
  of(track: Track): BookTally {
    const book = this.books.get(track) ?? {
      track,
      series: [],
      snapshots: 0,
      ticks: new TickFinder(),
      openingSteps: new StepHistogram(),
    };
    this.books.set(track, book);
    return book;
  }

  /** Keeps a finished series, or drops it if it is too short. */
  record(
    track: Track,
    series: Omit<SeriesTally, 'openingTick'>,
    ticks: TickFinder,
    openingSteps: StepHistogram,
  ): void {
    if (series.snapshots < this.minSeriesSnapshots) {
      track.dropped.shortSeries += series.snapshots;
      this.longestShort = Math.max(this.longestShort, series.snapshots);
      this.timeMarks.discard(series.marks);
      return;
    }
    if (++this.seriesCount > LIMITS.series) {
      const cause = `The data breaks into more than ${formatCount(LIMITS.series)} series, which is the limit`;
      throw new InputError(`${cause}. Select fewer symbols or days.`);
    }
    const book = this.of(track);
    book.openingSteps.merge(openingSteps);
    book.series.push({ ...series, openingTick: book.openingSteps.commonStep() });
    book.snapshots += series.snapshots;
    book.ticks.merge(ticks);
  }
}
