import { LEVELS, type RowBatch, SLOTS } from '../rows.ts';
import { Instant } from '../time.ts';
import { Hash } from './hash.ts';

/** Whether a book can be used, or the reason that it is dropped. */
export type Shape = 'whole' | 'oneSided' | 'crossed';

/** Words hashed after the sizes: the trade volume, the day, two times and the prices' own hash. */
const OTHER_WORDS = 8;

function findShape(price: Float64Array): Shape {
  if (Number.isNaN(price[0]) || Number.isNaN(price[LEVELS])) return 'oneSided';
  for (let level = 1; level < LEVELS; level++) {
    if (price[level] > price[level - 1] || price[LEVELS + level] < price[LEVELS + level - 1])
      return 'crossed';
  }
  return price[0] > price[LEVELS] ? 'crossed' : 'whole';
}

/**
 * A book at one time, with the trades made at that time. Each book reuses one of these for all its rows. Most
 * rows change only sizes, so what follows from the prices is worked out only when they move.
 */
export class Snapshot {
  readonly time = new Instant();
  /** The time of the book's next state. */
  readonly until = new Instant();
  readonly price = new Float64Array(SLOTS).fill(Number.NaN);
  /** The sizes, and after them the other words to hash. */
  readonly size = new Float32Array(SLOTS + OTHER_WORDS);
  /** Rises whenever a price changes. */
  priceVersion = 0;
  shape: Shape = 'oneSided';
  day = 0;
  tradeVolume = 0;
  isTrade = false;

  private readonly priceWords = new Int32Array(this.price.buffer);
  private readonly priceHash = new Hash();
  private readonly words = new Int32Array(this.size.buffer);

  /**
   * Takes a row's levels, giving a missing one the price above it and no size. Says whether every price was
   * finite and every size a size.
   */
  takeLevels(batch: RowBatch, row: number): boolean {
    const { price, size } = this;
    const rowPrice = batch.price;
    const rowSize = batch.size;
    let valid = true;
    let moved = false;
    let above = Number.NaN;
    for (let slot = 0, at = row * SLOTS; slot < SLOTS; slot++, at++) {
      const given = rowPrice[at];
      if (Number.isNaN(given)) {
        if (slot === LEVELS) above = given;
        size[slot] = 0;
      } else {
        const amount = rowSize[at];
        if (!(amount >= 0 && amount <= Number.MAX_VALUE)) valid = false;
        above = given;
        size[slot] = Math.abs(amount);
      }
      if (price[slot] !== above) {
        if (Math.abs(above) > Number.MAX_VALUE) valid = false;
        // Adding 0 turns -0 into 0, so that equal books have equal bits.
        price[slot] = above + 0;
        moved = true;
      }
    }
    if (moved) this.reprice();
    return valid;
  }

  /** Adds all that a series keeps of this snapshot to a hash. */
  addTo(hash: Hash): void {
    const { words } = this;
    this.size[SLOTS] = this.tradeVolume;
    words[SLOTS + 1] = 2 * this.day + (this.isTrade ? 1 : 0);
    words[SLOTS + 2] = this.time.low;
    words[SLOTS + 3] = this.time.high;
    words[SLOTS + 4] = this.until.low;
    words[SLOTS + 5] = this.until.high;
    words[SLOTS + 6] = this.priceHash.lanes[0];
    words[SLOTS + 7] = this.priceHash.lanes[1];
    hash.add(words);
  }

  private reprice(): void {
    this.priceVersion++;
    this.shape = findShape(this.price);
    this.priceHash.reset();
    this.priceHash.add(this.priceWords);
  }
}
