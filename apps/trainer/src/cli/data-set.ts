import type { Device } from '@warpline/cuda-core';
import type { PassOptions, Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import { type BookRows, readHistory } from '../dataset/book-rows.ts';
import { loadSnapshots } from '../dataset/load.ts';
import { findSpans } from '../dataset/spans.ts';
import type { Split, TimeRange } from '../dataset/splits.ts';
import { SavedModel } from '../evaluate/saved-model.ts';
import { Fold, requireTrainable } from '../train/fold.ts';
import { type TrialOutcome, type TrialRequest, trainTrial } from '../train/trial.ts';

/** Features and labels on a device, uploaded once for all folds and trials. */
export interface DataSet {
  rows(range: TimeRange): Promise<BookRows[]>;
  /** Throws a `UsageError` if the split has too few rows to train on. */
  requireTrainable(split: Split): void;
  train(request: TrialRequest): Promise<TrialOutcome>;
  loadModel(path: string): Promise<SavedModel>;
  dispose(): void;
}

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
