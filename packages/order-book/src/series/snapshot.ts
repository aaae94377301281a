import { SLOTS } from '../rows.ts';
import { Instant } from '../time.ts';
import { NormalizedLevels } from './levels.ts';

const NO_EXTRA = new Float32Array(0);

/** A book at one time, with the trades made at that time. Each book reuses one of these for all its rows. */
export class Snapshot {
  readonly time = new Instant();
  /** The same by the exchange's clock. */
  readonly exchangeTime = new Instant();
  private readonly own = new NormalizedLevels(1);
  /** Its prices and sizes are at `row` in here. They are copied only if the snapshot outlives their batch. */
  levels = this.own;
  row = 0;
  day = 0;
  tradeVolume = 0;
  isTrade = false;
  isBadBook = false;
  /** Whether all its rows came from sources that hold every event. */
  hasEveryEvent = true;
  /** The extra columns of its last row. */
  extra = NO_EXTRA;

  /** Whether its levels still point into a batch. */
  get sharesBatchLevels(): boolean {
    return this.levels !== this.own;
  }

  /** Where its prices start in `levels.price`. */
  get priceStart(): number {
    return this.levels.priceIndex[this.row] * SLOTS;
  }

  /** Points at a row's levels, which must not change until {@link copyLevels} is called. */
  setLevels(levels: NormalizedLevels, row: number): void {
    this.levels = levels;
    this.row = row;
  }

  /** Copies a row of the extra columns, and returns whether none of the values is infinite. */
  setExtra(columns: Float32Array[], row: number): boolean {
    if (this.extra === NO_EXTRA) this.extra = new Float32Array(columns.length);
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
}
