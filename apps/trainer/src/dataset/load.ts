import type { Device } from '@warpline/cuda-core';
import type { PassOptions, Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import { requireRoom } from '../train/memory.ts';
import { Snapshots } from './snapshots.ts';
import { upload } from './upload.ts';

/** Reads a survey's data onto a device. Data too large for it is a `UsageError`. */
export async function loadSnapshots(
  device: Device,
  survey: Survey,
  config: Config,
  reading?: PassOptions,
): Promise<Snapshots> {
  requireRoom(device, survey, config);
  const snapshots = new Snapshots(device, survey, config);
  try {
    await upload(snapshots, survey.chunks({ ...reading, reuse: true }));
    return snapshots;
  } catch (error) {
    snapshots.dispose();
    throw error;
  }
}
