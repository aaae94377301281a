import { mean, Resource, type Tensor } from '@warpline/cuda-core';
import { rowwise } from '@warpline/kernel';
import { argmax, countDead, countNonFinite } from '@warpline/nn';
import type { Config } from '../config/schema.ts';
import { cached } from '../kernel-cache.ts';
import type { StepMetrics } from './step-metrics.ts';

type Readings = Record<'health' | 'meanGap' | 'deadUnits' | 'units' | 'span' | 'liveShare' | 'qGap', number>;

const updateHealth = rowwise(({ health, meanGap, deadUnits, units, span, liveShare, qGap }: Readings) => {
  const alive = Math.min((1 - deadUnits / units) / liveShare, 1);
  const decided = Number.isFinite(meanGap) ? Math.min(meanGap / qGap, 1) : 0;
  return { health: health + (alive * decided - health) / span };
}, cached('updateHealth'));

/** Watches a Q-network for collapse: hidden units that never fire, or actions that it cannot tell apart. */
export class HealthCheck extends Resource {
  readonly #best: Tensor<'i32'>;
  readonly #gaps: Tensor<'f32'>;

  /** `values` and `hidden` are the network's outputs and hidden units on a batch. */
  constructor(
    private readonly values: Tensor<'f32'>,
    private readonly hidden: Tensor<'f32'>,
    private readonly metrics: StepMetrics,
    private readonly settings: Config['health'],
  ) {
    super();
    this.#best = this.own(values.device.tensor('i32', [values.shape[0]]));
    this.#gaps = this.own(values.device.tensor('f32', [values.shape[0]]));
  }

  /** Enqueues the check, which moves the `health` metric. */
  run(): void {
    const { values, hidden, metrics, settings } = this;
    const { span, liveShare, qGap } = settings;
    const [deadUnits, meanGap, health] = [metrics.of('deadUnits'), metrics.of('qGap'), metrics.of('health')];
    countNonFinite(values, { count: metrics.of('nonFiniteValues') });
    countDead(hidden, { below: settings.deadBelow, count: deadUnits });
    argmax(values, this.#best, { gaps: this.#gaps });
    mean(this.#gaps, meanGap);
    updateHealth({ health, meanGap, deadUnits, units: hidden.shape[1], span, liveShare, qGap }, { health });
  }
}
