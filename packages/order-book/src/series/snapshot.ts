import { SLOTS } from '../rows.ts';
import { Instant } from '../time.ts';
import type { Hash } from './hash.ts';
import { Levels } from './levels.ts';

/** What is hashed of a snapshot. The first word is a float. */
const words = new Int32Array(8);
const floats = new Float32Array(words.buffer);

/** A book at one time, with the trades made at that time. Each book reuses one of these for all its rows. */
export class Snapshot {
  readonly time = new Instant();
  /** The time of the book's next state. */
  readonly until = new Instant();
  private readonly own = new Levels(1);
  /** Its prices and sizes are those of `row` here. They are copied only if it outlives their batch. */
  levels = this.own;
  row = 0;
  /** Where its prices start in `levels.price`. */
  priceStart = 0;
  /** Changes whenever a price may have. */
  priceVersion = 0;
  day = 0;
  tradeVolume = 0;
  isTrade = false;

  /** Whether its levels are still a batch's. */
  get isBorrowing(): boolean {
    return this.levels !== this.own;
  }

  /** Takes a row's levels, which must stay as they are until {@link keep} is called. */
  borrow(levels: Levels, row: number): void {
    const priceStart = levels.ladder[row] * SLOTS;
    if (levels !== this.levels || priceStart !== this.priceStart) {
      this.levels = levels;
      this.priceStart = priceStart;
      this.priceVersion++;
    }
    this.row = row;
  }

  /** Copies the levels that it has borrowed. */
  keep(): void {
    this.own.copyRow(this.levels, this.row);
    this.borrow(this.own, 0);
  }

  /** Adds all that a series keeps of this snapshot to a hash. */
  addTo(hash: Hash): void {
    const { levels, row, time, until } = this;
    floats[0] = this.tradeVolume;
    words[1] = 2 * this.day + (this.isTrade ? 1 : 0);
    words[2] = levels.hash[2 * row];
    words[3] = levels.hash[2 * row + 1];
    words[4] = time.low;
    words[5] = time.high;
    words[6] = until.low;
    words[7] = until.high;
    hash.add(words, 0, 8);
  }
}
