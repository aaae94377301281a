import { LIMITS } from '../limits.ts';
import { LEVELS, SLOTS } from '../rows.ts';
import type { Snapshot } from './snapshot.ts';
import { toTicks } from './tick.ts';

/** Consecutive snapshots of one series, as columns. */
export interface SnapshotColumns {
  /** The number of that series' snapshots before this chunk. */
  offset: number;
  count: number;
  /**
   * Ten prices per snapshot, best first, in ticks from the series' reference price. A missing level repeats the
   * price of the level before it.
   */
  bidPrice: Int32Array;
  /** Like `bidPrice`. */
  askPrice: Int32Array;
  /** Ten sizes per snapshot, with 0 at a missing level. */
  bidSize: Float32Array;
  /** Like `bidSize`. */
  askSize: Float32Array;
  /** When the snapshot was received, in nanoseconds since the Unix epoch, strictly rising within a series. */
  time: BigInt64Array;
  /**
   * When the book next changed. If that is before the next snapshot's time, a dropped book came in between. Before
   * a pause or the end of the data, it is one nanosecond after `time`.
   */
  until: BigInt64Array;
  /**
   * Like `time`, by the exchange's clock. It never falls within a series, though it may repeat, and is never
   * after `time`. Where the data has no exchange time, it equals `time`.
   */
  exchangeTime: BigInt64Array;
  /** Like `until`, by the exchange's clock. It equals `exchangeTime` if the next event has the same time. */
  exchangeUntil: BigInt64Array;
  /** The trading day, as YYYYMMDD. */
  day: Int32Array;
  /** The volume of buyer-initiated trades minus that of seller-initiated trades. */
  tradeVolume: Float32Array;
  /** 1 if there was a trade, even one of unknown side. */
  isTrade: Uint8Array;
  /** One value per snapshot for each of the survey's `extraColumns`, row by row. NaN is an empty cell. */
  extra: Float32Array;
}

/** The arrays of some snapshots. */
export type ColumnArrays = Omit<SnapshotColumns, 'offset' | 'count'>;

/** Levels are copied two at a time, which halves the cost. This is the number of pairs on a side. */
const PAIRS = LEVELS / 2;

const FARTHEST = LIMITS.ticks;

const pairsOf = (column: Int32Array | Float32Array): BigInt64Array => new BigInt64Array(column.buffer);
const halvesOf = (column: BigInt64Array): Uint32Array => new Uint32Array(column.buffer);

/** Converts one series' prices to ticks from its reference price. */
export class PriceGrid {
  private readonly ticks = new Int32Array(SLOTS);
  private readonly pairs = pairsOf(this.ticks);
  readonly ticksPerUnit: number;
  private readonly referenceTicks: number;
  private priceVersion = -1;

  constructor(
    readonly tick: number,
    referencePrice: number,
  ) {
    this.ticksPerUnit = 1 / tick;
    this.referenceTicks = toTicks(referencePrice, this.ticksPerUnit);
  }

  /** A snapshot's twenty prices, two in each element. */
  pairsAt(snapshot: Snapshot): BigInt64Array {
    if (snapshot.priceVersion === this.priceVersion) return this.pairs;
    this.priceVersion = snapshot.priceVersion;
    const isNear = this.referenceTicks >= 0 && this.referenceTicks <= FARTHEST;
    if (isNear && snapshot.isConverted(this)) this.shift(snapshot);
    else this.update(snapshot);
    return this.pairs;
  }

  /** Both the prices and the reference lie from 0 to `FARTHEST`, so no distance needs clamping. */
  private shift({ levels, priceStart }: Snapshot): void {
    const { ticks } = this;
    const given = levels.ticks;
    const reference = this.referenceTicks | 0;
    for (let slot = 0; slot < SLOTS; slot++) ticks[slot] = given[priceStart + slot] - reference;
  }

  private update({ levels: { price }, priceStart }: Snapshot): void {
    const { ticks, ticksPerUnit, referenceTicks } = this;
    for (let slot = 0; slot < SLOTS; slot++) {
      const distance = toTicks(price[priceStart + slot], ticksPerUnit) - referenceTicks;
      // The survey checks that the best quotes fit. A stub quote deep in the book may not, and is clamped.
      if (Math.abs(distance) <= FARTHEST) ticks[slot] = distance;
      else ticks[slot] = Math.sign(distance) * FARTHEST;
    }
  }
}

/** The arrays of one chunk, which are filled a snapshot at a time. */
export class ChunkBuffer {
  /** The number of snapshots in it. Set it to 0 to fill the arrays again. */
  count = 0;
  private readonly arrays: ColumnArrays;
  private readonly pairs: Record<`${'bid' | 'ask'}${'Price' | 'Size'}`, BigInt64Array>;
  private readonly halves: Record<'time' | 'until' | `exchange${'Time' | 'Until'}`, Uint32Array>;

  constructor(
    readonly capacity: number,
    private readonly extraCount: number,
  ) {
    const arrays = {
      bidPrice: new Int32Array(capacity * LEVELS),
      askPrice: new Int32Array(capacity * LEVELS),
      bidSize: new Float32Array(capacity * LEVELS),
      askSize: new Float32Array(capacity * LEVELS),
      time: new BigInt64Array(capacity),
      until: new BigInt64Array(capacity),
      exchangeTime: new BigInt64Array(capacity),
      exchangeUntil: new BigInt64Array(capacity),
      day: new Int32Array(capacity),
      tradeVolume: new Float32Array(capacity),
      isTrade: new Uint8Array(capacity),
      extra: new Float32Array(capacity * extraCount),
    };
    this.arrays = arrays;
    this.pairs = {
      bidPrice: pairsOf(arrays.bidPrice),
      askPrice: pairsOf(arrays.askPrice),
      bidSize: pairsOf(arrays.bidSize),
      askSize: pairsOf(arrays.askSize),
    };
    this.halves = {
      time: halvesOf(arrays.time),
      until: halvesOf(arrays.until),
      exchangeTime: halvesOf(arrays.exchangeTime),
      exchangeUntil: halvesOf(arrays.exchangeUntil),
    };
  }

  get isFull(): boolean {
    return this.count === this.capacity;
  }

  /** The part of the arrays that is filled. */
  get filled(): ColumnArrays {
    const { arrays, count, capacity } = this;
    if (count === capacity) return arrays;
    return Object.fromEntries(
      Object.entries(arrays).map(([name, all]) => [name, all.subarray(0, (count * all.length) / capacity)]),
    ) as ColumnArrays;
  }

  add(snapshot: Snapshot, grid: PriceGrid): void {
    const { arrays, halves, extraCount } = this;
    const row = this.count++;
    this.addLevels(snapshot, grid.pairsAt(snapshot), row);
    snapshot.time.store(halves.time, row);
    snapshot.until.store(halves.until, row);
    snapshot.exchangeTime.store(halves.exchangeTime, row);
    snapshot.exchangeUntil.store(halves.exchangeUntil, row);
    arrays.day[row] = snapshot.day;
    arrays.tradeVolume[row] = snapshot.tradeVolume;
    arrays.isTrade[row] = snapshot.isTrade ? 1 : 0;
    if (extraCount > 0) arrays.extra.set(snapshot.extra, row * extraCount);
  }

  private addLevels(snapshot: Snapshot, tickPairs: BigInt64Array, row: number): void {
    const { sizePairs } = snapshot.levels;
    const { bidPrice, askPrice, bidSize, askSize } = this.pairs;
    const from = snapshot.row * 2 * PAIRS;
    const to = row * PAIRS;
    for (let pair = 0; pair < PAIRS; pair++) {
      bidPrice[to + pair] = tickPairs[pair];
      askPrice[to + pair] = tickPairs[PAIRS + pair];
      bidSize[to + pair] = sizePairs[from + pair];
      askSize[to + pair] = sizePairs[from + PAIRS + pair];
    }
  }
}
