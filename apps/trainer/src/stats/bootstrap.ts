import { Xorshift128 } from '@warpline/order-book';
import type { Evidence } from '../config/schema.ts';
import { quantile, standardDeviation } from './describe.ts';

/** More blocks than this make no standard error more precise, and only cost time. */
const MAX_BLOCKS = 2048;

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
  // The seed is fixed, so that equal blocks give equal figures.
  const random = new Xorshift128(1);
  const drawn = new Uint32Array(blocks);
  const results: number[] = [];
  for (let resample = 0; resample < resamples; resample++) {
    for (let draw = 0; draw < blocks; draw++) drawn[draw] = Math.floor(random.uniform() * blocks);
    const result = statistic(totals.map((column) => sumAt(column, drawn)));
    if (Number.isFinite(result)) results.push(result);
  }
  if (results.length < 2) return null;
  results.sort((a, b) => a - b);
  return {
    // Resampling n blocks understates their variance by (n - 1) / n.
    standardError: standardDeviation(results) * Math.sqrt(blocks / (blocks - 1)),
    interval: [quantile(results, 0.025), quantile(results, 0.975)],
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

function sumAt(column: Float64Array, indices: Uint32Array): number {
  let total = 0;
  for (let draw = 0; draw < indices.length; draw++) total += column[indices[draw]];
  return total;
}
