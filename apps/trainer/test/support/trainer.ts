import { join } from 'node:path';
import { temporaryFolder } from '@warpline/testing';
import { readBookRows } from '../../src/dataset/book-rows.ts';
import { loadSnapshots } from '../../src/dataset/load.ts';
import { findSpans } from '../../src/dataset/spans.ts';
import { SavedModel } from '../../src/evaluate/saved-model.ts';
import { readModelInfo } from '../../src/model/file.ts';
import { predictionTable } from '../../src/predict/predictions.ts';
import { Fold } from '../../src/train/fold.ts';
import { trainTrial } from '../../src/train/trial.ts';

/** A request to train one trial into a temporary folder. `metrics` collects its rows. */
export function requestFor(overrides = {}) {
  const metrics = [];
  const name = join(temporaryFolder(), 'trial');
  return {
    fold: 0,
    seed: 1,
    modelPath: `${name}.model`,
    checkpointPath: `${name}.checkpoint`,
    signal: new AbortController().signal,
    metrics,
    onMetrics: async (rows) => void metrics.push(...rows),
    ...overrides,
  };
}

/** Loads a survey, to train and score on it without the command line. */
export async function openDataSet(device, survey, config) {
  const snapshots = await loadSnapshots(device, survey, config);
  return {
    snapshots,
    rows: (range) => readBookRows(snapshots, findSpans(snapshots, range), config.fee),
    loadModel: (path) => SavedModel.load(snapshots, path),
    /** The probabilities and positions of all rows, from one model. */
    async predict(path) {
      const models = [{ path, info: await readModelInfo(path) }];
      const { batches } = await predictionTable(snapshots, models, [], () => {});
      const all = { probabilities: [], positions: [] };
      for await (const { values } of batches) {
        all.probabilities.push(...values[2]);
        all.positions.push(...values[3]);
      }
      return all;
    },
    async train(request) {
      using fold = await Fold.fit(snapshots, request.fold, config);
      return await trainTrial(snapshots, fold, { ...request, config });
    },
  };
}
