import type { Evidence } from '../config/schema.ts';
import { addByBlock, cutBlocks } from './blocks.ts';
import { bootstrap, standardErrorOfSum } from './bootstrap.ts';
import { mean, standardDeviation, sum } from './describe.ts';
import { addTotals, breakEvenFee, type Ledger, type ResultUnit, type Totals } from './pnl.ts';

const CURVE_POINTS = 400;

/** Mean over standard deviation of net results: by day where there are enough days, and else by decision. */
export type Sharpe =
  | {
      readonly basis: 'day';
      readonly ratio: number;
      readonly annualised: number;
      readonly days: number;
      readonly daysPerYear: number;
    }
  | {
      readonly basis: 'decision';
      readonly ratio: number;
      readonly interval: readonly [number, number] | null;
    };

/** How a policy did. */
export interface Performance extends Totals {
  readonly unit: ResultUnit;
  /** The block bootstrap's standard error of `net`; null with under two blocks. */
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
  unit: 'price',
  netDeviation: null,
  blocks: 0,
  maxDrawdown: 0,
  sharpe: null,
  breakEvenFee: null,
};

/** The books' net results in time order, with those of one instant added together. */
function inTimeOrder(ledgers: readonly Ledger[]): ArrayLike<number> {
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

function maxDrawdown(results: ArrayLike<number>): number {
  let below = 0;
  let deepest = 0;
  for (let at = 0; at < results.length; at++) {
    below = Math.max(0, below - results[at]);
    deepest = Math.max(deepest, below);
  }
  return deepest;
}

function dailyResults(ledgers: readonly Ledger[]): number[] {
  const byDay = new Map<number, number>();
  for (const { decisions, net } of ledgers) {
    const { days } = decisions;
    for (let at = 0; at < net.length; ) {
      const day = days[at];
      let total = byDay.get(day) ?? 0;
      for (; at < net.length && days[at] === day; at++) total += net[at];
      byDay.set(day, total);
    }
  }
  return [...byDay.values()];
}

function ratioFromSums([count, total, squares]: readonly number[]): number {
  return total / count / Math.sqrt((squares - total ** 2 / count) / (count - 1));
}

/** For each block of time: the decisions in it, their net result, and the sum of its squares. */
function resultsByBlock(ledgers: readonly Ledger[], size: number): [number[], number[], number[]] {
  const times = ledgers.map((ledger) => ledger.decisions.times);
  const blocks = cutBlocks(times, size);
  const zeros = (): number[] => new Array(blocks.count).fill(0);
  const [counts, nets, squares] = [zeros(), zeros(), zeros()];
  for (const [book, { net }] of ledgers.entries()) {
    const squared = new Float64Array(net.length);
    for (let at = 0; at < net.length; at++) squared[at] = net[at] * net[at];
    addByBlock(counts, blocks.ends[book], new Uint8Array(net.length).fill(1));
    addByBlock(nets, blocks.ends[book], net);
    addByBlock(squares, blocks.ends[book], squared);
  }
  return [counts, nets, squares];
}

/** A Sharpe ratio of daily results, with its value over a year. */
export function dailySharpe(ratio: number, days: number, daysPerYear: number): Sharpe {
  return { basis: 'day', ratio, annualised: ratio * Math.sqrt(daysPerYear), days, daysPerYear };
}

function sharpe(ledgers: readonly Ledger[], byBlock: readonly number[][], rules: Evidence): Sharpe | null {
  const days = dailyResults(ledgers);
  if (days.length >= rules.minDays) {
    const ratio = mean(days) / standardDeviation(days);
    const daysPerYear = ledgers.reduce((max, { decisions }) => Math.max(max, decisions.daysPerYear), 0);
    return Number.isFinite(ratio) ? dailySharpe(ratio, days.length, daysPerYear) : null;
  }
  const ratio = ratioFromSums(byBlock.map(sum));
  if (!Number.isFinite(ratio)) return null;
  if (byBlock[0].length < rules.minBlocks) return { basis: 'decision', ratio, interval: null };
  // A draw that misses every trade earns nothing. Left out, it would let one lucky trade seem certain.
  const drawnRatio = (sums: readonly number[]): number => ratioFromSums(sums) || 0;
  return {
    basis: 'decision',
    ratio,
    interval: bootstrap(byBlock, drawnRatio, rules.resamples)?.interval ?? null,
  };
}

/** Measures the backtest of one book, or of several in one unit. */
export function measurePerformance(ledgers: readonly Ledger[], rules: Evidence): Performance {
  const totals = addTotals(ledgers.map((ledger) => ledger.totals));
  const byBlock = resultsByBlock(ledgers, rules.blockDecisions);
  const [, nets] = byBlock;
  return {
    ...totals,
    unit: ledgers[0]?.unit ?? 'price',
    netDeviation: standardErrorOfSum(nets, rules.resamples),
    blocks: nets.length,
    maxDrawdown: maxDrawdown(inTimeOrder(ledgers)),
    sharpe: sharpe(ledgers, byBlock, rules),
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
