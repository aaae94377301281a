import { isHeld, ORDERS, orderIndex } from '../stats/costs.ts';
import { type Snapshots, stepsPerTick } from './snapshots.ts';

/** Consecutive rows of one series' prices, on the host. An order is given in lots bought: -2, -1, 1 or 2. */
export interface Prices {
  /** In stored steps from the series' reference price, where differences are exact. */
  mid(row: number): number;
  /** The mid in price units. */
  price(row: number): number;
  /** How far from the mid an order fills on average, in stored steps. */
  slippage(row: number, lots: number): number;
  /** Whether the book's levels hold the whole order. */
  holds(row: number, lots: number): boolean;
}

/** Reads the prices of a series' rows from `from` up to `to`. */
export async function readPrices(
  { survey, columns }: Snapshots,
  series: number,
  from: number,
  to: number,
): Promise<Prices> {
  const [quotes, slippage] = await Promise.all([
    columns.quotes.rows(from, to).read(),
    columns.slippage.rows(from, to).read(),
  ]);
  const { referencePrice, tick } = survey.series[series];
  const steps = stepsPerTick(survey.series[series]);
  const mid = (row: number): number => (quotes[2 * (row - from)] + quotes[2 * (row - from) + 1]) / 2;
  const signed = (row: number, lots: number): number =>
    slippage[ORDERS.length * (row - from) + orderIndex(lots)];
  return {
    mid,
    price: (row) => referencePrice + mid(row) * tick,
    slippage: (row, lots) => Math.abs(signed(row, lots)) * steps,
    holds: (row, lots) => isHeld(signed(row, lots)),
  };
}
