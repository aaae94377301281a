import { Resource } from '@warpline/cuda-core';
import type { Snapshots } from '../dataset/snapshots.ts';
import { findSpans, rowsIn, type Span } from '../dataset/spans.ts';
import type { TimeRange } from '../dataset/splits.ts';
import { loadWeights, type ModelInfo, readModelInfo } from '../model/file.ts';
import { MirroredPredictor } from '../model/mirror.ts';
import { PolicyRunner } from '../model/policy-runner.ts';
import type { Weights } from '../model/weights.ts';
import type { BookDecisions } from '../stats/pnl.ts';
import { Backtest } from './backtest.ts';
import { predictBooks } from './books.ts';
import { measureImportance } from './importance.ts';
import type { Importance } from './results.ts';

/** A model file, loaded beside a data set. Lists have an entry for each of the survey's books, in its order. */
export class SavedModel extends Resource {
  readonly #weights: Weights;

  private constructor(
    private readonly snapshots: Snapshots,
    readonly info: ModelInfo,
    weights: Weights,
  ) {
    super();
    this.#weights = this.own(weights);
  }

  /** The snapshots must have been made with the model's own settings, apart from the costs. */
  static async load(snapshots: Snapshots, path: string): Promise<SavedModel> {
    const info = await readModelInfo(path);
    return new SavedModel(snapshots, info, await loadWeights(snapshots.device, path, info));
  }

  /** The chance of a rise, laid out as `BookRows.moves`. */
  async forecasts(range: TimeRange): Promise<Float32Array[]> {
    const spans = findSpans(this.snapshots, range);
    using predictor = this.#predictor(spans);
    return await predictBooks(this.snapshots, predictor, spans);
  }

  /** The same from logistic regression, which is fitted once a fold and saved in each of its models. */
  async baselineForecasts(range: TimeRange): Promise<Float32Array[]> {
    const { baseline, scaling } = this.#weights;
    // Format 1 did not mirror its baseline.
    const mirror = this.info.format === 1 ? 0 : this.info.config.forecaster.mirror;
    const spans = findSpans(this.snapshots, range);
    using predictor = new MirroredPredictor(this.snapshots, baseline, scaling, { window: 1, mirror }, spans);
    return await predictBooks(this.snapshots, predictor, spans);
  }

  /** Which features matter to the forecaster on its validation rows. */
  importance(signal: AbortSignal): Promise<Importance | undefined> {
    return measureImportance(
      this.snapshots,
      this.#weights,
      this.info.split.validation,
      this.info.config,
      signal,
    );
  }

  /** What the learned policy does, even in a model that is saved as flat. */
  async backtest(range: TimeRange): Promise<BookDecisions[]> {
    const spans = findSpans(this.snapshots, range);
    using runner = new PolicyRunner(this.snapshots, this.#weights, this.info.config, rowsIn(spans));
    const backtest = await Backtest.open(this.snapshots, spans, this.info.config.policy.interval);
    return await backtest.run(runner);
  }

  #predictor(spans: readonly Span[]): MirroredPredictor {
    const { forecaster, scaling } = this.#weights;
    return new MirroredPredictor(this.snapshots, forecaster, scaling, this.info.config.forecaster, spans);
  }
}
