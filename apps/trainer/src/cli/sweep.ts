import { isDeepStrictEqual } from 'node:util';
import {
  chooseRanking,
  expandGrid,
  formatSweep,
  type Grid,
  type Ranking,
  type Setting,
  sharedSettings,
  splitGrid,
  variedKeys,
} from '../config/grid.ts';
import { type Layer, readConfigFile } from '../config/load.ts';
import { flatten } from '../config/table.ts';
import { splitData } from '../dataset/splits.ts';
import { UsageError } from '../errors.ts';
import { importFeatures, rewrittenNote, type UserFeatures } from '../features/user-features.ts';
import { count, list, plural } from '../format.ts';
import { publishSweep } from '../report/publish.ts';
import { describeSweep } from '../report/terminal/sweep.ts';
import { print } from '../report/terminal/text.ts';
import type { SweepManifest } from '../store/formats.ts';
import { SweepFolder, type SweepPlan } from '../store/sweep-folder.ts';
import { requireTrainable } from '../train/fold.ts';
import { requireRoomForModel } from '../train/memory.ts';
import { requireSavedFiles } from './inputs.ts';
import { chooseOut, commandLayers, namesNoData, type RunFlags } from './run-flags.ts';
import type { Session } from './session.ts';
import { groupByData, SweepData } from './sweep-data.ts';
import { claimSetting, trainSettings } from './sweep-settings.ts';
import { finishFolds } from './train-fold.ts';

interface SweepFlags extends RunFlags {
  readonly grid?: Grid;
  readonly rankBy?: Ranking;
}

/** Flags lie over the config file or, on a resume without one, over the sweep's own settings. The grid lies over both. */
async function gatherSettings(
  files: readonly string[],
  flags: SweepFlags,
  saved: SweepManifest | undefined,
  user?: UserFeatures,
): Promise<{ grid: Grid; settings: Setting[]; rankBy: Ranking }> {
  const [base, baseGrid, baseRanking]: [Layer, Grid, Ranking?] =
    flags.config === undefined
      ? [{ settings: saved?.shared ?? {}, describe: (key) => `sweep.json: ${key}` }, saved?.grid ?? {}]
      : splitGrid(await readConfigFile(flags.config));
  const grid = { ...baseGrid, ...flags.grid };
  const layers = commandLayers(files, flags, user);
  const settings = expandGrid([base, ...layers], grid);
  for (const key of variedKeys(grid)) {
    const fixing = layers.find((layer) => flatten(layer.settings).has(key));
    if (fixing)
      throw new UsageError(
        `${fixing.describe(key)} fixes a setting that the grid varies. Leave out one of the two.`,
      );
  }
  const chosen = flags.rankBy ?? baseRanking;
  return { grid, settings, rankBy: saved ? (chosen ?? saved.rankBy) : chooseRanking(grid, chosen) };
}

/** Trains the settings that are not finished, and then takes the best one through all folds and their test rows. */
async function finishSweep(
  folder: SweepFolder,
  plan: SweepPlan,
  settings: readonly Setting[],
  data: SweepData,
  session: Session,
): Promise<void> {
  const { progress, signal } = session;
  const missing: Setting[] = [];
  for (const setting of settings) if (!(await folder.record(setting.number))) missing.push(setting);
  const finished = settings.length - missing.length;
  progress.say(
    `Trying ${plural(settings.length, 'setting')}${finished > 0 ? `, with ${count(finished)} already finished` : ''}`,
  );
  for (const group of groupByData(missing))
    await trainSettings(folder, group, await data.snapshotsFor(group[0].config), session);

  const best = settings[(await folder.ranking(plan)).best - 1];
  const { config } = best;
  progress.say(`Setting ${best.number} is the best, and goes on to the test rows`);
  const snapshots = await data.snapshotsFor(config);
  const run = { ...session, folder: await claimSetting(folder, best, snapshots, signal), config, snapshots };
  await finishFolds(run, [...Array(config.folds).keys()]);
}

/** `warpline sweep`. Nothing is written until the flags, the folder, the data and every setting are known to be good. */
export async function sweep(files: readonly string[], flags: SweepFlags, session: Session): Promise<void> {
  const { progress, signal } = session;
  const folder = new SweepFolder(chooseOut(flags));
  const resume = flags.resume ?? false;
  const saved = resume ? await folder.manifest() : undefined;
  if (resume && !saved && namesNoData(files, flags))
    throw new UsageError(
      `${folder.path} holds no sweep to resume. Check --out, or name the data to start one.`,
    );
  const user = flags.features === undefined ? undefined : await importFeatures(flags.features);
  const { grid, settings, rankBy } = await gatherSettings(files, flags, saved, user);
  const shared = sharedSettings(settings);
  if (flags.printConfig) return print(formatSweep({ shared, grid, rankBy }).trimEnd());
  const [{ config: first }] = settings;
  if (saved && isDeepStrictEqual(first.data.files, flatten(saved.shared).get('data.files')))
    requireSavedFiles(first);

  using data = new SweepData(settings, user, session);
  const extraColumns = new Set(data.featureSets.flatMap((set) => set.extraColumns));
  if (extraColumns.size > 0)
    progress.say(
      `The book is not mirrored in settings whose features read extra columns: ${list([...extraColumns])}`,
    );
  const device = await data.device();
  const plan = {
    backend: device.kind,
    shared,
    grid,
    rankBy,
    userFeatures: Object.assign({}, ...data.featureSets.map(({ samples }) => samples)),
  };
  await folder.check(plan, resume);
  const note = saved && rewrittenNote(saved.userFeatures, plan.userFeatures);
  if (note) progress.say(note);
  const snapshots = await data.snapshotsFor(first);
  for (const { config } of settings) requireRoomForModel(device, config, 'train');
  for (let fold = 0; fold < first.folds; fold++) {
    const split = splitData(snapshots, first, fold);
    // Later folds have more rows to train on, so only the first can be too short for some of the settings.
    for (const { config } of fold === 0 ? settings : settings.slice(0, 1))
      requireTrainable(snapshots, split, config);
  }

  const lock = await folder.claim(plan, first, snapshots.survey, resume, signal);
  try {
    await finishSweep(folder, plan, settings, data, session);
    const summary = await publishSweep(folder, plan, signal);
    print(...describeSweep(summary, folder), `Report: ${folder.file('report.html')}`);
  } catch (error) {
    if (error === signal.reason)
      progress.say(`The sweep is saved in ${folder.path}. Add --resume to go on with it.`);
    throw error;
  } finally {
    await lock.release();
  }
}
