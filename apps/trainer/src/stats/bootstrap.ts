import type { Evidence } from '../config/schema.ts';
import { quantile, standardDeviation } from './describe.ts';
import { resampledSums } from './resample.ts';

/** More blocks than this make no standard error more precise, and only cost time. */
export const MAX_BLOCKS = 2048;

/** The spread of a statistic over resampled blocks. */
export interface Uncertainty {
  readonly standardError: number;
  /** The central 95%. */
  readonly interval: readonly [number, number];
}

/** Adds neighbours together until at most `MAX_BLOCKS` are left. Longer blocks are only more independent. */
function coarsen(column: readonly number[]): Float64Array {
  const merged = new Float64Array(Math.min(column.length, MAX_BLOCKS));
  for (const [block, total] of column.entries())
    merged[Math.floor((block * merged.length) / column.length)] += total;
  return merged;
}

/**
 * Draws blocks with replacement. Each column holds one total per block, and `statistic` is given the columns' sums over
 * the drawn blocks. Draws on which it is undefined (not finite) are left out. Null with under two blocks.
 */
export function bootstrap(
  columns: readonly (readonly number[])[],
  statistic: (sums: readonly number[]) => number,
  resamples: number,
): Uncertainty | null {
  const totals = columns.map(coarsen);
  const blocks = totals[0].length;
  if (blocks < 2) return null;
  const resampled = totals.map((column) => resampledSums(column, resamples));
  const sums = totals.map(() => 0);
  const results = new Float64Array(resamples);
  let defined = 0;
  for (let resample = 0; resample < resamples; resample++) {
    for (let column = 0; column < sums.length; column++) sums[column] = resampled[column][resample];
    results[defined] = statistic(sums);
    if (Number.isFinite(results[defined])) defined++;
  }
  if (defined < 2) return null;
  const sorted = results.subarray(0, defined).sort();
  return {
    // Resampling n blocks understates their variance by (n - 1) / n.
    standardError: standardDeviation(sorted) * Math.sqrt(blocks / (blocks - 1)),
    interval: [quantile(sorted, 0.025), quantile(sorted, 0.975)],
  };
}

/** The standard error of a sum over blocks; null with under two. */
export function standardErrorOfSum(blocks: readonly number[], resamples: number): number | null {
  return bootstrap([blocks], ([total]) => total, resamples)?.standardError ?? null;
}

/** Whether a value is enough standard errors above zero, over enough blocks, to be believed. */
export function isSignificant(
  value: number,
  standardError: number | null,
  blocks: number,
  rules: Evidence,
): boolean {
  return (
    blocks >= rules.minBlocks &&
    standardError !== null &&
    value > 0 &&
    value >= rules.deviations * standardError
  );
}
