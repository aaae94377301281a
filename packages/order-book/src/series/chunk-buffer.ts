import { LEVELS } from '../rows.ts';
import { type LevelPairs, levelPairsOf, type NormalizedLevels, PAIRS } from './levels.ts';
import type { PriceGrid } from './price-grid.ts';
import { CLOCKS, type SnapshotRun } from './snapshot-run.ts';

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

/** From this many rows on, a copy by the engine is quicker than a loop. */
const MIN_BULK_ROWS = 8;
const MIN_VIEWED_ROWS = 256;

/** Copies some rows of one side's prices or sizes. */
function copyLevels(from: BigInt64Array, first: number, to: BigInt64Array, row: number, count: number): void {
  if (count >= MIN_BULK_ROWS) to.set(from.subarray(first * PAIRS, (first + count) * PAIRS), row * PAIRS);
  else for (let pair = 0; pair < count * PAIRS; pair++) to[row * PAIRS + pair] = from[first * PAIRS + pair];
}

/** Copies some rows of any other column, which has `width` elements per row. */
function copyRows(
  from: Uint32Array | Int32Array | Float32Array | Uint8Array,
  first: number,
  to: typeof from,
  row: number,
  count: number,
  width = 1,
): void {
  to.set(from.subarray(first * width, (first + count) * width), row * width);
}

const halvesOf = (column: BigInt64Array): Uint32Array => new Uint32Array(column.buffer);

/** The arrays of one chunk, which are filled from runs of snapshots. */
export class ChunkBuffer {
  /** The number of snapshots in it. Set it to 0 to fill the arrays again. */
  count = 0;
  private readonly arrays: ColumnArrays;
  private readonly pairs: LevelPairs;
  private readonly halves: Record<(typeof CLOCKS)[number], Uint32Array>;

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
    this.pairs = levelPairsOf(arrays);
    const [time, until, exchangeTime, exchangeUntil] = CLOCKS.map((name) => halvesOf(arrays[name]));
    this.halves = { time, until, exchangeTime, exchangeUntil };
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

  /**
   * The columns of a whole run, whose levels are views of its batch's, if those follow each other and are just as the grid
   * would make them. Most data with one book is like that, and copying its levels would take a fifth of the time.
   */
  static viewOf(run: SnapshotRun, grid: PriceGrid): ColumnArrays | undefined {
    const { count, rows, levels } = run;
    const [first, end] = [rows[0], rows[0] + count];
    if (count < MIN_VIEWED_ROWS || rows[count - 1] !== end - 1 || grid.shift !== 0) return undefined;
    for (let row = first; row < end; row++)
      if (levels.ticksPerUnit[row] !== grid.readyTicksPerUnit) return undefined;
    const [time, until, exchangeTime, exchangeUntil] = CLOCKS.map(
      (name) => new BigInt64Array(run[name].buffer, 0, count),
    );
    return {
      bidPrice: levels.bidPrice.subarray(first * LEVELS, end * LEVELS),
      askPrice: levels.askPrice.subarray(first * LEVELS, end * LEVELS),
      bidSize: levels.bidSize.subarray(first * LEVELS, end * LEVELS),
      askSize: levels.askSize.subarray(first * LEVELS, end * LEVELS),
      time,
      until,
      exchangeTime,
      exchangeUntil,
      day: run.day.subarray(0, count),
      tradeVolume: run.tradeVolume.subarray(0, count),
      isTrade: run.isTrade.subarray(0, count),
      extra: run.extra.subarray(0, count * run.extraCount),
    };
  }

  /** Adds a run's snapshots from one on, as far as they fit, and returns the first that did not. */
  add(run: SnapshotRun, from: number, grid: PriceGrid): number {
    const to = Math.min(run.count, from + this.capacity - this.count);
    const { levels, rows } = run;
    const { ticksPerUnit } = levels;
    const ready = grid.readyTicksPerUnit;
    // Rows that follow each other in their batch are copied together.
    for (let start = from, end = from + 1; start < to; start = end++) {
      const isReady = ticksPerUnit[rows[start]] === ready;
      while (end < to && rows[end] === rows[end - 1] + 1 && (ticksPerUnit[rows[end]] === ready) === isReady)
        end++;
      this.addLevels(levels, rows[start], this.count + start - from, end - start, grid);
    }
    this.addFields(run, from, to - from);
    this.count += to - from;
    return to;
  }

  /** Copies consecutive rows of a batch's levels, of which all or none are in the grid's ticks already. */
  private addLevels(
    levels: NormalizedLevels,
    first: number,
    row: number,
    count: number,
    grid: PriceGrid,
  ): void {
    const { pairs } = this;
    const { bidPrice, askPrice } = this.arrays;
    const { price, priceIndex, pairs: given } = levels;
    copyLevels(given.bidSize, first, pairs.bidSize, row, count);
    copyLevels(given.askSize, first, pairs.askSize, row, count);
    if (levels.ticksPerUnit[first] === grid.readyTicksPerUnit) {
      const { shift } = grid;
      copyLevels(given.bidPrice, first, pairs.bidPrice, row, count);
      copyLevels(given.askPrice, first, pairs.askPrice, row, count);
      for (let at = row * LEVELS; shift !== 0 && at < (row + count) * LEVELS; at++) {
        bidPrice[at] -= shift;
        askPrice[at] -= shift;
      }
      return;
    }
    for (let done = 0; done < count; done++) {
      const index = priceIndex[first + done];
      if (done === 0 || index !== priceIndex[first + done - 1])
        grid.convert(price, index, bidPrice, askPrice, row + done);
      else {
        copyLevels(pairs.bidPrice, row + done - 1, pairs.bidPrice, row + done, 1);
        copyLevels(pairs.askPrice, row + done - 1, pairs.askPrice, row + done, 1);
      }
    }
  }

  private addFields(run: SnapshotRun, first: number, count: number): void {
    const { day, tradeVolume, isTrade, extra } = this.arrays;
    const { halves, count: row, extraCount } = this;
    if (count >= MIN_BULK_ROWS) {
      for (const name of CLOCKS) copyRows(run[name], first, halves[name], row, count, 2);
      copyRows(run.day, first, day, row, count);
      copyRows(run.tradeVolume, first, tradeVolume, row, count);
      copyRows(run.isTrade, first, isTrade, row, count);
    } else {
      for (let half = 0; half < 2 * count; half++) {
        halves.time[2 * row + half] = run.time[2 * first + half];
        halves.until[2 * row + half] = run.until[2 * first + half];
        halves.exchangeTime[2 * row + half] = run.exchangeTime[2 * first + half];
        halves.exchangeUntil[2 * row + half] = run.exchangeUntil[2 * first + half];
      }
      for (let done = 0; done < count; done++) {
        day[row + done] = run.day[first + done];
        tradeVolume[row + done] = run.tradeVolume[first + done];
        isTrade[row + done] = run.isTrade[first + done];
      }
    }
    if (extraCount > 0) copyRows(run.extra, first, extra, row, count, extraCount);
  }
}
