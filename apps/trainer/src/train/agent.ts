import { combineState, copy, type Device, Resource, type Stateful, type Tensor } from '@warpline/cuda-core';
import type { Pass } from '@warpline/nn';
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { bindForecastState, type ForecastPair, forecastPairOf } from '../model/forecast-state.ts';
import type { ModelSettings } from '../model/networks.ts';
import { Weights } from '../model/weights.ts';
import { Actor } from './actor.ts';
import { Forecaster } from './forecaster.ts';
import { Learner } from './learner.ts';
import { StepMetrics } from './step-metrics.ts';
import { type TrainingRows, Windows } from './windows.ts';

/** What a fold gives to each of its trials. */
export interface FoldFit extends TrainingRows {
  /** Its scaling and its baseline are fitted. */
  readonly weights: Weights;
}

/** The settings that a training step depends on. */
export type AgentSettings = ModelSettings & Pick<Config, 'loss' | 'replay' | 'health'>;

/** Everything on the device that one trial learns with. step.ts says how the parts work together. */
export class Agent extends Resource implements Stateful {
  readonly device: Device;
  /** The weights that are learning, and the best so far. */
  readonly live: Weights;
  readonly chosen: Weights;
  readonly metrics: StepMetrics;
  readonly windows: Windows;
  readonly forecaster: Forecaster;
  /** The chosen forecaster's pass over the windows and the next ones, for the policy phase. */
  readonly frozen: { readonly pass: Pass; readonly forecasts: ForecastPair };
  readonly actor: Actor;
  readonly learner: Learner;
  readonly #parts: Required<Stateful>;

  constructor(snapshots: Snapshots, fold: FoldFit, settings: AgentSettings, seed: number) {
    super();
    const { device, market } = snapshots;
    this.device = device;
    this.live = this.own(new Weights(device, settings, seed));
    this.chosen = this.own(new Weights(device, settings, seed));
    copy(fold.weights.scaling.shift, this.chosen.scaling.shift);
    copy(fold.weights.scaling.scale, this.chosen.scaling.scale);
    this.chosen.baseline.copyFrom(fold.weights.baseline);

    this.metrics = this.own(
      new StepMetrics(device, settings.horizons.length, settings.labels.sideHorizons.length > 0),
    );
    this.windows = this.own(new Windows(snapshots, fold, this.chosen.scaling, settings, seed));
    this.forecaster = this.own(new Forecaster(this.live.forecaster, this.windows, this.metrics, settings));
    const pass = this.own(bindForecastState(this.chosen.forecaster, this.windows.bothFeatures));
    this.frozen = { pass, forecasts: forecastPairOf(pass, settings.horizons.length) };
    this.actor = this.own(new Actor(this.live.policy, market, this.windows, settings, seed));
    this.learner = this.own(new Learner(this.live.policy, this.metrics, settings, seed));

    const { chosen, metrics, windows, forecaster, actor, learner } = this;
    // These keys start the names of a checkpoint's tensors, so they cannot change.
    this.#parts = combineState({ chosen, gauges: metrics, windows, forecaster, actor, learner });
  }

  state(): Record<string, Tensor> {
    return this.#parts.state();
  }

  afterRestore(): void {
    this.#parts.afterRestore();
  }
}
