import { loadState, Resource } from '@warpline/cuda-core';
import type { Series } from '@warpline/order-book';
import type { Snapshots } from '../dataset/snapshots.ts';
import { findSpans, rowsIn, type Span } from '../dataset/spans.ts';
import type { TimeRange } from '../dataset/splits.ts';
import { type ModelInfo, readingModel, readModelInfo } from '../model/file.ts';
import { MirroredPredictor } from '../model/mirror.ts';
import { PolicyRunner } from '../model/policy-runner.ts';
import { Weights } from '../model/weights.ts';
import type { BookDecisions } from '../stats/pnl.ts';
import { Backtest, decisionRows } from './backtest.ts';
import { predictBooks } from './books.ts';
import { measureImportance } from './importance.ts';
import type { Importance } from './results.ts';

/** Snapshots that `predict` gives at a time. */
const PREDICTED_ROWS = 61_440;

/** Consecutive snapshots of one series. */
export interface Predictions {
  /** The survey's id. */
  readonly book: number;
  readonly times: BigInt64Array;
  /** The chance of a rise, with a column for each horizon; NaN during warm-up. */
  readonly probabilities: Float32Array;
  /** The policy's latest decision, from this row and earlier ones alone. */
  readonly positions: Int8Array;
}

/** A model file, loaded beside a data set. Lists have an entry for each of the survey's books, in its order. */
export class SavedModel extends Resource {
  readonly #weights: Weights;

  private constructor(
    private readonly snapshots: Snapshots,
    readonly info: ModelInfo,
  ) {
    super();
    this.#weights = this.own(new Weights(snapshots.device, info.config, info.seed));
  }

  /** The snapshots must have been made with the model's own settings, apart from the costs. */
  static async load(snapshots: Snapshots, path: string): Promise<SavedModel> {
    const model = new SavedModel(snapshots, await readModelInfo(path));
    try {
      await readingModel(() => loadState(path, model.#weights));
      return model;
    } catch (error) {
      model.dispose();
      throw error;
    }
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

  /** Every snapshot of the data set, series by series. */
  async *predict(): AsyncIterable<Predictions> {
    using predictor = this.#predictor();
    using runner = new PolicyRunner(this.snapshots, this.#weights, this.info.config);
    for (const series of this.snapshots.survey.series) yield* this.#predictSeries(series, predictor, runner);
  }

  #predictor(spans?: readonly Span[]): MirroredPredictor {
    const { forecaster, scaling } = this.#weights;
    return new MirroredPredictor(this.snapshots, forecaster, scaling, this.info.config.forecaster, spans);
  }

  // Whether an order fills is not known when it is sent, so these positions assume that each does.
  async *#predictSeries(
    series: Series,
    predictor: MirroredPredictor,
    runner: PolicyRunner,
  ): AsyncIterable<Predictions> {
    const { columns, warmupRows } = this.snapshots;
    const horizons = this.snapshots.horizons.length;
    const { interval } = this.info.config.policy;
    const end = series.start + series.snapshots;
    const warm = series.start + warmupRows;
    let nextDecision = warm;
    let held = 0;
    for (let first = series.start; first < end; first += PREDICTED_ROWS) {
      const to = Math.min(first + PREDICTED_ROWS, end);
      const from = Math.min(Math.max(first, warm), to);
      const probabilities = new Float32Array((to - first) * horizons).fill(Number.NaN);
      const [scores] = await predictor.predict([{ from, to }]);
      probabilities.set(scores, (from - first) * horizons);

      const positions = new Int8Array(to - first).fill(held);
      const rows = decisionRows(nextDecision, this.info.flat ? 0 : to, interval);
      const choose = await runner.decide(rows);
      for (const [index, row] of rows.entries()) {
        held = choose(index, held);
        positions.fill(held, row - first, row - first + interval);
      }
      nextDecision += rows.length * interval;
      yield {
        book: series.book,
        times: await columns.times.rows(first, to).read(),
        probabilities,
        positions,
      };
    }
  }
}
