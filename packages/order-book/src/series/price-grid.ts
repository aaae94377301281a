import { LIMITS } from '../limits.ts';
import { LEVELS, SLOTS } from '../rows.ts';
import { toTicks } from './tick.ts';

const FARTHEST = LIMITS.ticks;

/** Converts one series' prices to ticks. */
export class PriceGrid {
  /** What the reference price becomes. */
  readonly origin: number;
  /** Prices that a thread converted with this `ticksPerUnit` only need `shift` taken off. It is NaN if none will do. */
  readonly readyTicksPerUnit: number;
  readonly shift: number;
  private readonly ticksPerUnit: number;
  private readonly referenceTicks: number;

  /** With `mayKeepZero`, prices are counted from zero where they can be, which saves a subtraction from each. */
  constructor(
    readonly tick: number,
    referencePrice: number,
    mayKeepZero = false,
  ) {
    this.ticksPerUnit = 1 / tick;
    this.referenceTicks = toTicks(referencePrice, this.ticksPerUnit);
    // A thread's prices lie from 0 to `FARTHEST`. If the reference does too, no distance needs clamping.
    const isNear = this.referenceTicks >= 0 && this.referenceTicks <= FARTHEST;
    this.origin = isNear && mayKeepZero ? this.referenceTicks : 0;
    this.readyTicksPerUnit = isNear ? this.ticksPerUnit : Number.NaN;
    this.shift = isNear ? (this.referenceTicks - this.origin) | 0 : 0;
  }

  /** Converts one of some sets of twenty prices into a row of two columns. */
  convert(price: Float64Array, index: number, bids: Int32Array, asks: Int32Array, row: number): void {
    for (let level = 0; level < LEVELS; level++) {
      bids[row * LEVELS + level] = this.ticksOf(price[index * SLOTS + level]);
      asks[row * LEVELS + level] = this.ticksOf(price[index * SLOTS + LEVELS + level]);
    }
  }

  private ticksOf(price: number): number {
    const distance = toTicks(price, this.ticksPerUnit) - this.referenceTicks;
    // The survey checks that the best quotes fit. A stub quote deep in the book may not, and is clamped.
    return this.origin + (Math.abs(distance) <= FARTHEST ? distance : Math.sign(distance) * FARTHEST);
  }
}
