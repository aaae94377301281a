import { LEVELS, type RowBatch, SLOTS } from '../rows.ts';
import { Instant } from '../time.ts';

/** A book at one time, with the trades made at that time. Each book reuses one of these for all its rows. */
export class Snapshot {
  readonly time = new Instant();
  /** The time of the book's next state. */
  readonly until = new Instant();
  /** The bits of `price`, and then those of `size`. */
  readonly words = new Int32Array(3 * SLOTS);
  readonly price = new Float64Array(this.words.buffer, 0, SLOTS);
  readonly size = new Float32Array(this.words.buffer, 8 * SLOTS, SLOTS);
  day = 0;
  tradeVolume = 0;
  isTrade = false;

  /**
   * Takes a row's levels, giving a missing one the price above it and no size. Says whether every price was
   * finite and every size a size.
   */
  takeLevels(batch: RowBatch, row: number): boolean {
    const { price, size } = this;
    const rowPrice = batch.price;
    const rowSize = batch.size;
    let sum = 0;
    let least = 0;
    for (let best = 0; best < SLOTS; best += LEVELS) {
      let above = Number.NaN;
      for (let slot = best; slot < best + LEVELS; slot++) {
        // Adding 0 turns -0 into 0, so that equal books have equal bits.
        const given = rowPrice[row * SLOTS + slot] + 0;
        let amount = 0;
        if (!Number.isNaN(given)) {
          above = given;
          amount = rowSize[row * SLOTS + slot] + 0;
          sum += given + amount;
          if (amount < least) least = amount;
        }
        price[slot] = above;
        size[slot] = amount;
      }
    }
    return least === 0 && Number.isFinite(sum);
  }

  isOneSided(): boolean {
    return Number.isNaN(this.price[0]) || Number.isNaN(this.price[LEVELS]);
  }

  /** Whether any price is out of its place in the order from the deepest bid to the deepest ask. */
  isCrossed(): boolean {
    const { price } = this;
    for (let level = 1; level < LEVELS; level++) {
      if (price[level] > price[level - 1] || price[LEVELS + level] < price[LEVELS + level - 1]) return true;
    }
    return price[0] > price[LEVELS];
  }
}
