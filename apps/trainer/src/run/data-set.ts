import type { Device } from '@warpline/cuda-core';
import type { PassOptions, Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import { readHistory } from '../data/history.ts';
import { loadSnapshots } from '../data/load.ts';
import { findSpans } from '../data/spans.ts';
import type { DataSet } from './contract.ts';
import { Fold, requireTrainable } from './fold.ts';
import { SavedModel } from './saved-model.ts';
import { trainTrial } from './trial.ts';

/** Loads the data once, for every fold and trial. */
export async function openDataSet(
  device: Device,
  survey: Survey,
  config: Config,
  reading?: PassOptions,
): Promise<DataSet> {
  const snapshots = await loadSnapshots(device, survey, config, reading);
  let fold: Fold | undefined;
  return {
    rows: (range) => readHistory(snapshots, findSpans(snapshots, range)),
    requireTrainable: (split) => requireTrainable(snapshots, split),
    async train(request) {
      if (fold?.index !== request.fold) {
        const fitted = await Fold.fit(snapshots, request.fold);
        fold?.dispose();
        fold = fitted;
      }
      return trainTrial(snapshots, fold, request);
    },
    loadModel: (path) => SavedModel.load(snapshots, path),
    dispose() {
      fold?.dispose();
      snapshots.dispose();
    },
  };
}
