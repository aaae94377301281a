import { SLOTS } from '../rows.ts';
import { Instant } from '../time.ts';
import type { Hash } from './hash.ts';
import { NormalizedLevels } from './levels.ts';

/** Scratch space for the words of a snapshot that are hashed. The first is a float. */
const WORDS = new Int32Array(8);
const FLOATS = new Float32Array(WORDS.buffer);
const NO_EXTRA = new Float32Array(0);

/** A book at one time, with the trades made at that time. Each book reuses one of these for all its rows. */
export class Snapshot {
  readonly time = new Instant();
  /** The time of the book's next state. */
  readonly until = new Instant();
  /** The same two times by the exchange's clock. */
  readonly exchangeTime = new Instant();
  readonly exchangeUntil = new Instant();
  private readonly own = new NormalizedLevels(1);
  /** Its prices and sizes are at `row` in here. They are copied only if the snapshot outlives their batch. */
  levels = this.own;
  row = 0;
  /** Where its prices start in `levels.price`. */
  priceStart = 0;
  /** Changes whenever a price may have. */
  priceVersion = 0;
  day = 0;
  tradeVolume = 0;
  isTrade = false;
  isBadBook = false;
  /** Whether all its rows came from sources that hold every event. */
  hasEveryEvent = true;
  /** The extra columns of its last row. */
  extra = NO_EXTRA;
  /** The same memory as words, padded to an even number for the hash. It is undefined without extra columns. */
  private extraWords: Int32Array | undefined;

  /** Whether its levels still point into a batch. */
  get sharesBatchLevels(): boolean {
    return this.levels !== this.own;
  }

  /** Whether its prices are known to lie on a tick, and `levels.ticks` has them in that unit. */
  isConverted(grid: { readonly ticksPerUnit: number }): boolean {
    return this.levels.ticksPerUnit[this.levels.priceIndex[this.row]] === grid.ticksPerUnit;
  }

  /** Points at a row's levels, which must not change until {@link copyLevels} is called. */
  setLevels(levels: NormalizedLevels, row: number): void {
    const priceStart = levels.priceIndex[row] * SLOTS;
    if (levels !== this.levels || priceStart !== this.priceStart) {
      this.levels = levels;
      this.priceStart = priceStart;
      this.priceVersion++;
    }
    this.row = row;
  }

  /** Copies a row of the extra columns, and returns whether none of the values is infinite. */
  setExtra(columns: Float32Array[], row: number): boolean {
    if (!this.extraWords) {
      this.extraWords = new Int32Array(columns.length + (columns.length % 2));
      this.extra = new Float32Array(this.extraWords.buffer as ArrayBuffer, 0, columns.length);
    }
    for (let column = 0; column < columns.length; column++) {
      const value = columns[column][row];
      if (Math.abs(value) === Number.POSITIVE_INFINITY) return false;
      // Equal values must have equal bits, and NaN and zero each have several.
      this.extra[column] = Number.isNaN(value) ? Number.NaN : value + 0;
    }
    return true;
  }

  /** Copies its levels out of the batch. */
  copyLevels(): void {
    this.own.copyRow(this.levels, this.row);
    this.setLevels(this.own, 0);
  }

  /** Adds the book, the trades, the extra columns and the receive times to one hash, and the exchange's times to another. */
  addTo(hash: Hash, exchangeHash: Hash): void {
    const { levels, row, time, until, exchangeTime, exchangeUntil } = this;
    FLOATS[0] = this.tradeVolume;
    WORDS[1] = 2 * this.day + (this.isTrade ? 1 : 0);
    WORDS[2] = levels.hash[2 * row];
    WORDS[3] = levels.hash[2 * row + 1];
    WORDS[4] = time.low;
    WORDS[5] = time.high;
    WORDS[6] = until.low;
    WORDS[7] = until.high;
    hash.add(WORDS, 0, 8);
    if (this.extraWords) hash.add(this.extraWords, 0, this.extraWords.length);
    if (exchangeTime.equals(time) && exchangeUntil.equals(until)) return;
    WORDS[0] = exchangeTime.low;
    WORDS[1] = exchangeTime.high;
    WORDS[2] = exchangeUntil.low;
    WORDS[3] = exchangeUntil.high;
    exchangeHash.add(WORDS, 0, 6);
  }
}
