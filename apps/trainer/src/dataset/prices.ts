// Prices in a series' stored steps, where differences are exact. Kernels call these to score forecasts and trades.
import { orderIndex } from '../stats/costs.ts';

type Table = readonly (readonly number[])[];

/** The prices that every snapshot offers, and where an order sent there fills. */
export interface Prices {
  /** For each series: its reference price and its step in price units, and the steps in a tick. */
  readonly scales: Table;
  readonly quotes: Table;
  readonly slippage: Table;
  readonly fills: readonly number[];
}

/** The mid, in steps from the series' reference price. */
export const midInSteps = ({ quotes }: Prices, row: number): number => (quotes[row][0] + quotes[row][1]) / 2;

/** The mid in price units. */
export function midPrice(prices: Prices, series: number, row: number): number {
  const [reference, step] = prices.scales[series];
  return reference + midInSteps(prices, row) * step;
}

/** How far from the mid an order of -2, -1, 1 or 2 lots fills on average, in steps. */
export const slippageInSteps = (
  { slippage, scales }: Prices,
  series: number,
  row: number,
  lots: number,
): number => Math.abs(slippage[row][orderIndex(lots)]) * scales[series][2];
