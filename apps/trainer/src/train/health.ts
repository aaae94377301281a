import type { Tensor } from '@warpline/cuda-core';
import { rowLoss, rowwise } from '@warpline/kernel';
import { countDead } from '@warpline/nn';
import type { Config } from '../config/schema.ts';
import { cached } from '../kernel-cache.ts';
import type { StepMetrics } from './step-metrics.ts';

type Readings = Record<'health' | 'meanGap' | 'deadUnits' | 'units' | 'span' | 'liveShare' | 'qGap', number>;

const updateHealth = rowwise(({ health, meanGap, deadUnits, units, span, liveShare, qGap }: Readings) => {
  const alive = Math.min((1 - deadUnits / units) / liveShare, 1);
  const decided = Number.isFinite(meanGap) ? Math.min(meanGap / qGap, 1) : 0;
  return { health: health + (alive * decided - health) / span };
}, cached('updateHealth'));

/** Its sums are the mean gap between the two best of the three values, and the number of values that are not finite. */
const sumGaps = rowLoss(
  ({ values, rows }: { values: number[]; rows: number }) => {
    const [a, b, c] = values;
    const second = Math.max(Math.min(a, b), Math.min(Math.max(a, b), c));
    return {
      loss: (Math.max(a, b, c) - second) / rows,
      nonFinite: values.reduce((count, value) => count + Number(!Number.isFinite(value)), 0),
    };
  },
  { ...cached('sumGaps'), reduction: 'sum' },
);

/**
 * Enqueues the check of a Q-network for collapse: hidden units that never fire, or actions that it cannot tell apart.
 * `values` and `hidden` are its outputs and hidden units on a batch.
 */
export function checkHealth(
  values: Tensor<'f32'>,
  hidden: Tensor<'f32'>,
  metrics: StepMetrics,
  { span, liveShare, qGap, deadBelow }: Config['health'],
): void {
  const [deadUnits, meanGap, health] = [metrics.of('deadUnits'), metrics.of('qGap'), metrics.of('health')];
  countDead(hidden, { below: deadBelow, count: deadUnits });
  sumGaps(
    { values, rows: values.shape[0] },
    { loss: meanGap.reshape([]), nonFinite: metrics.of('nonFiniteValues').reshape([]) },
  );
  updateHealth({ health, meanGap, deadUnits, units: hidden.shape[1], span, liveShare, qGap }, { health });
}
