import { Resource, type Tensor } from '@warpline/cuda-core';
import { argmax, countDead, countNonFinite } from '@warpline/nn';
import type { Config } from '../config/schema.ts';
import { updateHealth } from '../native.ts';
import type { StepMetrics } from './step-metrics.ts';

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
    const deadUnits = metrics.of('deadUnits');
    countNonFinite(values, { count: metrics.of('nonFiniteValues') });
    countDead(hidden, { below: settings.deadBelow, count: deadUnits });
    argmax(values, this.#best, { gaps: this.#gaps });
    updateHealth({
      ...settings,
      gaps: this.#gaps,
      deadUnits,
      units: hidden.shape[1],
      meanGap: metrics.of('qGap'),
      health: metrics.of('health'),
    });
  }
}
