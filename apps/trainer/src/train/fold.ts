import { Resource, type Tensor } from '@warpline/cuda-core';
import { fitPositiveWeights, fitScaling } from '../dataset/fitting.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { findSpans, type Rows, type Span, warmupRows } from '../dataset/spans.ts';
import { type Split, splitFold } from '../dataset/splits.ts';
import { UsageError } from '../errors.ts';
import { count } from '../format.ts';
import { Weights } from '../model/weights.ts';
import type { FoldFit } from './agent.ts';
import { fitBaseline } from './baseline.ts';
import { rowsPerExample, usableRows } from './windows.ts';

/** Throws a `UsageError` unless a split has an example to learn from, and a label to validate and to test on. */
export function requireTrainable(snapshots: Snapshots, split: Split): void {
  const { config, survey } = snapshots;
  const horizon = Math.max(...config.horizons);
  const refuse = (part: string, has: number, needs: number, remedy: string): never => {
    throw new UsageError(
      `The data is too short: of its ${count(survey.snapshots)} snapshots, ${part} has ${count(has)} in one ` +
        `series after ${count(warmupRows(config))} of warm-up, and needs ${count(needs)}.\n${remedy}.`,
    );
  };
  const longest = (spans: readonly Rows[]): number =>
    spans.reduce((most, { from, to }) => Math.max(most, to - from), 0);

  const usable = longest(findSpans(snapshots, split.train).map((span) => usableRows(snapshots, span)));
  if (usable < rowsPerExample(config)) {
    refuse('training', usable, rowsPerExample(config), 'Give more data, or lower --horizons or --latency');
  }
  for (const part of ['validation', 'test'] as const) {
    const rows = longest(findSpans(snapshots, split[part]));
    if (rows <= horizon) refuse(part, rows, horizon + 1, 'Give more data, or lower --horizons or --folds');
  }
}

/** What is fitted to a fold's training rows once, for all its trials. */
export class Fold extends Resource implements FoldFit {
  readonly split: Split;
  readonly spans: readonly Span[];
  readonly weights: Weights;
  readonly positiveWeights: Tensor<'f32'>;

  private constructor(
    snapshots: Snapshots,
    readonly index: number,
  ) {
    super();
    const { device, survey, config } = snapshots;
    this.split = splitFold(survey, config, index);
    requireTrainable(snapshots, this.split);
    this.spans = findSpans(snapshots, this.split.train);
    this.weights = this.own(new Weights(device, config, 0));
    this.positiveWeights = this.own(device.tensor('f32', [survey.series.length, 2 * config.horizons.length]));
  }

  /** Fits the scaling, the base rates and the baseline. */
  static async fit(snapshots: Snapshots, index: number): Promise<Fold> {
    const fold = new Fold(snapshots, index);
    const { shift, scale } = await fitScaling(snapshots, fold.spans);
    fold.weights.scaling.shift.write(shift);
    fold.weights.scaling.scale.write(scale);
    fold.positiveWeights.write(await fitPositiveWeights(snapshots, fold.spans));
    await fitBaseline(snapshots, fold.spans, fold.weights);
    return fold;
  }
}
