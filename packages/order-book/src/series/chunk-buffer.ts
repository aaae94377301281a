import { LIMITS } from '../limits.ts';
import { LEVELS, SLOTS } from '../rows.ts';
import type { NormalizedLevels } from './levels.ts';
import { type SnapshotRun, WORD } from './snapshot-run.ts';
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

/** Converts one series' prices to ticks from its reference price. */
export class PriceGrid {
  private readonly ticks = new Int32Array(SLOTS);
  /** The twenty prices that were last converted, two in each element. */
  readonly pairs = pairsOf(this.ticks);
  private readonly ticksPerUnit: number;
  private readonly referenceTicks: number;

  constructor(
    readonly tick: number,
    referencePrice: number,
  ) {
    this.ticksPerUnit = 1 / tick;
    this.referenceTicks = toTicks(referencePrice, this.ticksPerUnit);
  }

  /** Converts one of the sets of prices into `pairs`. */
  convert(levels: NormalizedLevels, index: number): void {
    const isNear = this.referenceTicks >= 0 && this.referenceTicks <= FARTHEST;
    if (isNear && levels.ticksPerUnit[index] === this.ticksPerUnit) this.shift(levels, index * SLOTS);
    else this.update(levels, index * SLOTS);
  }

  /** Both the prices and the reference lie from 0 to `FARTHEST`, so no distance needs clamping. */
  private shift(levels: NormalizedLevels, priceStart: number): void {
    const { ticks } = this;
    const given = levels.ticks;
    const reference = this.referenceTicks | 0;
    for (let slot = 0; slot < SLOTS; slot++) ticks[slot] = given[priceStart + slot] - reference;
  }

  private update({ price }: NormalizedLevels, priceStart: number): void {
    const { ticks, ticksPerUnit, referenceTicks } = this;
    for (let slot = 0; slot < SLOTS; slot++) {
      const distance = toTicks(price[priceStart + slot], ticksPerUnit) - referenceTicks;
      // The survey checks that the best quotes fit. A stub quote deep in the book may not, and is clamped.
      if (Math.abs(distance) <= FARTHEST) ticks[slot] = distance;
      else ticks[slot] = Math.sign(distance) * FARTHEST;
    }
  }
}

/** The arrays of one chunk, which are filled from runs of snapshots. */
export class ChunkBuffer {
  /** The number of snapshots in it. Set it to 0 to fill the arrays again. */
  count = 0;
  private readonly arrays: ColumnArrays;
  private readonly pairs: Record<`${'bid' | 'ask'}${'Price' | 'Size'}`, BigInt64Array>;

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

  /** Adds a run's snapshots from one on, as far as they fit, and returns the first that did not. */
  add(run: SnapshotRun, from: number, grid: PriceGrid): number {
    const to = Math.min(run.count, from + this.capacity - this.count);
    this.addLevels(run, from, to, grid);
    this.addFields(run, from, to);
    this.count += to - from;
    return to;
  }

  private addLevels({ levels, rows }: SnapshotRun, from: number, to: number, grid: PriceGrid): void {
    const { sizePairs, priceIndex } = levels;
    const { bidPrice, askPrice, bidSize, askSize } = this.pairs;
    const tickPairs = grid.pairs;
    let converted = -1;
    for (let index = from, at = this.count * PAIRS; index < to; index++, at += PAIRS) {
      const row = rows[index];
      if (priceIndex[row] !== converted) {
        converted = priceIndex[row];
        grid.convert(levels, converted);
      }
      for (let pair = 0, sizes = row * 2 * PAIRS; pair < PAIRS; pair++) {
        bidPrice[at + pair] = tickPairs[pair];
        askPrice[at + pair] = tickPairs[PAIRS + pair];
        bidSize[at + pair] = sizePairs[sizes + pair];
        askSize[at + pair] = sizePairs[sizes + PAIRS + pair];
      }
    }
  }

  private addFields(
    { words, floats, pairs, exchangeTimes, stride }: SnapshotRun,
    from: number,
    to: number,
  ): void {
    const { time, until, exchangeTime, exchangeUntil, day, tradeVolume, isTrade, extra } = this.arrays;
    const { extraCount } = this;
    for (let index = from, row = this.count, at = from * stride; index < to; index++, row++, at += stride) {
      time[row] = pairs[(at + WORD.time) >> 1];
      until[row] = pairs[(at + WORD.until) >> 1];
      exchangeTime[row] = exchangeTimes[2 * index];
      exchangeUntil[row] = exchangeTimes[2 * index + 1];
      day[row] = words[at + WORD.dayAndIsTrade] >> 1;
      isTrade[row] = words[at + WORD.dayAndIsTrade] & 1;
      tradeVolume[row] = floats[at + WORD.tradeVolume];
      for (let column = 0; column < extraCount; column++)
        extra[row * extraCount + column] = floats[at + WORD.extra + column];
    }
  }
}
