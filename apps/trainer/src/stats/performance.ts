import type { Evidence } from '../config/schema.ts';
import { bootstrap, standardErrorOfSum } from './bootstrap.ts';
import { mean, standardDeviation, sum } from './describe.ts';
import { addTotals, breakEvenFee, type Ledger, resultsByBlock, type Totals } from './pnl.ts';

const TRADING_DAYS_A_YEAR = 252;
const CURVE_POINTS = 400;

/** Mean over standard deviation of net results: by day where there are enough days, and else by decision. */
export type Sharpe =
  | { readonly basis: 'day'; readonly ratio: number; readonly annualised: number; readonly days: number }
  | {
      readonly basis: 'decision';
      readonly ratio: number;
      readonly interval: readonly [number, number] | null;
    };

/** How a policy did, in price units for one unit traded. */
export interface Performance extends Totals {
  /** The block bootstrap's deviation of `net`; null with under two blocks. */
  readonly netDeviation: number | null;
  readonly blocks: number;
  /** The deepest fall of the net result from its peak. */
  readonly maxDrawdown: number;
  /** Null where the result never varied. */
  readonly sharpe: Sharpe | null;
  readonly breakEvenFee: number | null;
}

/** The result of never trading. */
export const FLAT: Performance = {
  ...addTotals([]),
  netDeviation: null,
  blocks: 0,
  maxDrawdown: 0,
  sharpe: null,
  breakEvenFee: null,
};

/** The books' net results in time order, with those of one instant added together. */
function inTimeOrder(ledgers: readonly Ledger[]): Iterable<number> {
  if (ledgers.length === 1) return ledgers[0].net;
  const entries: { time: bigint; net: number }[] = [];
  for (const { decisions, net } of ledgers) {
    for (let at = 0; at < net.length; at++) {
      if (net[at] !== 0) entries.push({ time: decisions.times[at], net: net[at] });
    }
  }
  entries.sort((a, b) => Number(a.time > b.time) - Number(a.time < b.time));
  const results: number[] = [];
  for (const [at, { time, net }] of entries.entries()) {
    if (time === entries[at - 1]?.time) results[results.length - 1] += net;
    else results.push(net);
  }
  return results;
}

function maxDrawdown(results: Iterable<number>): number {
  let below = 0;
  let deepest = 0;
  for (const result of results) {
    below = Math.max(0, below - result);
    deepest = Math.max(deepest, below);
  }
  return deepest;
}

function dailyResults(ledgers: readonly Ledger[]): number[] {
  const byDay = new Map<number, number>();
  for (const { decisions, net } of ledgers) {
    for (let at = 0; at < net.length; at++) {
      const day = decisions.days[at];
      byDay.set(day, (byDay.get(day) ?? 0) + net[at]);
    }
  }
  return [...byDay.values()];
}

function ratioFromSums([count, total, squares]: readonly number[]): number {
  return total / count / Math.sqrt((squares - total ** 2 / count) / (count - 1));
}

function sharpe(days: readonly number[], byBlock: readonly number[][], rules: Evidence): Sharpe | null {
  if (days.length >= rules.minDays) {
    const ratio = mean(days) / standardDeviation(days);
    if (!Number.isFinite(ratio)) return null;
    return { basis: 'day', ratio, annualised: ratio * Math.sqrt(TRADING_DAYS_A_YEAR), days: days.length };
  }
  const ratio = ratioFromSums(byBlock.map(sum));
  if (!Number.isFinite(ratio)) return null;
  // A draw that misses every trade earns nothing. Left out, it would let one lucky trade seem certain.
  const drawnRatio = (sums: readonly number[]): number => ratioFromSums(sums) || 0;
  return {
    basis: 'decision',
    ratio,
    interval: bootstrap(byBlock, drawnRatio, rules.resamples)?.interval ?? null,
  };
}

/** Measures the backtest of one book, or of several together. */
export function measurePerformance(ledgers: readonly Ledger[], rules: Evidence): Performance {
  const totals = addTotals(ledgers.map((ledger) => ledger.totals));
  const byBlock = resultsByBlock(ledgers, rules.blockDecisions);
  const [, nets] = byBlock;
  return {
    ...totals,
    netDeviation: standardErrorOfSum(nets, rules.resamples),
    blocks: nets.length,
    maxDrawdown: maxDrawdown(inTimeOrder(ledgers)),
    sharpe: sharpe(dailyResults(ledgers), byBlock, rules),
    breakEvenFee: breakEvenFee(totals),
  };
}

/** A book's running result, thinned for drawing. */
export interface Curve {
  /** Since the epoch. */
  readonly seconds: number[];
  readonly gross: number[];
  readonly net: number[];
  /** The deepest since the point before, so that thinning hides no trough. */
  readonly drawdown: number[];
}

/** Draws a ledger as a few hundred points, of which the last is its final result. */
export function traceCurve(ledger: Ledger): Curve {
  const curve: Curve = { seconds: [], gross: [], net: [], drawdown: [] };
  const count = ledger.net.length;
  const stride = Math.ceil(count / CURVE_POINTS);
  let gross = 0;
  let net = 0;
  let below = 0;
  let deepest = 0;
  for (let at = 0; at < count; at++) {
    gross += ledger.gross[at];
    net += ledger.net[at];
    below = Math.max(0, below - ledger.net[at]);
    deepest = Math.max(deepest, below);
    if (at % stride !== 0 && at !== count - 1) continue;
    curve.seconds.push(Number(ledger.decisions.times[at]) / 1e9);
    curve.gross.push(gross);
    curve.net.push(net);
    curve.drawdown.push(deepest);
    deepest = 0;
  }
  return curve;
}
