import { LIMITS } from '../limits.ts';
import { endOffset, LEVELS, type RowBatch, SLOTS } from '../rows.ts';
import { Hash } from './hash.ts';
import { TickFinder, toTicks } from './tick.ts';

/** Whether a row's book can be used, must be dropped, or has a price or size that is not valid. */
export const BOOK_STATUS = { valid: 0, oneSided: 1, crossed: 2, invalid: 3, zeroedSide: 4 } as const;

/** The number of pairs of levels on a side. */
export const PAIRS = LEVELS / 2;

/** The properties of one set of twenty prices, which every row with those prices shares. */
class PriceLevels {
  /** A row that has these prices, or -1. */
  row = -1;
  index = 0;
  status: number = BOOK_STATUS.valid;
  /** Bit k is set if slot k is a missing level. */
  missingMask = 0;
  readonly hash = new Hash();
}

/** Caches each book's latest prices, which its next row most likely repeats. Indexed by book, modulo the length. */
const recentPriceLevels = Array.from({ length: 64 }, () => new PriceLevels());

/** As unsigned integers, the bits of every infinite, NaN or negative float, and of -0, are at least this. */
const INFINITY_BITS = 0x7f800000;
const MINUS_ZERO_BITS = 0x80000000 | 0;

function wordsOf(column: Float32Array | Float64Array): Int32Array {
  return new Int32Array(column.buffer, column.byteOffset, column.byteLength / 4);
}

function haveSamePrices(price: Float64Array, row: number, { row: other, missingMask }: PriceLevels): boolean {
  for (let slot = 0, at = row * SLOTS, there = other * SLOTS; slot < SLOTS; slot++) {
    const given = price[at + slot];
    if (given !== price[there + slot] && !((missingMask >> slot) & 1 && Number.isNaN(given))) return false;
  }
  return true;
}

/** Copies one side of a row's sizes, with 0 at missing levels. Returns whether they were all valid. */
function copySizes(
  from: Int32Array,
  start: number,
  to: Int32Array,
  row: number,
  missingMask: number,
): boolean {
  let areValid = true;
  for (let level = 0, at = row * LEVELS; level < LEVELS; level++) {
    let bits = (missingMask >> level) & 1 ? 0 : from[start + level];
    if (bits >>> 0 >= INFINITY_BITS) {
      areValid &&= bits === MINUS_ZERO_BITS;
      bits = 0;
    }
    to[at + level] = bits;
  }
  return areValid;
}

/** Ten prices or sizes of each side per row, as the bits of two in each element, which are quicker to copy. */
export type LevelPairs = Record<`${'bid' | 'ask'}${'Price' | 'Size'}`, BigInt64Array>;

/** The same memory as a column, two values at a time. */
const pairsOf = (column: Int32Array | Float32Array): BigInt64Array =>
  new BigInt64Array(column.buffer, column.byteOffset, column.length / 2);

/** Those views of a chunk's levels. */
export function levelPairsOf(levels: Record<keyof LevelPairs, Int32Array | Float32Array>): LevelPairs {
  const [bidPrice, askPrice, bidSize, askSize] = [
    levels.bidPrice,
    levels.askPrice,
    levels.bidSize,
    levels.askSize,
  ].map(pairsOf);
  return { bidPrice, askPrice, bidSize, askSize };
}

/**
 * The levels of a batch's rows, normalized, validated and hashed. That is most of the work of a pass, and it needs
 * no other batch, so any thread can do it. Most rows change only sizes, and share the previous row's twenty
 * prices.
 */
export class NormalizedLevels {
  /** The distinct sets of twenty prices. A missing level repeats the price of the level before it. */
  readonly price: Float64Array;
  /** Each row's best bid and best ask. */
  readonly best: Float64Array;
  /** For each row that `findTicks` has converted, the reciprocal of the tick that it used. Otherwise 0. */
  readonly ticksPerUnit: Float64Array;
  /** Those rows' prices, in ticks from zero. These four columns are laid out like a chunk's. */
  readonly bidPrice: Int32Array;
  readonly askPrice: Int32Array;
  /** Each row's sizes, with 0 at a missing level. */
  readonly bidSize: Float32Array;
  readonly askSize: Float32Array;
  readonly pairs: LevelPairs;
  /** The index of each row's set of prices in `price`. */
  readonly priceIndex: Int32Array;
  /** Two words per row: the hash of its prices and sizes. */
  readonly hash: Int32Array;
  /** Each row's {@link BOOK_STATUS}. */
  readonly status: Uint8Array;

  constructor(
    readonly capacity: number,
    memory: ArrayBufferLike = new ArrayBuffer(NormalizedLevels.bytesFor(capacity)),
  ) {
    this.price = new Float64Array(memory, 0, capacity * SLOTS);
    this.best = new Float64Array(memory, endOffset(this.price), 2 * capacity);
    this.ticksPerUnit = new Float64Array(memory, endOffset(this.best), capacity);
    this.bidPrice = new Int32Array(memory, endOffset(this.ticksPerUnit), capacity * LEVELS);
    this.askPrice = new Int32Array(memory, endOffset(this.bidPrice), capacity * LEVELS);
    this.bidSize = new Float32Array(memory, endOffset(this.askPrice), capacity * LEVELS);
    this.askSize = new Float32Array(memory, endOffset(this.bidSize), capacity * LEVELS);
    this.pairs = levelPairsOf(this);
    this.priceIndex = new Int32Array(memory, endOffset(this.askSize), capacity);
    this.hash = new Int32Array(memory, endOffset(this.priceIndex), 2 * capacity);
    this.status = new Uint8Array(memory, endOffset(this.hash), capacity);
  }

  /** The number of bytes that this many rows need. */
  static bytesFor(capacity: number): number {
    return capacity * (16 * SLOTS + 16 + 8 + 4 + 8 + 1);
  }

  /** Normalizes the levels of every row of a batch. */
  fill(batch: RowBatch): void {
    const { price, best } = this;
    const [priceWords, bidWords, askWords, givenSizes] = [price, this.bidSize, this.askSize, batch.size].map(
      wordsOf,
    );
    const hash = new Hash();
    let distinctCount = 0;
    for (const priceLevels of recentPriceLevels) priceLevels.row = -1;
    for (let row = 0; row < batch.count; row++) {
      const priceLevels = recentPriceLevels[batch.book[row] % recentPriceLevels.length];
      if (priceLevels.row < 0 || !haveSamePrices(batch.price, row, priceLevels)) {
        priceLevels.row = row;
        priceLevels.index = distinctCount++;
        this.normalizePrices(batch.price, priceLevels);
        priceLevels.hash.resume(1, 2);
        priceLevels.hash.add(priceWords, 2 * priceLevels.index * SLOTS, 2 * SLOTS);
      }
      const { index, missingMask } = priceLevels;
      const areValid =
        copySizes(givenSizes, row * SLOTS, bidWords, row, missingMask) &&
        copySizes(givenSizes, row * SLOTS + LEVELS, askWords, row, missingMask >> LEVELS);
      best[2 * row] = price[index * SLOTS];
      best[2 * row + 1] = price[index * SLOTS + LEVELS];
      hash.resume(priceLevels.hash.low, priceLevels.hash.high);
      hash.add(bidWords, row * LEVELS, LEVELS);
      hash.add(askWords, row * LEVELS, LEVELS);
      this.hash[2 * row] = hash.low;
      this.hash[2 * row + 1] = hash.high;
      this.priceIndex[row] = index;
      this.status[row] = areValid ? priceLevels.status : BOOK_STATUS.invalid;
      const hasZero = best[2 * row] === 0 || best[2 * row + 1] === 0;
      if (hasZero && this.status[row] !== BOOK_STATUS.invalid && this.hasZeroedSide(row))
        this.status[row] = BOOK_STATUS.zeroedSide;
    }
  }

  /**
   * After `fill`, converts the prices to the tick that each book has shown so far in `finders`. A worker thread does this,
   * because that is nearly always the series' own tick, and the main thread then need neither check nor convert them.
   */
  findTicks({ count, book }: RowBatch, finders: TickFinder[]): void {
    const { price, bidPrice, askPrice, pairs, ticksPerUnit, priceIndex, status } = this;
    /** The row that first had each set of prices. */
    const firstRows: number[] = [];
    for (let row = 0; row < count; row++) {
      const index = priceIndex[row];
      if (index < firstRows.length) {
        const first = firstRows[index];
        ticksPerUnit[row] = ticksPerUnit[first];
        for (let pair = 0; pair < PAIRS; pair++) {
          pairs.bidPrice[row * PAIRS + pair] = pairs.bidPrice[first * PAIRS + pair];
          pairs.askPrice[row * PAIRS + pair] = pairs.askPrice[first * PAIRS + pair];
        }
        continue;
      }
      firstRows.push(row);
      ticksPerUnit[row] = 0;
      if (status[row] !== BOOK_STATUS.valid) continue;
      finders[book[row]] ??= new TickFinder();
      const finder = finders[book[row]];
      finder.add(price, index * SLOTS);
      let fits = true;
      for (let level = 0; level < LEVELS; level++) {
        const bid = toTicks(price[index * SLOTS + level], finder.ticksPerUnit);
        const ask = toTicks(price[index * SLOTS + LEVELS + level], finder.ticksPerUnit);
        bidPrice[row * LEVELS + level] = bid;
        askPrice[row * LEVELS + level] = ask;
        // In a valid book no bid is above an ask.
        fits &&= bid >= 0 && ask <= LIMITS.ticks;
      }
      if (fits) ticksPerUnit[row] = finder.ticksPerUnit;
    }
  }

  /** Copies a row of another instance into this one's first row. */
  copyRow(other: NormalizedLevels, row: number): void {
    const priceIndex = other.priceIndex[row];
    for (let slot = 0; slot < SLOTS; slot++) this.price[slot] = other.price[priceIndex * SLOTS + slot];
    for (let level = 0; level < LEVELS; level++) {
      this.bidSize[level] = other.bidSize[row * LEVELS + level];
      this.askSize[level] = other.askSize[row * LEVELS + level];
    }
    this.best[0] = this.price[0];
    this.best[1] = this.price[LEVELS];
    this.hash[0] = other.hash[2 * row];
    this.hash[1] = other.hash[2 * row + 1];
    this.status[0] = other.status[row];
  }

  /** Whether a side has several levels, all at the price 0. No real book has two at one price, so it means no quote. */
  private hasZeroedSide(row: number): boolean {
    const { price } = this;
    const bids = this.priceIndex[row] * SLOTS;
    const asks = bids + LEVELS;
    return (
      (price[bids] === 0 && price[bids + LEVELS - 1] === 0 && this.bidSize[row * LEVELS + 1] > 0) ||
      (price[asks] === 0 && price[asks + LEVELS - 1] === 0 && this.askSize[row * LEVELS + 1] > 0)
    );
  }

  /** Normalizes and validates a new set of prices. */
  private normalizePrices(given: Float64Array, priceLevels: PriceLevels): void {
    const { price } = this;
    const from = priceLevels.row * SLOTS;
    const to = priceLevels.index * SLOTS;
    let missingMask = 0;
    let crossed = given[from] > given[from + LEVELS];
    let infinite = false;
    for (let best = 0; best < SLOTS; best += LEVELS) {
      const outward = best === 0 ? -1 : 1;
      let above = given[from + best];
      for (let slot = best; slot < best + LEVELS; slot++) {
        const here = given[from + slot];
        if (Number.isNaN(here)) missingMask |= 1 << slot;
        else {
          if (outward * (here - above) < 0) crossed = true;
          if (Math.abs(here) > Number.MAX_VALUE) infinite = true;
          above = here;
        }
        // Equal books must have equal bits, so -0 becomes 0.
        price[to + slot] = above + 0;
      }
    }
    priceLevels.missingMask = missingMask;
    if (infinite) priceLevels.status = BOOK_STATUS.invalid;
    else if (missingMask & (1 | (1 << LEVELS))) priceLevels.status = BOOK_STATUS.oneSided;
    else priceLevels.status = crossed ? BOOK_STATUS.crossed : BOOK_STATUS.valid;
  }
}

/** The levels of the batches that worker threads have normalized. */
export const precomputedLevels = new WeakMap<RowBatch, NormalizedLevels>();
