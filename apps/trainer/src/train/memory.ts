import type { Device } from '@warpline/cuda-core';
import type { Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import { bytesPerSnapshot, FEATURES } from '../dataset/snapshots.ts';
import { CARRY_LENGTH } from '../dataset/upload.ts';
import { UsageError } from '../errors.ts';
import { count } from '../format.ts';
import { headCount, stateWidth } from '../model/networks.ts';

/** Rows are numbered in 32 bits. */
const MAX_SNAPSHOTS = 2 ** 31 - 1;
/** Staging, scoring and the baseline, whose sizes are fixed. */
const FIXED_BYTES = 128 * 2 ** 20;
const SELECT_LESS = 'Select less with --symbol, --from and --to';

const gibibytes = (bytes: number): string => `${(bytes / 2 ** 30).toFixed(2)} GiB`;

/** A little over what a trial allocates: its replay rows, and its activations with their gradients. */
function trainingBytes(config: Config): number {
  const { batch, window, width, hidden } = config.forecaster;
  const replayed = config.replay.capacity * (2 * stateWidth(config) + 8);
  const activations = 3 * batch * window * (FEATURES + 3 * width + 2 * hidden + headCount(config));
  return FIXED_BYTES + Float32Array.BYTES_PER_ELEMENT * (replayed + activations);
}

/** Throws a `UsageError`, before anything is allocated or read, unless the data and a trial fit on the device. */
export function requireRoom(device: Device, survey: Survey, config: Config): void {
  const snapshots = `${count(survey.snapshots)} snapshots`;
  const carried = survey.series.length * CARRY_LENGTH * Float64Array.BYTES_PER_ELEMENT;
  const data = survey.snapshots * bytesPerSnapshot(config) + carried;
  const training = trainingBytes(config);
  const { free } = device.memory();
  if (data + training > free) {
    const remedy =
      data > training ? SELECT_LESS : 'Lower replay.capacity, forecaster.batch or forecaster.window';
    throw new UsageError(
      `Too large for ${device.id}: ${snapshots} and the model need ${gibibytes(data + training)}, ` +
        `and ${gibibytes(free)} is free.\n${remedy}.`,
    );
  }
  if (survey.snapshots > MAX_SNAPSHOTS) {
    throw new UsageError(`${snapshots} are over the limit of ${count(MAX_SNAPSHOTS)}.\n${SELECT_LESS}.`);
  }
}
