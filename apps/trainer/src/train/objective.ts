import type { Tensor } from '@warpline/cuda-core';
import type { LossTerm } from '@warpline/losses';
import { newest, type Pass } from '@warpline/nn';
import { type Horizon, nanosecondsOf, snapshotsOf } from '../config/horizon.ts';
import type { Config } from '../config/schema.ts';
import { groupOf, LABEL_GROUPS } from '../dataset/snapshots.ts';
import { binCount } from '../model/networks.ts';
import type { StepMetrics } from './step-metrics.ts';
import type { Windows } from './windows.ts';

/** The settings that the forecaster's losses depend on. */
export type ObjectiveSettings = Pick<Config, 'horizons' | 'labels' | 'forecaster' | 'loss'>;

/** Horizons in time can lie a million times apart, and such a weight would freeze the longer forecast. */
const MAX_TIME_FACTOR = 10;

/** The weight of smoothness at each horizon: a longer forecast should change more slowly. */
export function smoothnessLambdas({ horizons, loss }: Pick<Config, 'horizons' | 'loss'>): Float32Array {
  const lengthOf = (horizon: Horizon): number => snapshotsOf(horizon) + nanosecondsOf(horizon);
  return Float32Array.from(horizons, (horizon) => {
    const [shortest] = horizons.filter((other) => typeof other === typeof horizon);
    const limit = typeof horizon === 'number' ? Infinity : MAX_TIME_FACTOR * lengthOf(shortest);
    return (loss.smoothness * Math.min(lengthOf(horizon), limit)) / lengthOf(shortest);
  });
}

/** The losses of the last heads, if there are side horizons. */
export function sideTerms(
  weight: number,
  { output, outputGrad }: Pass,
  { side, weights }: Windows,
  metrics: StepMetrics,
): LossTerm[] {
  if (side === undefined) return [];
  const [[, , heads], [, , count]] = [output.shape, side.size.shape];
  const [direction, size] = [0, 1].map((part) => {
    const columnsOf = (tensor: Tensor<'f32'>): Tensor<'f32'> =>
      tensor.columns(heads - (2 - part) * count, heads - (1 - part) * count);
    return {
      heads: columnsOf(output),
      common: { gradient: columnsOf(outputGrad), sampleWeights: weights, weight, loss: metrics.side(part) },
    };
  });
  return [
    { kind: 'binaryCrossEntropy', logits: direction.heads, labels: side.direction, ...direction.common },
    { kind: 'huber', predictions: size.heads, targets: side.size, meanOver: 'all', ...size.common },
  ];
}

/** The forecaster's losses. Each reads some of its heads, and writes their gradient. */
export function lossTerms(
  settings: ObjectiveSettings,
  { output, outputGrad }: Pass,
  windows: Windows,
  lambda: Tensor<'f32'>,
  metrics: StepMetrics,
): LossTerm[] {
  const horizons = settings.horizons.length;
  const [direction, profitable, size] = (['direction', 'profitable', 'size'] as const).map((group) => ({
    heads: groupOf(output, group, horizons),
    labels: groupOf(windows.labels, group, horizons),
    common: {
      gradient: groupOf(outputGrad, group, horizons),
      sampleWeights: windows.weights,
      weight: settings.loss[group],
      loss: metrics.of(group),
    },
  }));

  const returnBins = settings.horizons.map((_, horizon): LossTerm => {
    const first = LABEL_GROUPS.size[1] * horizons + horizon * binCount(settings);
    const binsOf = (heads: Tensor<'f32'>): Tensor<'f32'> =>
      newest(heads).columns(first, first + binCount(settings));
    return {
      kind: 'softmaxCrossEntropy',
      logits: binsOf(output),
      labels: windows.bins.columns(horizon, horizon + 1),
      gradient: binsOf(outputGrad),
      sampleWeights: windows.newestWeights,
      weight: settings.loss.returnBin / horizons,
      meanOver: 'all',
      loss: metrics.returnBin(horizon),
    };
  });

  return [
    {
      kind: 'smoothness',
      logits: direction.heads,
      layout: 'batch-major',
      lambda,
      gradient: direction.common.gradient,
      loss: metrics.of('smoothness'),
    },
    {
      kind: 'binaryCrossEntropy',
      logits: direction.heads,
      labels: direction.labels,
      accumulate: true,
      ...direction.common,
    },
    {
      kind: 'binaryCrossEntropy',
      logits: profitable.heads,
      labels: profitable.labels,
      positiveWeights: windows.positiveWeights.reshape([settings.forecaster.batch, 1, 2 * horizons]),
      meanOver: 'all',
      ...profitable.common,
    },
    {
      kind: 'huber',
      predictions: size.heads,
      targets: size.labels,
      maskNaN: true,
      meanOver: 'all',
      ...size.common,
    },
    ...returnBins,
  ];
}
