import { check } from '../arguments.ts';
import { formatCount, limitError } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import { SLOTS } from '../rows.ts';
import { Instant } from '../time.ts';
import type { BookState, OpenSeries } from './book-state.ts';
import type { Drafts, DraftWriter } from './drafts.ts';
import { Hash } from './hash.ts';
import { StepHistogram } from './opening-tick.ts';
import type { SeriesOptions } from './selection.ts';
import type { SeriesEnd, SeriesSink, SnapshotRun } from './snapshot-run.ts';
import { TickFinder } from './tick.ts';
import { TimeSampler } from './time-sampler.ts';

/** What the first pass learns about one series. */
export interface SeriesStats {
  /** Its position among all its book's series, including those that are too short. */
  ordinal: number;
  snapshots: number;
  firstTime: bigint;
  lastTime: bigint;
  firstDay: number;
  lastDay: number;
  /** Its first best bid. */
  referencePrice: number;
  /** The largest distance of a best quote from that price. */
  maxDistance: number;
  endedBy: SeriesEnd;
  /** 0 if every opening price is 0. */
  openingTick: number;
  hasExchangeTimes: boolean;
  hasEveryEvent: boolean;
  /** The hash of its books, trades and receive times. */
  hash: string;
  /** The hash of its exchange times. */
  exchangeHash: string;
  timeSamples: number[];
  /** What its drafts call it, if it has any. */
  draftKey: number | undefined;
}

/** A price in a snapshot, and the position of the source that was being read when the snapshot was complete. */
export interface PriceSighting {
  price: number;
  time: bigint;
  source: number;
}

/** What may show that single prices are faults. */
interface PriceExtremes {
  /** The first of the prices with the most decimals. */
  finest?: PriceSighting;
  /** The number of snapshots whose best bid is 0, and the first of them. */
  zeroBids: number;
  firstZeroBid?: PriceSighting;
  /** The lowest best bid other than 0. */
  lowestBid: number;
}

/** What the first pass learns about one book. */
export interface BookStats extends PriceExtremes {
  state: BookState;
  series: SeriesStats[];
  snapshots: number;
  ticks: TickFinder;
  /** The price steps of the opening snapshots of its series so far. */
  openingSteps: StepHistogram;
}

class SeriesScanner implements SeriesSink {
  private snapshots = 0;
  private readonly first = new Instant();
  private readonly last = new Instant();
  private firstDay = 0;
  private lastDay = 0;
  private referencePrice = 0;
  private maxDistance = 0;
  private readonly ticks = new TickFinder();
  private readonly openingSteps = new StepHistogram();
  private readonly extremes: PriceExtremes = {
    finest: undefined,
    zeroBids: 0,
    firstZeroBid: undefined,
    lowestBid: Number.POSITIVE_INFINITY,
  };
  private hasExchangeTimes = false;
  private hasEveryEvent = true;
  private readonly hash = new Hash();
  private readonly exchangeHash = new Hash();
  private readonly timeSamples: number[];
  private readonly drafts: DraftWriter | undefined;

  constructor(
    private readonly stats: ScanStats,
    private readonly state: BookState,
    private readonly ordinal: number,
  ) {
    this.timeSamples = stats.timeSampler.open();
    this.drafts = stats.drafts?.open(this.ticks);
  }

  add(run: SnapshotRun): void {
    const { count, levels, rows, time, day } = run;
    if (this.snapshots === 0) {
      this.first.load(time, 0);
      this.firstDay = day[0];
      this.referencePrice = levels.best[2 * rows[0]];
    }
    this.last.load(time, count - 1);
    this.lastDay = day[count - 1];
    this.hasEveryEvent &&= run.hasEveryEvent;
    this.addPrices(run);
    run.addTo(this.hash);
    if (run.addExchangeTimesTo(this.exchangeHash)) this.hasExchangeTimes = true;
    this.drafts?.add(run);
    this.stats.timeSampler.add(this.timeSamples, this.snapshots, run, this.first);
    this.snapshots += count;
  }

  close(endedBy: SeriesEnd): void {
    const { ordinal, snapshots, firstDay, lastDay, referencePrice, maxDistance, timeSamples } = this;
    const times = { firstTime: this.first.toBigInt(), lastTime: this.last.toBigInt(), firstDay, lastDay };
    const series = {
      ordinal,
      snapshots,
      ...times,
      referencePrice,
      maxDistance,
      endedBy,
      hasExchangeTimes: this.hasExchangeTimes,
      hasEveryEvent: this.hasEveryEvent,
      hash: `${this.hash}`,
      exchangeHash: `${this.exchangeHash}`,
      timeSamples,
      draftKey: this.drafts?.key,
    };
    this.drafts?.close(snapshots >= this.stats.minSeriesSnapshots);
    this.stats.record(this.state, series, this.ticks, this.openingSteps, this.extremes);
  }

  private sight(price: number, { time }: SnapshotRun, index: number): PriceSighting {
    return { price, time: new Instant().load(time, index).toBigInt(), source: this.state.source };
  }

  private addPrices(run: SnapshotRun): void {
    const { count, rows } = run;
    const { price, priceIndex, best, ticksPerUnit } = run.levels;
    const { ticks, referencePrice, extremes } = this;
    const opening = Math.min(count, this.stats.openingSnapshots - this.snapshots);
    let lowest = extremes.lowestBid;
    let highest = referencePrice;
    for (let index = 0, added = -1; index < count; index++) {
      const row = rows[index];
      if (best[2 * row] === 0) {
        if (extremes.zeroBids++ === 0) extremes.firstZeroBid = this.sight(0, run, index);
      } else if (best[2 * row] < lowest) lowest = best[2 * row];
      if (best[2 * row + 1] > highest) highest = best[2 * row + 1];
      if ((index >= opening && ticksPerUnit[row] === ticks.ticksPerUnit) || priceIndex[row] === added)
        continue;
      added = priceIndex[row];
      const { finest } = ticks;
      ticks.add(price, added * SLOTS);
      if (ticks.finest !== finest) extremes.finest = this.sight(ticks.finest.price, run, index);
      let end = index;
      while (end < opening && priceIndex[rows[end]] === added) end++;
      if (end > index) this.openingSteps.add(ticks.stepOf(price, added * SLOTS), end - index);
    }
    extremes.lowestBid = lowest;
    if (extremes.zeroBids > 0) lowest = Math.min(lowest, 0);
    this.maxDistance = Math.max(this.maxDistance, referencePrice - lowest, highest - referencePrice);
  }
}

/** The first pass: collects statistics about series as they are built, and keeps none of their snapshots. */
export class ScanStats {
  readonly timeSampler = new TimeSampler();
  /** The length of the longest series that was too short. */
  longestDroppedSeries = 0;
  private readonly books = new Map<BookState, BookStats>();
  private seriesCount = 0;

  readonly minSeriesSnapshots: number;
  readonly openingSnapshots: number;

  constructor(
    { minSeriesSnapshots = 1, openingSnapshots = 1000 }: SeriesOptions,
    readonly drafts?: Drafts,
  ) {
    for (const [name, count] of Object.entries({ minSeriesSnapshots, openingSnapshots })) {
      check(Number.isSafeInteger(count) && count > 0, name, 'a whole number above 0', count);
    }
    this.minSeriesSnapshots = minSeriesSnapshots;
    this.openingSnapshots = openingSnapshots;
  }

  readonly openSeries: OpenSeries = (state, ordinal) => new SeriesScanner(this, state, ordinal);

  /** Returns a book's statistics. */
  of(state: BookState): BookStats {
    const book = this.books.get(state) ?? {
      state,
      series: [],
      snapshots: 0,
      ticks: new TickFinder(),
      openingSteps: new StepHistogram(),
      zeroBids: 0,
      lowestBid: Number.POSITIVE_INFINITY,
    };
    this.books.set(state, book);
    return book;
  }

  /** Keeps a finished series, or drops it if it is too short. */
  record(
    state: BookState,
    series: Omit<SeriesStats, 'openingTick'>,
    ticks: TickFinder,
    openingSteps: StepHistogram,
    extremes: PriceExtremes,
  ): void {
    const isKept = series.snapshots >= this.minSeriesSnapshots;
    state.countSeries(isKept);
    if (!isKept) {
      this.longestDroppedSeries = Math.max(this.longestDroppedSeries, series.snapshots);
      this.timeSampler.discard(series.timeSamples);
      return;
    }
    if (++this.seriesCount > LIMITS.series) {
      throw limitError(
        `The data breaks into more than ${formatCount(LIMITS.series)} series`,
        'Select fewer symbols or days.',
      );
    }
    const book = this.of(state);
    book.openingSteps.merge(openingSteps);
    book.series.push({ ...series, openingTick: book.openingSteps.commonStep() });
    book.snapshots += series.snapshots;
    book.ticks.merge(ticks);
    if (book.ticks.finest === ticks.finest) book.finest = extremes.finest;
    book.zeroBids += extremes.zeroBids;
    book.firstZeroBid ??= extremes.firstZeroBid;
    book.lowestBid = Math.min(book.lowestBid, extremes.lowestBid);
  }
}
