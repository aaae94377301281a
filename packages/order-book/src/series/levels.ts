import { LEVELS, type RowBatch, type RowSource, SLOTS } from '../rows.ts';
import { Hash } from './hash.ts';

/** Whether a row's book can be used, is dropped, or holds something that is no price or no size. */
export const SHAPE = { whole: 0, oneSided: 1, crossed: 2, invalid: 3 } as const;

/** What follows from twenty prices, and so holds for every row that has them. */
class Ladder {
  /** A row that has it, or -1. */
  row = -1;
  index = 0;
  shape: number = SHAPE.whole;
  /** Bit k is set if slot k is a missing level. */
  gaps = 0;
  readonly hash = new Hash();
}

/** By book, modulo its length: the ladder that the book's next row most likely has. */
const likelyLadders = Array.from({ length: 64 }, () => new Ladder());

/** Read as unsigned words, all floats from here up are infinite, NaN, negative or -0. */
const INFINITY_BITS = 0x7f800000;
const MINUS_ZERO_BITS = 0x80000000 | 0;

function wordsOf(column: Float32Array | Float64Array): Int32Array {
  return new Int32Array(column.buffer, column.byteOffset, column.byteLength / 4);
}

function haveSamePrices(price: Float64Array, row: number, { row: other, gaps }: Ladder): boolean {
  for (let slot = 0, at = row * SLOTS, there = other * SLOTS; slot < SLOTS; slot++) {
    const given = price[at + slot];
    if (given !== price[there + slot] && !((gaps >> slot) & 1 && Number.isNaN(given))) return false;
  }
  return true;
}

/** Copies a row's sizes, with 0 at the gaps. Says whether every one was a size. */
function copySizes(from: Int32Array, to: Int32Array, row: number, gaps: number): boolean {
  let sized = true;
  for (let slot = 0, at = row * SLOTS; slot < SLOTS; slot++) {
    let bits = (gaps >> slot) & 1 ? 0 : from[at + slot];
    if (bits >>> 0 >= INFINITY_BITS) {
      sized &&= bits === MINUS_ZERO_BITS;
      bits = 0;
    }
    to[at + slot] = bits;
  }
  return sized;
}

/**
 * The levels of a batch's rows, cleaned, judged and hashed. That is most of the work of a pass, and it needs no
 * other batch, so any thread can do it. Most rows change only sizes: those share a ladder of twenty prices.
 */
export class Levels {
  /** The ladders. A missing level has the price above it. */
  readonly price: Float64Array;
  /** Twenty sizes a row, 0 at a missing level. */
  readonly size: Float32Array;
  /** The same memory two sizes at a time, which is quicker to copy. */
  readonly sizePairs: BigInt64Array;
  /** Each row's ladder. */
  readonly ladder: Int32Array;
  /** Two words a row: the hash of its prices and sizes. */
  readonly hash: Int32Array;
  /** Each row's {@link SHAPE}. */
  readonly shape: Uint8Array;

  constructor(
    readonly capacity: number,
    memory: ArrayBufferLike = new ArrayBuffer(Levels.bytesFor(capacity)),
  ) {
    const after = (column: ArrayBufferView): number => column.byteOffset + column.byteLength;
    this.price = new Float64Array(memory, 0, capacity * SLOTS);
    this.size = new Float32Array(memory, after(this.price), capacity * SLOTS);
    this.sizePairs = new BigInt64Array(memory, after(this.price), capacity * LEVELS);
    this.ladder = new Int32Array(memory, after(this.size), capacity);
    this.hash = new Int32Array(memory, after(this.ladder), 2 * capacity);
    this.shape = new Uint8Array(memory, after(this.hash), capacity);
  }

  /** The memory that some number of rows needs. */
  static bytesFor(capacity: number): number {
    return capacity * (12 * SLOTS + 4 + 8 + 1);
  }

  /** Works out the levels of every row of a batch. */
  fill(batch: RowBatch): void {
    const [priceWords, sizeWords, givenSizes] = [this.price, this.size, batch.size].map(wordsOf);
    const hash = new Hash();
    let ladders = 0;
    for (const ladder of likelyLadders) ladder.row = -1;
    for (let row = 0; row < batch.count; row++) {
      const ladder = likelyLadders[batch.book[row] % likelyLadders.length];
      if (ladder.row < 0 || !haveSamePrices(batch.price, row, ladder)) {
        ladder.row = row;
        ladder.index = ladders++;
        this.takePrices(batch.price, ladder);
        ladder.hash.resume(1, 2);
        ladder.hash.add(priceWords, 2 * ladder.index * SLOTS, 2 * SLOTS);
      }
      const sized = copySizes(givenSizes, sizeWords, row, ladder.gaps);
      hash.resume(ladder.hash.low, ladder.hash.high);
      hash.add(sizeWords, row * SLOTS, SLOTS);
      this.hash[2 * row] = hash.low;
      this.hash[2 * row + 1] = hash.high;
      this.ladder[row] = ladder.index;
      this.shape[row] = sized ? ladder.shape : SHAPE.invalid;
    }
  }

  /** Makes its own first row a copy of another's row. */
  copyRow(other: Levels, row: number): void {
    const ladder = other.ladder[row];
    for (let slot = 0; slot < SLOTS; slot++) {
      this.price[slot] = other.price[ladder * SLOTS + slot];
      this.size[slot] = other.size[row * SLOTS + slot];
    }
    this.hash[0] = other.hash[2 * row];
    this.hash[1] = other.hash[2 * row + 1];
    this.shape[0] = other.shape[row];
  }

  /** Fills in a new ladder from its row. */
  private takePrices(given: Float64Array, ladder: Ladder): void {
    const { price } = this;
    const from = ladder.row * SLOTS;
    const to = ladder.index * SLOTS;
    let gaps = 0;
    let crossed = given[from] > given[from + LEVELS];
    let infinite = false;
    for (let best = 0; best < SLOTS; best += LEVELS) {
      const outward = best === 0 ? -1 : 1;
      let above = given[from + best];
      for (let slot = best; slot < best + LEVELS; slot++) {
        const here = given[from + slot];
        if (Number.isNaN(here)) gaps |= 1 << slot;
        else {
          if (outward * (here - above) < 0) crossed = true;
          if (Math.abs(here) > Number.MAX_VALUE) infinite = true;
          above = here;
        }
        // Equal books must have equal bits, so -0 becomes 0.
        price[to + slot] = above + 0;
      }
    }
    ladder.gaps = gaps;
    if (infinite) ladder.shape = SHAPE.invalid;
    else if (gaps & (1 | (1 << LEVELS))) ladder.shape = SHAPE.oneSided;
    else ladder.shape = crossed ? SHAPE.crossed : SHAPE.whole;
  }
}

/**
 * Levels that a reader has worked out on other threads. They go by the reader's own `batches` function, since a
 * source that wraps it may have changed the rows.
 */
export const readyLevels = new WeakMap<RowSource['batches'], WeakMap<RowBatch, Levels>>();
