// All series lie end to end in one run of rows. Kernels find their way around it, and its prices, with these functions.
import type { Inputs } from '@warpline/kernel';
import { feeFor, fillPrice, orderIndex } from '../stats/costs.ts';
import { firstWhere } from '../stats/search.ts';

type Table = readonly (readonly number[])[];

/**
 * The prices and costs that every snapshot offers. Prices are stored as whole steps, whose size any row of the data may
 * set. Kernels measure them in ticks, whose size is set by a series' opening rows alone.
 */
export interface Market {
  /** One past each series' last row. */
  readonly ends: readonly number[];
  /** For each series: the steps in a tick, the price that is stored as 0, and the fee per unit, both in ticks. */
  readonly units: Table;
  /** The fee as a share of the value traded. */
  readonly feeRate: number;
  readonly quotes: Table;
  readonly slippage: Table;
}

/** A market as kernels are given it. */
export type MarketInputs = Inputs<Market>;

/** The series that a row belongs to. */
export const seriesOf = (ends: readonly number[], row: number): number =>
  firstWhere(0, ends.length - 1, (series) => ends[series] > row);

/** The row at which an order fills, or would have, given its entry in the `fills` column. */
export const fillRow = (fill: number): number => (fill < 0 ? ~fill : fill);

/** The mid, in ticks from the series' reference price. */
const midAt = ({ quotes, units }: Market, series: number, row: number): number =>
  (quotes[row][0] + quotes[row][1]) / 2 / units[series][0];

/** The mid's change from one row to another, in ticks. */
export function moveBetween({ quotes, units }: Market, series: number, from: number, to: number): number {
  return (quotes[to][0] + quotes[to][1] - quotes[from][0] - quotes[from][1]) / 2 / units[series][0];
}

/** How far from the mid an order fills, in ticks. */
export const distanceAt = ({ slippage }: Market, row: number, lots: number): number =>
  Math.abs(slippage[row][orderIndex(lots)]);

/** An order's fee per unit, in ticks. */
export function feeAt(market: Market, series: number, row: number, lots: number): number {
  const [, origin, fixed] = market.units[series];
  const price = fillPrice(origin + midAt(market, series, row), distanceAt(market, row, lots), lots);
  return feeFor({ fixed, rate: market.feeRate }, 1, price);
}

/** All that an order costs per unit, in ticks. */
export const costAt = (market: Market, series: number, row: number, lots: number): number =>
  distanceAt(market, row, lots) + feeAt(market, series, row, lots);

/** What moves and rewards are measured in: the volatility over so many snapshots. */
export const volatilityOver = (sigma: number, snapshots: number): number => sigma * Math.sqrt(snapshots);
