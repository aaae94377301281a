/** The sum, added in order. */
export function sum(values: ArrayLike<number>): number {
  let total = 0;
  for (let at = 0; at < values.length; at++) total += values[at];
  return total;
}

/** The arithmetic mean. */
export function mean(values: ArrayLike<number>): number {
  return sum(values) / values.length;
}

/** The sample standard deviation; it needs two values. */
export function standardDeviation(values: ArrayLike<number>): number {
  const centre = mean(values);
  let squares = 0;
  for (let at = 0; at < values.length; at++) squares += (values[at] - centre) ** 2;
  return Math.sqrt(squares / (values.length - 1));
}

/** A quantile of sorted values, interpolated between neighbours. */
export function quantile(sorted: ArrayLike<number>, share: number): number {
  const position = share * (sorted.length - 1);
  const below = sorted[Math.floor(position)];
  return below + (sorted[Math.ceil(position)] - below) * (position % 1);
}

/** The middle value, or null of none. */
export function median(values: readonly number[]): number | null {
  return values.length > 0 ? quantile(Float64Array.from(values).sort(), 0.5) : null;
}

/** How a figure varies across folds and trials. */
export interface MinMedianMax {
  readonly min: number;
  readonly median: number;
  readonly max: number;
}

/** The range and middle of the values that are known, or null if none is. */
export function minMedianMax(values: readonly (number | null)[]): MinMedianMax | null {
  const sorted = values.filter((value) => value !== null).sort((a, b) => a - b);
  if (sorted.length === 0) return null;
  return { min: sorted[0], median: quantile(sorted, 0.5), max: sorted[sorted.length - 1] };
}

/** The sum of the values up to and including each. */
export function runningTotals(values: readonly number[]): number[] {
  let total = 0;
  return values.map((value) => {
    total += value;
    return total;
  });
}
