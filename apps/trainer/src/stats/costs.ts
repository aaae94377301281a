// What an order costs. Kernels call these for labels and rewards, and the host calls them for the backtest.

/** A position is -1, 0 or 1 lots, so these are the orders, in lots bought. */
export const ORDERS: readonly number[] = [-2, -1, 1, 2];

/** An order's index in `ORDERS`. */
export const orderIndex = (lots: number): number => (lots < 0 ? lots + 2 : lots + 1);

/** Sizes are rounded to floats, and a level of 0.7 must still fill an order of 0.7. */
const ROUNDING = 1e-6;

/**
 * Walks one side of a book. The result is the distance from the mid to the order's mean price. It is negated if the
 * side holds less than the order, and what is missing is then priced at the deepest level.
 */
export function walkBook(
  prices: readonly number[],
  sizes: readonly number[],
  spread: number,
  size: number,
): number {
  let [distance, unfilled] = [spread / 2, size - sizes[0]];
  for (let level = 1; level < prices.length; level++) {
    const share = unfilled > ROUNDING * size ? unfilled / size : 0;
    distance += share * Math.abs(prices[level] - prices[level - 1]);
    unfilled -= sizes[level];
  }
  return unfilled > ROUNDING * size ? -distance : distance;
}

/** Whether the book held the order, given the result of `walkBook`. In a locked book, that is the sign of a zero. */
export const isHeld = (walked: number): boolean => 1 / walked > 0;

/** The size of the mean price at which an order fills, given its distance from the mid. */
export const fillPrice = (mid: number, distance: number, lots: number): number =>
  Math.abs(mid + Math.sign(lots) * distance);

/** The fee for trading some units, which are worth `value` together. */
export function feeFor(
  { fixed, rate }: { readonly fixed: number; readonly rate: number },
  units: number,
  value: number,
): number {
  return units * fixed + value * rate;
}
