import { fill } from '@warpline/cuda-core';
import { binaryCrossEntropy } from '@warpline/losses';
import { AdamW } from '@warpline/nn';
import { DataSet, WindowSampler } from '@warpline/sampler';
import { longestOf } from '../config/horizon.ts';
import type { Config } from '../config/schema.ts';
import { ScaledFeatures } from '../dataset/scaled-features.ts';
import { groupOf, type Snapshots } from '../dataset/snapshots.ts';
import type { Span } from '../dataset/spans.ts';
import type { Weights } from '../model/weights.ts';
import { featureVariants, MirroredLabels, trainsOnMirror } from './variants.ts';
import { usableRows, type WindowSettings } from './windows.ts';

/** Fits logistic regression to the direction of the training rows, with the forecaster's own features, dropout and mirroring. */
export async function fitBaseline(
  snapshots: Snapshots,
  training: readonly Span[],
  { baseline, scaling }: Weights,
  settings: WindowSettings & Pick<Config, 'baseline'>,
): Promise<void> {
  const { device, survey, columns } = snapshots;
  const { batch: size, steps, learningRate } = settings.baseline;
  const mirrors = trainsOnMirror(snapshots, settings);
  const [horizons, lookahead] = [settings.horizons.length, longestOf(settings.horizons).snapshots];
  using scaled = new ScaledFeatures(
    snapshots,
    scaling,
    featureVariants(snapshots, mirrors, { ...settings.forecaster, batch: size }, 0),
  );
  using mirroredLabels = new MirroredLabels(snapshots, horizons);
  using data: DataSet = new DataSet(device, {
    lengths: survey.series.map((series) => series.snapshots),
    fields: { ...scaled.fields, labels: groupOf(columns.labels, 'direction', horizons) },
  });
  using sampler = new WindowSampler(data, {
    length: 1,
    nextOffset: 0,
    lookahead,
    ranges: training.map((span) =>
      usableRows(snapshots, { ...span, to: Math.min(span.to, span.labelsEnd + lookahead) }, settings),
    ),
    scaling: { ...scaled.scalings, labels: mirrors ? mirroredLabels.scaling : undefined },
    seed: 0,
  });
  using features = device.tensor('f32', [size, snapshots.featureSet.names.length]);
  using labels = device.tensor('f32', [size, horizons]);
  using pass = baseline.bind(features);
  using optimizer = new AdamW(baseline, {
    learningRate: { from: learningRate, to: 0, steps, curve: 'cosine' },
    weightDecay: 0,
  });
  using step = device.capture(() => {
    sampler.sample({ newest: { ...scaled.into(features), labels } });
    pass.forward();
    binaryCrossEntropy({ logits: pass.output, labels, gradient: pass.outputGrad });
    pass.backward();
    optimizer.step();
  });
  fill(baseline.weights, 0);
  step.launch(steps);
  await device.synchronize();
}
