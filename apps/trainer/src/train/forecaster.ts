import { combineState, Resource, type Stateful, type Tensor } from '@warpline/cuda-core';
import { computeLosses, type LossTerm } from '@warpline/losses';
import { AdamW, countNonFinite, type Network, newest, type Pass } from '@warpline/nn';
import { bindForecastState, type ForecastPair, forecastStateOf } from '../model/forecast-state.ts';
import { HIDDEN } from '../model/networks.ts';
import { lossTerms, type ObjectiveSettings, sideTerms, smoothnessLambdas } from './objective.ts';
import type { StepMetrics } from './step-metrics.ts';
import type { Windows } from './windows.ts';

/** A forecaster that learns from a batch of windows. */
export class Forecaster extends Resource implements Stateful {
  /** The passes over the windows, and over those one decision later. */
  readonly current: Pass;
  readonly next: Pass;
  readonly forecasts: ForecastPair;
  /** A moving average of the live weights. It is what is scored and kept. */
  readonly averaged: Network;
  readonly #live: Network;
  readonly #optimizer: AdamW;
  readonly #terms: LossTerm[];
  readonly #sideTerms: LossTerm[];
  readonly #side: Windows['side'];
  readonly #nonFinite: Tensor<'f32'>;
  readonly #boosts: boolean;

  constructor(live: Network, windows: Windows, metrics: StepMetrics, settings: ObjectiveSettings) {
    super();
    const { learningRate, weightDecay, clipNorm, averaging } = settings.forecaster;
    this.#live = live;
    this.averaged = this.own(live.clone());
    this.current = this.own(live.bind(windows.features, { keep: [HIDDEN] }));
    this.next = this.own(bindForecastState(live, windows.nextFeatures));
    const [current, next] = [this.current, this.next].map((pass) =>
      forecastStateOf(pass, settings.horizons.length),
    );
    this.forecasts = { current, next };
    const target = { network: this.averaged, rate: averaging, average: true };
    this.#optimizer = this.own(new AdamW(live, { learningRate, weightDecay, clipNorm, target }));
    const lambda = this.own(windows.features.device.from(smoothnessLambdas(settings)));
    this.#terms = lossTerms(settings, this.current, windows, lambda, metrics);
    this.#sideTerms = sideTerms(settings.loss.side, this.current, windows, metrics);
    this.#side = windows.side;
    this.#nonFinite = metrics.of('nonFiniteForecasts');
    this.#boosts = settings.forecaster.boostStrength > 0;
  }

  /** Runs both passes, and takes the losses of the current one. */
  forward(): void {
    const current = (): void => {
      const [side, { device }] = [this.#side, this.#live];
      if (side === undefined) {
        this.current.forward();
        computeLosses(this.#terms);
        return;
      }
      // The step waits for this path, so the side task's two launches run beside it.
      device.fork(() => this.current.forward(), side.compute);
      device.fork(
        () => computeLosses(this.#terms),
        () => computeLosses(this.#sideTerms),
      );
    };
    const next = (): void => this.next.forward();
    if (this.#boosts) {
      // The current pass moves the duty cycles, which the next one reads.
      next();
      current();
    } else {
      this.#live.device.fork(current, next);
    }
  }

  /** Takes the gradient of the losses. */
  backward(): void {
    this.current.backward();
  }

  /** Counts the newest rows' outputs that are not finite. Any other shows in the losses. */
  checkOutputs(): void {
    countNonFinite(newest(this.current.output), { count: this.#nonFinite });
  }

  /** Clips the gradient, moves the live weights, and moves the averaged ones toward them. */
  update(): void {
    this.#optimizer.step();
  }

  state(): Record<string, Tensor> {
    return combineState({ live: this.#live, averaged: this.averaged, optimizer: this.#optimizer }).state();
  }
}
