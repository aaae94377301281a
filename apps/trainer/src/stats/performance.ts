import type { Evidence } from '../config/schema.ts';
import type { Blocks } from './blocks.ts';
import { bootstrap, standardErrorOfSum } from './bootstrap.ts';
import { mean, standardDeviation, sum } from './describe.ts';
import { addTotals, breakEvenFee, type Ledger, type ResultUnit, type Totals } from './pnl.ts';
import { firstWhere } from './search.ts';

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

function ratioFromSums([count, total, squares]: readonly number[]): number {
  return total / count / Math.sqrt((squares - total ** 2 / count) / (count - 1));
}

/** A Sharpe ratio of daily results, with its value over a year. */
export function dailySharpe(ratio: number, days: number, daysPerYear: number): Sharpe {
  return { basis: 'day', ratio, annualised: ratio * Math.sqrt(daysPerYear), days, daysPerYear };
}

function sharpe(
  days: readonly number[],
  daysPerYear: number,
  byBlock: readonly number[][],
  rules: Evidence,
): Sharpe | null {
  if (days.length >= rules.minDays) {
    const ratio = mean(days) / standardDeviation(days);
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

/** Measures the backtest of one book, or of several in one unit, a window of time after another. */
export class PerformanceMeter {
  /** For each block of time: the decisions in it, their net result, and the sum of its squares. */
  readonly #byBlock: number[][];
  readonly #byDay = new Map<number, number>();
  /** How far the net result is below its peak, and the most that it has been. */
  #below = 0;
  #deepest = 0;
  #latest: readonly Ledger[] = [];

  constructor(private readonly blocks: Blocks) {
    this.#byBlock = [0, 1, 2].map(() => new Array(blocks.count).fill(0));
  }

  /** Takes in each book's ledger of the next window. */
  add(ledgers: readonly Ledger[]): void {
    this.#latest = ledgers;
    for (const [book, ledger] of ledgers.entries()) {
      this.#addByBlock(ledger, this.blocks.ends[book]);
      this.#addByDay(ledger);
    }
    const results = inTimeOrder(ledgers);
    for (let at = 0; at < results.length; at++) {
      this.#below = Math.max(0, this.#below - results[at]);
      this.#deepest = Math.max(this.#deepest, this.#below);
    }
  }

  result(rules: Evidence): Performance {
    const ledgers = this.#latest;
    const totals = addTotals(ledgers.map((ledger) => ledger.totals));
    const daysPerYear = ledgers.reduce((max, { decisions }) => Math.max(max, decisions.daysPerYear), 0);
    const [, nets] = this.#byBlock;
    return {
      ...totals,
      unit: ledgers[0]?.unit ?? 'price',
      netDeviation: standardErrorOfSum(nets, rules.resamples),
      blocks: nets.length,
      maxDrawdown: this.#deepest,
      sharpe: sharpe([...this.#byDay.values()], daysPerYear, this.#byBlock, rules),
      breakEvenFee: breakEvenFee(totals),
    };
  }

  #addByBlock({ net, sums }: Ledger, ends: readonly number[]): void {
    const [counts, nets, squares] = this.#byBlock;
    const before = sums.count - net.length;
    let block = firstWhere(0, ends.length, (each) => ends[each] > before);
    for (let at = 0; at < net.length; block++) {
      const end = Math.min(ends[block] - before, net.length);
      let [total, squared] = [0, 0];
      counts[block] += end - at;
      for (; at < end; at++) {
        total += net[at];
        squared += net[at] * net[at];
      }
      nets[block] += total;
      squares[block] += squared;
    }
  }

  #addByDay({ decisions: { days }, net }: Ledger): void {
    for (let at = 0; at < net.length; ) {
      const day = days[at];
      let total = this.#byDay.get(day) ?? 0;
      for (; at < net.length && days[at] === day; at++) total += net[at];
      this.#byDay.set(day, total);
    }
  }
}
