import { LEVELS, type RowBatch, type RowSource, SLOTS } from '../rows.ts';
import { Hash } from './hash.ts';

/** Whether a row's book can be used, is dropped, or holds something that is no price or no size. */
export const SHAPE = { whole: 0, oneSided: 1, crossed: 2, invalid: 3 } as const;

/** By book, modulo its length: the ladder that the book's next row most likely has. */
const likelyLadders = new Int32Array(256);

function findShape(price: Float64Array, start: number): number {
  const asks = start + LEVELS;
  let crossed = price[start] > price[asks];
  for (let slot = start; slot < start + SLOTS; slot++) {
    if (Math.abs(price[slot]) > Number.MAX_VALUE) return SHAPE.invalid;
  }
  for (let level = 1; level < LEVELS; level++) {
    if (price[start + level] > price[start + level - 1]) crossed = true;
    if (price[asks + level] < price[asks + level - 1]) crossed = true;
  }
  if (Number.isNaN(price[start]) || Number.isNaN(price[asks])) return SHAPE.oneSided;
  return crossed ? SHAPE.crossed : SHAPE.whole;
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
    const { price, size } = this;
    const priceWords = new Int32Array(price.buffer, price.byteOffset, 2 * price.length);
    const sizeWords = new Int32Array(size.buffer, size.byteOffset, size.length);
    const ladderHashes = new Int32Array(2 * batch.count);
    const ladderShapes = new Uint8Array(batch.count);
    const hash = new Hash();
    let ladders = 0;
    for (let row = 0; row < batch.count; row++) {
      const guess = batch.book[row] % likelyLadders.length;
      let ladder = likelyLadders[guess];
      if (ladder >= ladders || !this.hasLadder(batch, row, ladder)) {
        ladder = ladders++;
        likelyLadders[guess] = ladder;
        this.takePrices(batch, row, ladder);
        ladderShapes[ladder] = findShape(price, ladder * SLOTS);
        hash.resume(1, 2);
        hash.add(priceWords, 2 * ladder * SLOTS, 2 * SLOTS);
        ladderHashes[2 * ladder] = hash.low;
        ladderHashes[2 * ladder + 1] = hash.high;
      }
      const sized = this.takeSizes(batch, row);
      hash.resume(ladderHashes[2 * ladder], ladderHashes[2 * ladder + 1]);
      hash.add(sizeWords, row * SLOTS, SLOTS);
      this.hash[2 * row] = hash.low;
      this.hash[2 * row + 1] = hash.high;
      this.ladder[row] = ladder;
      this.shape[row] = sized ? ladderShapes[ladder] : SHAPE.invalid;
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

  /** Whether a row's prices make a ladder that is already there. */
  private hasLadder({ price: rowPrice }: RowBatch, row: number, ladder: number): boolean {
    const { price } = this;
    for (let slot = 0, at = row * SLOTS, rung = ladder * SLOTS; slot < SLOTS; slot++, at++, rung++) {
      if (rowPrice[at] === price[rung]) continue;
      if (!Number.isNaN(rowPrice[at]) || slot % LEVELS === 0 || price[rung] !== price[rung - 1]) return false;
    }
    return true;
  }

  private takePrices({ price: rowPrice }: RowBatch, row: number, ladder: number): void {
    const { price } = this;
    for (let slot = 0, at = row * SLOTS, rung = ladder * SLOTS; slot < SLOTS; slot++, at++, rung++) {
      // Equal books must have equal bits, so -0 becomes 0.
      if (Number.isNaN(rowPrice[at]) && slot % LEVELS > 0) price[rung] = price[rung - 1];
      else price[rung] = rowPrice[at] + 0;
    }
  }

  /** Says whether every one was a size. */
  private takeSizes({ price: rowPrice, size: rowSize }: RowBatch, row: number): boolean {
    const { size } = this;
    let sized = true;
    for (let at = row * SLOTS, end = at + SLOTS; at < end; at++) {
      const amount = rowSize[at];
      if (Number.isNaN(rowPrice[at]) || amount === 0) size[at] = 0;
      else if (amount > 0 && amount <= Number.MAX_VALUE) size[at] = amount;
      else sized = false;
    }
    return sized;
  }
}

/**
 * Levels that a reader has worked out on other threads. They go by the reader's own `batches` function, since a
 * source that wraps it may have changed the rows.
 */
export const readyLevels = new WeakMap<RowSource['batches'], WeakMap<RowBatch, Levels>>();
