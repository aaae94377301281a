import { LEVELS, type RowBatch } from '../../rows.ts';

const MIN_CAPACITY = 32;

/**
 * The price levels on one side of a book, sorted from the best. There is free room at both ends, so a level is cheap
 * to add or remove near either: updates come near the best price, and a snapshot adds its levels at the worst.
 */
export class BookSide {
  /** Prices times `sign`, which rise from `start` to `end`. */
  private keys = new Float64Array(MIN_CAPACITY);
  private sizes = new Float64Array(MIN_CAPACITY);
  private start = MIN_CAPACITY / 2;
  private end = MIN_CAPACITY / 2;

  /** `sign` is -1 for bids and 1 for asks. */
  constructor(private readonly sign: number) {}

  get depth(): number {
    return this.end - this.start;
  }

  clear(): void {
    this.start = this.keys.length >> 1;
    this.end = this.start;
  }

  /** The size at a price, or 0. */
  sizeAt(price: number): number {
    const index = this.search(price * this.sign);
    return index < this.end && this.keys[index] === price * this.sign ? this.sizes[index] : 0;
  }

  /** Sets the size at a price. A size of 0 removes the level, if there is one. */
  set(price: number, size: number): void {
    const key = price * this.sign;
    let index = this.search(key);
    if (index === this.end || this.keys[index] !== key) {
      if (size === 0) return;
      index = this.insert(index);
      this.keys[index] = key;
    }
    if (size === 0) this.remove(index);
    else this.sizes[index] = size;
  }

  /** Writes the best levels into a batch, from slot `first` on. */
  copyBest({ price, size }: RowBatch, first: number): void {
    const { keys, sizes, start, sign } = this;
    const depth = Math.min(LEVELS, this.depth);
    for (let level = 0; level < depth; level++) {
      price[first + level] = keys[start + level] * sign;
      size[first + level] = sizes[start + level];
    }
    for (let level = depth; level < LEVELS; level++) price[first + level] = Number.NaN;
  }

  /** The index of the first level that is no better than a key. */
  private search(key: number): number {
    const { keys } = this;
    let low = this.start;
    let high = this.end;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (keys[middle] < key) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** Makes room before a level, and returns the index of that room. */
  private insert(before: number): number {
    const rank = before - this.start;
    if (this.start === 0 || this.end === this.keys.length) this.recentre();
    const index = this.start + rank;
    if (2 * rank < this.depth) this.shift(this.start--, index, -1);
    else this.shift(index, this.end++, 1);
    return this.start + rank;
  }

  private remove(index: number): void {
    if (2 * (index - this.start) < this.depth) this.shift(this.start++, index, 1);
    else this.shift(index + 1, this.end--, -1);
  }

  private shift(from: number, to: number, by: number): void {
    if (from === to) return;
    this.keys.copyWithin(from + by, from, to);
    this.sizes.copyWithin(from + by, from, to);
  }

  private recentre(): void {
    const { depth } = this;
    const room = Math.max(depth, MIN_CAPACITY / 2);
    const [keys, sizes] = [this.keys, this.sizes].map((old) => {
      const values = new Float64Array(depth + 2 * room);
      values.set(old.subarray(this.start, this.end), room);
      return values;
    });
    this.keys = keys;
    this.sizes = sizes;
    this.start = room;
    this.end = room + depth;
  }
}
