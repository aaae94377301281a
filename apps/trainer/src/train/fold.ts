import { Resource, type Tensor } from '@warpline/cuda-core';
import { longestOf } from '../config/horizon.ts';
import type { Config } from '../config/schema.ts';
import { fitPositiveWeights, fitScaling } from '../dataset/fitting.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { findSpans, type Rows, type Span } from '../dataset/spans.ts';
import { type Split, splitData } from '../dataset/splits.ts';
import { UsageError } from '../errors.ts';
import type { FeatureName } from '../features/selection.ts';
import { count } from '../format.ts';
import type { ModelSettings } from '../model/networks.ts';
import { Weights } from '../model/weights.ts';
import type { FoldFit } from './agent.ts';
import { fitBaseline } from './baseline.ts';
import { trainsOnMirror } from './variants.ts';
import { rowsPerExample, usableRows, type WindowSettings } from './windows.ts';

type FoldSettings = ModelSettings & Pick<Config, 'split' | 'folds' | 'baseline'>;

/** Throws a `UsageError` unless a split has an example to learn from, and a label to validate and to test on. */
export function requireTrainable(snapshots: Snapshots, split: Split, settings: WindowSettings): void {
  const { survey, warmupRows } = snapshots;
  const horizon = longestOf(settings.horizons).snapshots;
  const refuse = (part: string, has: number, needs: number, remedy: string): never => {
    throw new UsageError(
      `The data is too short. Of its ${count(survey.snapshots)} snapshots, ${part} has ${count(has)} in its longest ` +
        `series, after ${count(warmupRows)} of warm-up, and needs ${count(needs)}.\n${remedy}.`,
    );
  };
  const longest = (spans: readonly Rows[]): number =>
    spans.reduce((max, { from, to }) => Math.max(max, to - from), 0);

  for (const part of ['train', 'validation', 'test'] as const) {
    const spans = findSpans(snapshots, split[part]);
    if (longest(spans) <= horizon || spans.some(({ from, labelsEnd }) => labelsEnd > from)) continue;
    throw new UsageError(
      `The data is too short. In ${part === 'train' ? 'training' : part}, no series lasts for the horizon ${settings.horizons.at(-1)}.\nGive longer series, or lower --horizons or --folds.`,
    );
  }
  const usable = longest(
    findSpans(snapshots, split.train).map((span) => usableRows(snapshots, span, settings)),
  );
  if (usable < rowsPerExample(settings)) {
    refuse('training', usable, rowsPerExample(settings), 'Give more data, or lower --horizons or --latency');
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
  readonly validationSpans: readonly Span[];
  readonly weights: Weights;
  readonly positiveWeights: Tensor<'f32'>;

  private constructor(
    snapshots: Snapshots,
    readonly index: number,
    settings: FoldSettings,
  ) {
    super();
    const { device, survey } = snapshots;
    this.split = splitData(snapshots, settings, index);
    requireTrainable(snapshots, this.split, settings);
    this.spans = findSpans(snapshots, this.split.train);
    this.validationSpans = findSpans(snapshots, this.split.validation);
    this.weights = this.own(new Weights(device, settings, 0));
    this.positiveWeights = this.own(
      device.tensor('f32', [survey.series.length, 2 * settings.horizons.length]),
    );
  }

  /** The features that never vary in the training rows. */
  constantFeatures({ featureSet }: Snapshots): FeatureName[] {
    const scale = this.weights.scaling.scale.readSync();
    return featureSet.names.filter((_, at) => scale[at] === 0);
  }

  /** Fits the scaling, the base rates and the baseline. */
  static async fit(snapshots: Snapshots, index: number, settings: FoldSettings): Promise<Fold> {
    const fold = new Fold(snapshots, index, settings);
    const { shift, scale } = await fitScaling(snapshots, fold.spans);
    fold.weights.scaling.shift.write(shift);
    fold.weights.scaling.scale.write(scale);
    fold.positiveWeights.write(
      await fitPositiveWeights(
        snapshots,
        fold.spans,
        settings.labels.maxPositiveWeight,
        trainsOnMirror(snapshots, settings),
      ),
    );
    await fitBaseline(snapshots, fold.spans, fold.weights, settings);
    return fold;
  }
}
