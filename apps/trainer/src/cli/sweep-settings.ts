// Trains a sweep's settings on the first fold, whose validation rows come before every test row. Nothing here scores a test row.
import type { Setting } from '../config/grid.ts';
import { fitKey } from '../config/sharing.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { RunError } from '../errors.ts';
import { readModelInfo } from '../model/file.ts';
import { describeSetting } from '../report/terminal/sweep.ts';
import type { RunFolder } from '../store/folder.ts';
import type { TrialRecord, ValidationScore } from '../store/formats.ts';
import type { Lock } from '../store/lock.ts';
import { readMetrics } from '../store/metrics-log.ts';
import type { SweepFolder } from '../store/sweep-folder.ts';
import { validationOf } from '../store/validation.ts';
import { Fold } from '../train/fold.ts';
import { maxTrialsAtOnce } from '../train/pool.ts';
import type { Session } from './session.ts';
import { seedsOf } from './train-fold.ts';
import { type Seed, trainSeeds } from './train-seeds.ts';

/** A setting's trial, with the results of that setting's trials so far. */
interface SettingSeed extends Seed {
  readonly setting: Setting;
  readonly scores: (ValidationScore | null)[];
}

/** Makes a setting's folder its run's. */
export async function claimSetting(
  sweep: SweepFolder,
  { number, config }: Setting,
  { device, survey, featureSet }: Snapshots,
  signal: AbortSignal,
): Promise<RunFolder> {
  const folder = sweep.run(number);
  await folder.claim(device.kind, config, survey, { resume: true, userFeatures: featureSet.samples }, signal);
  return folder;
}

async function scoreOf({ run, seed }: Seed, { metricsSha256 }: TrialRecord): Promise<ValidationScore> {
  const { metrics, model } = run.folder.trial(0, seed);
  return validationOf(await readMetrics(metrics, metricsSha256), (await readModelInfo(model)).chosenSteps);
}

async function trainSome(
  sweep: SweepFolder,
  settings: readonly Setting[],
  snapshots: Snapshots,
  session: Session,
): Promise<void> {
  const { progress, signal } = session;
  const folds = new Map<string, Fold>();
  const [locks, seeds]: [Lock[], SettingSeed[]] = [[], []];
  try {
    for (const setting of settings) {
      signal.throwIfAborted();
      const { number, config } = setting;
      const folder = await claimSetting(sweep, setting, snapshots, signal);
      locks.push(await folder.lockFold(0, signal));
      const fold = folds.get(fitKey(config)) ?? (await Fold.fit(snapshots, 0, config));
      folds.set(fitKey(config), fold);
      const shared = { run: { folder, config }, fold, setting, scores: [] };
      seeds.push(
        ...seedsOf(config).map((seed) => ({ ...shared, seed, title: `Setting ${number}, seed ${seed}` })),
      );
    }
    for await (const [trial, result] of trainSeeds(snapshots, seeds, session)) {
      const { setting, scores, seed } = trial;
      scores[seed - setting.config.seed] = result instanceof RunError ? null : await scoreOf(trial, result);
      if (Object.keys(scores).length < setting.config.trials) continue;
      const record = { trials: scores.filter((score) => score !== null), diverged: scores.includes(null) };
      await sweep.saveRecord(setting.number, record);
      progress.say(describeSetting(setting, record));
    }
  } finally {
    for (const fold of folds.values()) fold.dispose();
    await Promise.all(locks.map((lock) => lock.release()));
  }
}

/** Trains settings that share their snapshots, and records how each did on the validation rows. */
export async function trainSettings(
  sweep: SweepFolder,
  settings: readonly Setting[],
  snapshots: Snapshots,
  session: Session,
): Promise<void> {
  const size = Math.ceil(maxTrialsAtOnce(snapshots.device) / settings[0].config.trials);
  for (let first = 0; first < settings.length; first += size)
    await trainSome(sweep, settings.slice(first, first + size), snapshots, session);
}
