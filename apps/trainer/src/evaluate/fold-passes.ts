import { isDeepStrictEqual } from 'node:util';
import { Resource } from '@warpline/cuda-core';
import type { Snapshots } from '../dataset/snapshots.ts';
import { rowsIn, type Span } from '../dataset/spans.ts';
import { PolicyRunner } from '../model/policy-runner.ts';
import { LongBacktest } from './long-backtest.ts';
import { PolicyScorer, type PolicySettings } from './policy-scorer.ts';
import { RepeatedForecast } from './repeated.ts';
import type { SavedModel } from './saved-model.ts';

/** Enqueues the forecasts of logistic regression, which is fitted once a fold and saved in each of its models. */
export function forecastBaseline(
  snapshots: Snapshots,
  spans: readonly Span[],
  { weights, info }: SavedModel,
): RepeatedForecast {
  const { forecaster } = info.config;
  // Format 1 did not mirror its baseline.
  const settings = { ...forecaster, window: 1, mirror: info.format === 1 ? 0 : forecaster.mirror };
  const forecast = new RepeatedForecast(snapshots, spans, weights.baseline, weights.scaling, settings);
  forecast.enqueue();
  return forecast;
}

/** A forecast and a policy, with networks of their own. */
class Passes extends Resource {
  readonly forecast: RepeatedForecast;
  readonly runner: PolicyRunner;
  readonly scorer: PolicyScorer;
  readonly #networks: Pick<SavedModel['weights'], 'forecaster' | 'policy'>;

  constructor(
    snapshots: Snapshots,
    spans: readonly Span[],
    settings: PolicySettings,
    { weights, info }: SavedModel,
  ) {
    super();
    const [forecaster, policy] = [weights.forecaster, weights.policy].map((network) =>
      this.own(network.clone()),
    );
    const { scaling } = weights;
    this.#networks = { forecaster, policy };
    this.forecast = this.own(
      new RepeatedForecast(snapshots, spans, forecaster, scaling, info.config.forecaster),
    );
    this.runner = this.own(
      new PolicyRunner(snapshots, { forecaster, policy, scaling }, info.config, rowsIn(spans)),
    );
    this.scorer = new PolicyScorer(new LongBacktest(snapshots, spans, info.config.policy.interval), settings);
  }

  use({ weights }: SavedModel): void {
    this.#networks.forecaster.copyFrom(weights.forecaster);
    this.#networks.policy.copyFrom(weights.policy);
  }
}

/** Runs each of a fold's models in turn over the same rows. Its passes are set up once, and take each model's weights. */
export class FoldPasses extends Resource {
  #passes: Passes | undefined;
  /** What the passes were set up for. A fold's models share it, unless different versions trained them. */
  #setUp: unknown;

  constructor(
    private readonly snapshots: Snapshots,
    private readonly spans: readonly Span[],
    private readonly settings: PolicySettings,
  ) {
    super();
  }

  /** Passes that have a model's weights, until the next call. */
  async use(model: SavedModel): Promise<Pick<Passes, 'forecast' | 'runner' | 'scorer'>> {
    const { snapshots, spans } = this;
    const { forecaster, policy } = model.info.config;
    const { shift, scale, clip } = model.weights.scaling;
    const setUp = [forecaster, policy, clip, await Promise.all([shift.read(), scale.read()])];
    if (!this.#passes || !isDeepStrictEqual(setUp, this.#setUp)) {
      this.#passes?.dispose();
      this.#passes = this.own(new Passes(snapshots, spans, this.settings, model));
      this.#setUp = setUp;
    }
    this.#passes.use(model);
    return this.#passes;
  }
}
