import { existsSync } from 'node:fs';
import { type Device, type DeviceChoice, DeviceError, openDevice } from '@warpline/cuda-core';
import { LEFT_OUT_REASONS, printable, type Survey, survey, syntheticMarket } from '@warpline/order-book';
import { resolveConfig } from '../config/load.ts';
import { type Config, warmupRows } from '../config/schema.ts';
import { loadSnapshots } from '../dataset/load.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { UsageError } from '../errors.ts';
import type { ModelFile } from '../evaluate/evaluation.ts';
import type { FeatureSet } from '../features/feature-set.ts';
import { importFeatures } from '../features/user-features.ts';
import { count, plural } from '../format.ts';
import { featuresOfModels } from '../model/features.ts';
import { requireRoom, requireRoomForModel, type Task } from '../train/memory.ts';
import { flagLayer, type SettingFlags } from './flags.ts';
import { skipOwnFiles, withoutOwnFiles } from './own-files.ts';
import type { Session } from './session.ts';

const MAX_NAMED = 5;

/** Opens the device that a config names, and checks that the model fits on it. */
export function openChosenDevice(config: Config, task: Task): Device {
  let device: Device | undefined;
  try {
    device = openDevice(config.device as DeviceChoice);
    requireRoomForModel(device, config, task);
    return device;
  } catch (error) {
    device?.dispose();
    if (!(error instanceof DeviceError)) throw error;
    throw new UsageError(`${error.message}.\nThe flag is --device, and "warpline doctor" tells more.`);
  }
}

/** A device as results name it, such as "cuda:0 (NVIDIA H100)". */
export function deviceName({ id, name }: Device): string {
  return `${id} (${name})`;
}

/**
 * A model's settings, with the files, device and costs from the command line. With no files, its own data stays.
 * Other files are taken to be laid out like its own, unless the flags map their columns.
 */
export function configForFiles(saved: Config, files: readonly string[], flags: SettingFlags): Config {
  const unselected = files.length > 0 ? { symbols: [], from: undefined, to: undefined } : {};
  const table =
    files.length > 0
      ? { ...saved.table, symbol: undefined, ...(flags.column && { columns: {} }) }
      : saved.table;
  const settings = { ...saved, device: 'auto', data: { ...saved.data, ...unselected }, table };
  return resolveConfig([{ settings, describe: (key) => `The model's ${key}` }, flagLayer(files, flags)]);
}

/** The features that some models were trained with, given the file that `--features` names. */
export async function featuresFor(
  models: readonly ModelFile[],
  file: string | undefined,
  { progress }: Session,
): Promise<FeatureSet> {
  const user = file === undefined ? {} : await importFeatures(file);
  return featuresOfModels(
    models.map(({ info }) => info),
    user,
    (warning) => progress.say(warning),
  );
}

/** Checks the files that a run or a model remembers. The user did not type them, so a bare "not found" would puzzle. */
export function requireSavedFiles({ data }: Config): void {
  const missing = data.files.find((file) => !existsSync(file));
  if (missing === undefined) return;
  throw new UsageError(
    `${missing}, which the run was trained on, is no longer there.\nName its files or folders where they are now.`,
  );
}

function sayFew(
  progress: Session['progress'],
  verb: string,
  items: readonly { name: string; reason: string }[],
): void {
  for (const { name, reason } of items.slice(0, MAX_NAMED))
    progress.say(`${verb} ${printable(name)}: ${reason}`);
  if (items.length > MAX_NAMED)
    progress.say(`${verb} ${items.length - MAX_NAMED} more: "warpline inspect" lists all`);
}

/** Reads the data once, to learn its books and series. */
export async function surveyData(
  config: Config,
  { extraColumns }: FeatureSet,
  { progress, signal }: Session,
): Promise<Survey> {
  const { data, seed } = config;
  const { files, synthetic, syntheticRows, syntheticSeed = seed, symbols, from, to } = data;
  const inputs = synthetic
    ? [syntheticMarket({ kind: synthetic, seed: syntheticSeed, rows: syntheticRows })]
    : await withoutOwnFiles(files);
  const found = await survey(inputs, {
    symbols: symbols.length > 0 ? symbols : undefined,
    from,
    to,
    table: config.table,
    pauseMinutes: data.pauseMinutes,
    minSeriesSnapshots: data.warmup + 1,
    openingSnapshots: warmupRows(config) + 1,
    extraColumns,
    skip: skipOwnFiles,
    signal,
    onProgress: progress.reading,
  });
  const source = synthetic ? `a synthetic market (${synthetic})` : plural(found.files.length, 'file');
  progress.say(
    `Found ${plural(found.snapshots, 'snapshot')} of ${plural(found.books.length, 'book')} in ${source}`,
  );
  if (found.trades.length > 0) {
    const total = (key: 'rows' | 'merged'): number => found.trades.reduce((sum, file) => sum + file[key], 0);
    progress.say(`Merged ${count(total('merged'))} of ${plural(total('rows'), 'trade')} into them`);
  }
  sayFew(progress, 'Skipped', found.skipped);
  sayFew(
    progress,
    'Left out',
    found.leftOut.map(({ name, reason }) => ({ name, reason: LEFT_OUT_REASONS[reason] })),
  );
  return found;
}

/** Loads surveyed data onto a device, which owns it from then on. Data that does not fit is refused first. */
export async function loadData(
  device: Device,
  found: Survey,
  featureSet: FeatureSet,
  config: Config,
  task: Task,
  { progress, signal }: Session,
): Promise<Snapshots> {
  requireRoom(device, found, featureSet, config, task);
  const snapshots = await loadSnapshots(device, found, config, featureSet, {
    signal,
    onProgress: progress.reading,
  });
  progress.say(`Loaded onto ${deviceName(device)}`);
  for (const column of snapshots.roundedColumns) {
    progress.say(
      `Warning: the column ${printable(column)} has values above 16,777,216, and keeps only 7 digits of them. Put its differences in the table, if they matter`,
    );
  }
  return snapshots;
}
