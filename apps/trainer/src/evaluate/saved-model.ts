import { Resource } from '@warpline/cuda-core';
import type { Snapshots } from '../dataset/snapshots.ts';
import { findSpans, rowsIn } from '../dataset/spans.ts';
import type { TimeRange } from '../dataset/splits.ts';
import { loadWeights, type ModelInfo, readModelInfo } from '../model/file.ts';
import { PolicyRunner } from '../model/policy-runner.ts';
import type { Weights } from '../model/weights.ts';
import type { BookDecisions } from '../stats/pnl.ts';
import { measureImportance } from './importance.ts';
import { LongBacktest } from './long-backtest.ts';
import type { Importance } from './results.ts';

/** A model file, loaded beside a data set. Lists have an entry for each of the survey's books, in its order. */
export class SavedModel extends Resource {
  readonly weights: Weights;

  private constructor(
    private readonly snapshots: Snapshots,
    readonly info: ModelInfo,
    weights: Weights,
  ) {
    super();
    this.weights = this.own(weights);
  }

  /** The snapshots must have been made with the model's own settings, apart from the costs. */
  static async load(snapshots: Snapshots, path: string): Promise<SavedModel> {
    const info = await readModelInfo(path);
    return new SavedModel(snapshots, info, await loadWeights(snapshots.device, path, info));
  }

  /** Which features matter to the forecaster on its validation rows. */
  importance(signal: AbortSignal): Promise<Importance | undefined> {
    return measureImportance(
      this.snapshots,
      this.weights,
      this.info.split.validation,
      this.info.config,
      signal,
    );
  }

  /** What the learned policy does, even in a model that is saved as flat. It comes in windows, one book after another. */
  async *backtest(range: TimeRange): AsyncGenerator<BookDecisions[]> {
    const spans = findSpans(this.snapshots, range);
    using runner = new PolicyRunner(this.snapshots, this.weights, this.info.config, rowsIn(spans));
    yield* new LongBacktest(this.snapshots, spans, this.info.config.policy.interval, 'by book').run(runner);
  }
}
