import { fill } from '@warpline/cuda-core';
import { binaryCrossEntropy } from '@warpline/losses';
import { AdamW } from '@warpline/nn';
import { DataSet, WindowSampler } from '@warpline/sampler';
import type { Config } from '../config/schema.ts';
import { groupOf, type Snapshots } from '../dataset/snapshots.ts';
import type { Span } from '../dataset/spans.ts';
import type { Weights } from '../model/weights.ts';
import { usableRows, type WindowSettings } from './windows.ts';

/** Fits logistic regression to the direction of the training rows, on the forecaster's own scaled features. */
export async function fitBaseline(
  snapshots: Snapshots,
  training: readonly Span[],
  { baseline, scaling }: Weights,
  settings: WindowSettings & Pick<Config, 'baseline'>,
): Promise<void> {
  const { device, survey, columns } = snapshots;
  const { batch: size, steps, learningRate } = settings.baseline;
  using data = new DataSet(device, {
    lengths: survey.series.map((series) => series.snapshots),
    fields: {
      features: columns.features,
      labels: groupOf(columns.labels, 'direction', settings.horizons.length),
    },
  });
  using sampler = new WindowSampler(data, {
    length: 1,
    nextOffset: 0,
    lookahead: Math.max(...settings.horizons),
    ranges: training.map((span) => usableRows(snapshots, span, settings)),
    scaling: { features: scaling },
    seed: 0,
  });
  using batch = sampler.createBatch(size, { newest: ['features', 'labels'] });
  using pass = baseline.bind(batch.newest.features);
  using optimizer = new AdamW(baseline, {
    learningRate: { from: learningRate, to: 0, steps, curve: 'cosine' },
    weightDecay: 0,
  });
  using step = device.capture(() => {
    sampler.sample(batch);
    pass.forward();
    binaryCrossEntropy({ logits: pass.output, labels: batch.newest.labels, gradient: pass.outputGrad });
    pass.backward();
    optimizer.step();
  });
  fill(baseline.weights, 0);
  step.launch(steps);
  await device.synchronize();
}
