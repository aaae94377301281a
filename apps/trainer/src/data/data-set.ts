import type { Device } from '@warpline/cuda-core';
import type { Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import type { DataSet } from '../run/contract.ts';
import { Fold, requireTrainable } from '../run/fold.ts';
import { SavedModel } from '../run/saved-model.ts';
import { trainTrial } from '../run/trial.ts';
import { readHistory } from './history.ts';
import { requireRoom } from './sizing.ts';
import { Snapshots } from './snapshots.ts';
import { findSpans } from './spans.ts';
import { upload } from './upload.ts';

type Reading = Parameters<Survey['chunks']>[0];

/** Reads a survey's data onto a device. Data too large for it is a `UsageError`. */
export async function loadSnapshots(
  device: Device,
  survey: Survey,
  config: Config,
  reading?: Reading,
): Promise<Snapshots> {
  requireRoom(device, survey, config);
  const snapshots = new Snapshots(device, survey, config);
  try {
    await upload(snapshots, survey.chunks(reading));
    return snapshots;
  } catch (error) {
    snapshots.dispose();
    throw error;
  }
}

/** Loads the data once, for every fold and trial. */
export async function openDataSet(
  device: Device,
  survey: Survey,
  config: Config,
  reading?: Reading,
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
