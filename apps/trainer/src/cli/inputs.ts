import { existsSync } from 'node:fs';
import type { Device } from '@warpline/cuda-core';
import { resolveConfig } from '../config/load.ts';
import type { Config } from '../config/schema.ts';
import { UsageError } from '../errors.ts';
import type { ModelFile } from '../evaluate/evaluation.ts';
import type { FeatureSet } from '../features/feature-set.ts';
import { importFeatures } from '../features/user-features.ts';
import { featuresOfModels } from '../model/features.ts';
import { flagLayer, type SettingFlags } from './flags.ts';
import type { Session } from './session.ts';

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
