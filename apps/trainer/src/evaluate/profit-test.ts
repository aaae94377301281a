import type { Evidence } from '../config/schema.ts';
import { isSignificant } from '../stats/bootstrap.ts';
import { sum } from '../stats/describe.ts';
import type { Performance } from '../stats/performance.ts';
import { addTotals, type ResultUnit, type Totals } from '../stats/pnl.ts';

/** One seed's policy on one fold's test rows. */
export interface PolicyResult {
  readonly seed: number;
  readonly learnedPolicy: Performance;
}

/** One seed's results, summed over the folds. */
export interface TrialTotals extends Totals {
  readonly blocks: number;
  readonly significant: boolean;
}

/** Whether policies make a profit that luck does not explain. */
export interface ProfitTest {
  readonly unit: ResultUnit;
  /** From the worst result to the best. */
  readonly trials: readonly TrialTotals[];
  /** The middle trial, or the worse of the two middle ones. */
  readonly median: TrialTotals;
  /** Whether the profit is significant in most trials. */
  readonly passed: boolean;
  /** Whether there are too few blocks of decisions to tell. */
  readonly tooShort: boolean;
}

function sumFolds(folds: readonly Performance[], evidence: Evidence): TrialTotals {
  const totals = addTotals(folds);
  // A fold too short for a standard error is one draw, and as uncertain as it is large.
  const standardError = Math.hypot(...folds.map((fold) => fold.netDeviation ?? fold.net));
  const blocks = sum(folds.map((fold) => (fold.netDeviation === null ? 0 : fold.blocks)));
  return { ...totals, blocks, significant: isSignificant(totals.net, standardError, blocks, evidence) };
}

/** Sums each seed's results over the folds, and tests each sum against zero. */
export function testProfit(results: readonly PolicyResult[], evidence: Evidence): ProfitTest {
  const foldsOf = (seed: number): Performance[] =>
    results.filter((result) => result.seed === seed).map((result) => result.learnedPolicy);
  const trials = [...new Set(results.map(({ seed }) => seed))]
    .map((seed) => sumFolds(foldsOf(seed), evidence))
    .sort((a, b) => a.net - b.net);
  return {
    unit: results[0]?.learnedPolicy.unit ?? 'price',
    trials,
    median: trials[Math.floor((trials.length - 1) / 2)] ?? sumFolds([], evidence),
    passed: trials.filter((trial) => trial.significant).length > trials.length / 2,
    tooShort: trials.every((trial) => trial.blocks < evidence.minBlocks),
  };
}
