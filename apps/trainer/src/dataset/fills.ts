// Where an order sent at each snapshot would fill, and what holding its position would earn.
import { rowwise } from '@warpline/kernel';
import { cached } from '../kernel-cache.ts';
import { firstNearby } from '../stats/search.ts';
import { costAt, fillRow, type Market, moveBetween, seriesOf, volatilityOver } from './market.ts';

type Numbers = readonly number[];

interface Order {
  readonly row: number;
  readonly ends: Numbers;
  /** For each series: 1 to fill on the book in force, and 0 on the next row. */
  readonly inForce: Numbers;
  readonly times: Numbers;
  readonly untils: Numbers;
  readonly exchangeTimes: Numbers;
  readonly exchangeUntils: Numbers;
  /** In nanoseconds. */
  readonly latency: number;
}

/** The row at which an order fills, with its bits inverted if no valid book is there. */
export const locateFills = rowwise((order: Order) => {
  const { row, ends, times, untils, exchangeTimes, exchangeUntils, latency } = order;
  const series = seriesOf(ends, row);
  const [end, sent, isInForce] = [ends[series], times[row], order.inForce[series] === 1];
  const wait = isInForce ? latency : latency - 1;
  const next = firstNearby(row, end, (later) => exchangeTimes[later] - sent > wait);
  // The book in force is the last snapshot, unless the exchange had moved on to a state that is not one.
  if (isInForce && exchangeUntils[next - 1] - sent > latency) return { fill: next - 1 };
  // A snapshot that ends before the next one starts was followed by a one-sided or crossed book.
  const isValid = next < end && (next === row || untils[next - 1] === times[next]);
  return { fill: isValid ? next : ~(next - 1) };
}, cached('fills'));

/** The columns of `terms`, which are in units of the volatility between two decisions. */
export const TERM = {
  /** The mid's change from this fill to the next. */
  gain: 0,
  /** The cost of a round trip, as it looks when the order is sent. */
  quoted: 1,
  /** The same at the next decision. */
  nextQuoted: 2,
} as const;

/** The cost of a round trip at one snapshot's quotes, in units of a volatility. */
export const quotedCost = (market: Market, series: number, row: number, volatility: number): number =>
  (costAt(market, series, row, 1) + costAt(market, series, row, -1)) / volatility;

/** Computes each snapshot's `terms`. */
export const computeTerms = rowwise(
  (market: Market & { row: number; sigmas: Numbers; fills: Numbers; interval: number }) => {
    const { row, ends, sigmas, fills, interval } = market;
    const series = seriesOf(ends, row);
    const next = Math.min(row + interval, ends[series] - 1);
    const gain = moveBetween(market, series, fillRow(fills[row]), fillRow(fills[next]));
    const quoted = (at: number): number =>
      quotedCost(market, series, at, volatilityOver(sigmas[at], interval));
    return { terms: [gain / volatilityOver(sigmas[row], interval), quoted(row), quoted(next)] };
  },
  cached('terms'),
);
