import { decimalUnits, fromDecimalUnits } from '../decimal.ts';
import { SLOTS } from '../rows.ts';

/** Exact steps are whole numbers of units of 10^-18. */
export const DECIMALS = 18;
/** A relative error above that of a few float operations, and below a step in a price's 14th digit. */
const TOLERANCE = 4e-15;

/** Euclid's algorithm. */
export function greatestCommonDivisor(a: bigint, b: bigint): bigint {
  return b === 0n ? a : greatestCommonDivisor(b, a % b);
}

/** Finds the largest step that divides every price added to it. */
export class TickFinder {
  /** How often the tick has changed. */
  changes = 0;
  /** The reciprocal of `tick`, or NaN while that is 0. */
  ticksPerUnit = Number.NaN;
  /** The first of the prices with the most decimals, and the place value of its last one in units of 10^-18. */
  finest = { price: 0, place: 10n ** 30n };
  private units = 0n;

  /** The step, or 0 until a price other than 0 has been added. */
  get tick(): number {
    return fromDecimalUnits(this.units, DECIMALS);
  }

  /** Adds the twenty prices from `start` on. */
  add(prices: Float64Array, start: number): void {
    for (let slot = start; slot < start + SLOTS; slot++) {
      const ticks = prices[slot] * this.ticksPerUnit;
      const onGrid = Math.abs(ticks - Math.floor(ticks + 0.5)) <= Math.abs(ticks) * TOLERANCE;
      // The tick can shrink only a few dozen times, so the exact path is rare.
      if (!onGrid && prices[slot] !== 0) this.addExactly(prices[slot]);
    }
  }

  /** Returns the largest step, in units of 10^-18, that divides twenty prices that have already been added. */
  stepOf(prices: Float64Array, start: number): bigint {
    let ticks = 0;
    for (let slot = start; slot < start + SLOTS && ticks !== 1; slot++) {
      let other = Math.abs(toTicks(prices[slot], this.ticksPerUnit));
      while (other > 0 && other < Number.POSITIVE_INFINITY) [ticks, other] = [other, ticks % other];
    }
    return ticks === 1 ? this.units : BigInt(ticks) * this.units;
  }

  /** Adds all the prices that another finder has seen. */
  merge(other: TickFinder): void {
    this.divide(other.units);
    if (other.finest.place < this.finest.place) this.finest = other.finest;
  }

  private addExactly(price: number): void {
    const units = decimalUnits(Math.abs(price), DECIMALS);
    let { place } = this.finest;
    while (units % place !== 0n) place /= 10n;
    if (place < this.finest.place) this.finest = { price, place };
    this.divide(units);
  }

  private divide(units: bigint): void {
    const finer = greatestCommonDivisor(units, this.units);
    if (finer !== this.units) this.changes++;
    this.units = finer;
    this.ticksPerUnit = 1 / this.tick;
  }
}

/** A price as a whole number of ticks from zero. */
export function toTicks(price: number, ticksPerUnit: number): number {
  return Math.floor(price * ticksPerUnit + 0.5);
}
