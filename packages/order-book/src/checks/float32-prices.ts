import { InputError } from '../errors.ts';
import { type RowBatch, SLOTS } from '../rows.ts';

const SAMPLE_ROWS = 2000;
const SAMPLE_PRICES = 200;
/** Prices may have been rounded as decimals, or as Databento's whole units of 1e-9. */
const SCALES = [1, 1e9];
/** Prices count as rounded if exact prices would match float32 values with a lower probability than this. */
const MAX_CHANCE = 1e-9;

/** The place value of a price's last digit. */
function lastPlace(price: number): number {
  const [mantissa, exponent] = Number(price.toPrecision(15)).toExponential().split('e');
  return 10 ** (Number(exponent) - Math.max(0, mantissa.length - 2));
}

/**
 * Returns an example if the prices were rounded to float32. A rounded price has more digits than a float32 holds,
 * and yet equals a float32 up to its last digit.
 */
function findRounded(prices: Iterable<number>, scale: number): number | undefined {
  let chance = 1;
  let example: number | undefined;
  for (const price of prices) {
    const value = price * scale;
    const place = lastPlace(price) * scale;
    const float = Math.fround(value);
    const spacing = 2 ** (Math.floor(Math.log2(value)) - 23);
    if (place > spacing / 2) continue;
    if (Math.abs(value - float) > 0.51 * place) return undefined;
    // Ticks such as 1/256 are exact in binary, but leave the last bits of a float32 empty.
    if ((float / spacing) % 8 === 0 || Number.isInteger(8 * price)) continue;
    chance *= place / spacing;
    example ??= price;
  }
  return chance < MAX_CHANCE ? example : undefined;
}

/**
 * Refuses a source whose prices were once 32-bit floats. That hides the tick, and above 131,072 it changes the
 * cents.
 */
export class Float32PricesCheck {
  private rows = 0;
  private isDone = false;
  private readonly prices = new Set<number>();

  constructor(private readonly file: string) {}

  add({ count, price }: RowBatch): void {
    for (let row = 0; row < count && !this.isDone; row++) {
      for (let slot = row * SLOTS; slot < (row + 1) * SLOTS; slot++) {
        const one = price[slot];
        const isNew = row === 0 || one !== price[slot - SLOTS];
        if (isNew && one !== 0 && Number.isFinite(one)) this.prices.add(Math.abs(one));
      }
      if (++this.rows === SAMPLE_ROWS || this.prices.size >= SAMPLE_PRICES) this.finish();
    }
  }

  finish(): void {
    if (this.isDone) return;
    this.isDone = true;
    const example = SCALES.map((scale) => findRounded(this.prices, scale)).find(Boolean);
    if (example === undefined) return;
    throw new InputError(
      `prices such as ${example} show float32 rounding, which hides the tick. ` +
        "Use the vendor's file, or round the prices to their tick and save them as float64.",
      { file: this.file },
    );
  }
}
