import { isDeepStrictEqual } from 'node:util';
import { formatConfig, type Layer, readConfigFile, resolveConfig } from '../config/load.ts';
import { FORMAT_1_SETTINGS } from '../config/released.ts';
import type { Config } from '../config/schema.ts';
import { splitData } from '../dataset/splits.ts';
import { UsageError } from '../errors.ts';
import { FeatureSet } from '../features/feature-set.ts';
import { importFeatures, rewrittenNote, type UserFeatures } from '../features/user-features.ts';
import { list } from '../format.ts';
import { publish } from '../report/publish.ts';
import { describeSummary } from '../report/terminal/results.ts';
import { print } from '../report/terminal/text.ts';
import { RunFolder } from '../store/folder.ts';
import { refuseLosingSetting } from '../store/sweep-folder.ts';
import { requireTrainable } from '../train/fold.ts';
import { DataInput } from './data-input.ts';
import { requireSavedFiles } from './inputs.ts';
import { chooseOut, commandLayers, namesNoData, type RunFlags } from './run-flags.ts';
import type { Session } from './session.ts';
import { finishFolds } from './train-fold.ts';

/** Flags lie over the config file or, on a resume without one, over the run's own settings. */
async function gatherConfig(
  files: readonly string[],
  flags: RunFlags,
  folder: RunFolder,
  user?: UserFeatures,
): Promise<Config> {
  const base: Layer[] = [];
  const saved = flags.resume ? await folder.manifest() : undefined;
  // The command that started a run in format 1 must still resume it, although some defaults have changed since.
  const joined = flags.fold === undefined ? saved : await folder.manifest();
  if ((joined?.startedInFormat ?? joined?.format) === 1)
    base.push({ settings: FORMAT_1_SETTINGS, describe: String });
  if (flags.config !== undefined) base.push(await readConfigFile(flags.config));
  else if (saved) {
    base.push({ settings: saved.config, describe: (key) => `${folder.file('run.json')}: ${key}` });
  }
  const config = resolveConfig([...base, ...commandLayers(files, flags, user)]);
  if (isDeepStrictEqual(config.data.files, saved?.config.data.files) && !flags.printConfig)
    requireSavedFiles(config);
  return config;
}

function chooseFolds({ folds }: Config, fold: number | undefined): number[] {
  if (fold === undefined) return Array.from({ length: folds }, (_, each) => each);
  if (fold < folds) return [fold];
  throw new UsageError(
    `--fold ${fold} is not among folds 0 to ${folds - 1}. Count from 0, or raise --folds.`,
  );
}

/** `warpline train`. Nothing is written until the flags, the folder and the data are all known to be good. */
export async function train(files: readonly string[], flags: RunFlags, session: Session): Promise<void> {
  const { progress, signal } = session;
  const folder = new RunFolder(chooseOut(flags));
  const user = flags.features === undefined ? undefined : await importFeatures(flags.features);
  const config = await gatherConfig(files, flags, folder, user);
  if (flags.printConfig) return print(formatConfig(config).trimEnd());
  await refuseLosingSetting(folder.path);
  const folds = chooseFolds(config, flags.fold);
  const featureSet = FeatureSet.of(config.features, user);
  const options = { resume: flags.resume ?? false, fold: flags.fold, userFeatures: featureSet.samples };
  if (!featureSet.canMirror)
    progress.say(
      `The book is not mirrored, because features read extra columns: ${list(featureSet.extraColumns)}`,
    );

  using input = new DataInput(config, featureSet, 'train', session);
  const device = await input.device();
  const saved = await folder.check(config, device.kind, options);
  if (!saved && flags.resume && namesNoData(files, flags)) {
    throw new UsageError(
      `${folder.path} holds no run to resume. Check --out, or name the data to start one.`,
    );
  }
  const note = saved && rewrittenNote(saved.userFeatures, featureSet.samples);
  if (note) progress.say(note);
  const snapshots = await input.load();
  for (const fold of folds) requireTrainable(snapshots, splitData(snapshots, config, fold), config);
  await folder.claim(device.kind, config, snapshots.survey, options, signal);

  // Results in an earlier format are scored again, even those of other folds, so that the verdict never mixes rules.
  const due = new Set([...(await folder.outdatedFolds()), ...folds]);
  try {
    await finishFolds({ ...session, folder, config, snapshots }, [...due]);
  } catch (error) {
    if (error === signal.reason)
      progress.say(`The run is saved in ${folder.path}. Add --resume to go on with it.`);
    throw error;
  }
  const summary = await publish(folder, signal);
  print(...describeSummary(summary), `Report: ${folder.file('report.html')}`);
}
