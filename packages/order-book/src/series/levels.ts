import { LIMITS } from '../limits.ts';
import { endOffset, LEVELS, type RowBatch, type RowSource, SLOTS } from '../rows.ts';
import { Hash } from './hash.ts';
import { TickFinder, toTicks } from './tick.ts';

/** Whether a row's book can be used, must be dropped, or has a price or size that is not valid. */
export const BOOK_STATUS = { valid: 0, oneSided: 1, crossed: 2, invalid: 3 } as const;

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

/** Copies a row's sizes, with 0 at missing levels. Returns whether they were all valid. */
function copySizes(from: Int32Array, to: Int32Array, row: number, missingMask: number): boolean {
  let areValid = true;
  for (let slot = 0, at = row * SLOTS; slot < SLOTS; slot++) {
    let bits = (missingMask >> slot) & 1 ? 0 : from[at + slot];
    if (bits >>> 0 >= INFINITY_BITS) {
      areValid &&= bits === MINUS_ZERO_BITS;
      bits = 0;
    }
    to[at + slot] = bits;
  }
  return areValid;
}

/**
 * The levels of a batch's rows, normalized, validated and hashed. That is most of the work of a pass, and it needs
 * no other batch, so any thread can do it. Most rows change only sizes, and share the previous row's twenty
 * prices.
 */
export class NormalizedLevels {
  /** The distinct sets of twenty prices. A missing level repeats the price of the level before it. */
  readonly price: Float64Array;
  /** For each set of prices that `findTicks` has converted, the reciprocal of the tick that it used. Otherwise 0. */
  readonly ticksPerUnit: Float64Array;
  /** Those sets, in ticks from zero. */
  readonly ticks: Int32Array;
  /** Twenty sizes per row, with 0 at a missing level. */
  readonly size: Float32Array;
  /** The same memory two sizes at a time, which is quicker to copy. */
  readonly sizePairs: BigInt64Array;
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
    this.ticksPerUnit = new Float64Array(memory, endOffset(this.price), capacity);
    this.ticks = new Int32Array(memory, endOffset(this.ticksPerUnit), capacity * SLOTS);
    this.size = new Float32Array(memory, endOffset(this.ticks), capacity * SLOTS);
    this.sizePairs = new BigInt64Array(memory, endOffset(this.ticks), capacity * LEVELS);
    this.priceIndex = new Int32Array(memory, endOffset(this.size), capacity);
    this.hash = new Int32Array(memory, endOffset(this.priceIndex), 2 * capacity);
    this.status = new Uint8Array(memory, endOffset(this.hash), capacity);
  }

  /** The number of bytes that this many rows need. */
  static bytesFor(capacity: number): number {
    return capacity * (16 * SLOTS + 8 + 4 + 8 + 1);
  }

  /** Normalizes the levels of every row of a batch. */
  fill(batch: RowBatch): void {
    const [priceWords, sizeWords, givenSizes] = [this.price, this.size, batch.size].map(wordsOf);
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
      const areValid = copySizes(givenSizes, sizeWords, row, priceLevels.missingMask);
      hash.resume(priceLevels.hash.low, priceLevels.hash.high);
      hash.add(sizeWords, row * SLOTS, SLOTS);
      this.hash[2 * row] = hash.low;
      this.hash[2 * row + 1] = hash.high;
      this.priceIndex[row] = priceLevels.index;
      this.status[row] = areValid ? priceLevels.status : BOOK_STATUS.invalid;
    }
  }

  /**
   * After `fill`, converts the prices to the tick that each book has shown so far in `finders`. A worker thread does this,
   * because that is nearly always the series' own tick, and the main thread then need neither check nor convert them.
   */
  findTicks({ count, book }: RowBatch, finders: TickFinder[]): void {
    const { price, ticks, ticksPerUnit, priceIndex, status } = this;
    for (let row = 0, index = 0; row < count; row++) {
      if (priceIndex[row] !== index) continue;
      const start = index * SLOTS;
      ticksPerUnit[index++] = 0;
      if (status[row] !== BOOK_STATUS.valid) continue;
      finders[book[row]] ??= new TickFinder();
      const finder = finders[book[row]];
      const { changes } = finder;
      finder.add(price, start);
      let fits = finder.changes === changes;
      for (let slot = start; slot < start + SLOTS; slot++) {
        const whole = toTicks(price[slot], finder.ticksPerUnit);
        ticks[slot] = whole;
        fits &&= whole >= 0 && whole <= LIMITS.ticks;
      }
      if (fits) ticksPerUnit[index - 1] = finder.ticksPerUnit;
    }
  }

  /** Copies a row of another instance into this one's first row. */
  copyRow(other: NormalizedLevels, row: number): void {
    const priceIndex = other.priceIndex[row];
    for (let slot = 0; slot < SLOTS; slot++) {
      this.price[slot] = other.price[priceIndex * SLOTS + slot];
      this.size[slot] = other.size[row * SLOTS + slot];
    }
    this.hash[0] = other.hash[2 * row];
    this.hash[1] = other.hash[2 * row + 1];
    this.status[0] = other.status[row];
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

/**
 * Levels that a reader has normalized on worker threads. The key is the reader's own `batches` function, because a
 * source that wraps the reader may have changed the rows.
 */
export const precomputedLevels = new WeakMap<RowSource['batches'], WeakMap<RowBatch, NormalizedLevels>>();
