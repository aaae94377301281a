import { DeviceFault } from '@warpline/cuda-core';
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { periodOf, splitData } from '../dataset/splits.ts';
import { RunError } from '../errors.ts';
import { SavedModel } from '../evaluate/saved-model.ts';
import { heldOut, scoreFold } from '../evaluate/score-fold.ts';
import { USER_GROUP } from '../features/selection.ts';
import { list, plural } from '../format.ts';
import { readModelInfo } from '../model/file.ts';
import type { RunFolder } from '../store/folder.ts';
import { FORMAT, type TrialRecord } from '../store/formats.ts';
import type { Lock } from '../store/lock.ts';
import { Fold } from '../train/fold.ts';
import { maxTrialsAtOnce } from '../train/pool.ts';
import type { Session } from './session.ts';
import { trainSeeds } from './train-seeds.ts';

/** What the folds of one process share. */
export interface Run extends Session {
  readonly folder: RunFolder;
  readonly config: Config;
  readonly snapshots: Snapshots;
}

/** The seeds of a fold's trials. */
export function seedsOf({ seed, trials }: Config): number[] {
  return Array.from({ length: trials }, (_, trial) => seed + trial);
}

async function fitFold({ snapshots, config, progress }: Run, index: number): Promise<Fold> {
  const fold = await Fold.fit(snapshots, index, config);
  const constant = fold.constantFeatures(snapshots);
  const own = constant.filter(({ group }) => group === USER_GROUP).map(({ name }) => name);
  const builtIn =
    constant.length > own.length ? [plural(constant.length - own.length, 'built-in feature')] : [];
  if (constant.length > 0)
    progress.say(`Fold ${index}: the training rows show no change in ${list([...own, ...builtIn])}`);
  return fold;
}

async function scoreTrials(
  { folder, config, snapshots, signal }: Run,
  fold: number,
  outcomes: TrialRecord[],
): Promise<void> {
  const models = seedsOf(config).map((seed) => folder.trial(fold, seed).model);
  const { train, validation, test: planned } = splitData(snapshots, config, fold);
  const test = heldOut(planned, await Promise.all(models.map(readModelInfo)));
  using first = await SavedModel.load(snapshots, models[0]);
  await folder.saveResult({
    format: FORMAT,
    fold,
    split: { train: periodOf(train), validation: periodOf(validation), test: periodOf(test) },
    outcomes,
    importance: await first.importance(signal),
    ...(await scoreFold(snapshots, config, models, test, signal)),
  });
}

async function finishTogether(run: Run, indices: readonly number[]): Promise<void> {
  const { folder, config, snapshots, progress, signal } = run;
  const locks: Lock[] = [];
  const records = new Map<Fold, TrialRecord[]>();
  try {
    for (const index of indices) {
      signal.throwIfAborted();
      locks.push(await folder.lockFold(index, signal));
      const result = await folder.storedResult(index);
      if (result?.format === FORMAT) progress.say(`Fold ${index}: already finished`);
      else if (result) {
        progress.say(`Fold ${index}: scoring its test rows again, under the corrected rules`);
        await scoreTrials(run, index, result.outcomes);
      } else records.set(await fitFold(run, index), []);
    }
    const seeds = [...records].flatMap(([fold, own]) =>
      seedsOf(config).map((seed) => ({ run, fold, seed, own, title: `Fold ${fold.index}, seed ${seed}` })),
    );
    let fault: DeviceFault | undefined;
    for await (const [{ fold, seed, own }, record] of trainSeeds(snapshots, seeds, run)) {
      if (record instanceof RunError) throw record;
      own[seed - config.seed] = record;
      // After an abort, the trials that are still under way must get to their checkpoints.
      if (Object.keys(own).length < config.trials || signal.aborted) continue;
      progress.say(`Fold ${fold.index}: scoring its test rows`);
      await scoreTrials(run, fold.index, own).catch((error) => {
        // The fault may be that of a trial of another fold, which will soon be reported as diverged.
        if (error instanceof DeviceFault) fault ??= error;
        else if (error !== signal.reason) throw error;
      });
    }
    signal.throwIfAborted();
    if (fault) throw fault;
  } finally {
    for (const fold of records.keys()) fold.dispose();
    await Promise.all(locks.map((lock) => lock.release()));
  }
}

/**
 * Brings folds to their results. It trains the trials that are missing, those of several folds at once on a GPU, and scores
 * each fold's on its test rows. A finished fold is left alone, unless its result is in an earlier format: its models are
 * then scored again.
 */
export async function finishFolds(run: Run, indices: readonly number[]): Promise<void> {
  const size = Math.ceil(maxTrialsAtOnce(run.snapshots.device) / run.config.trials);
  for (let first = 0; first < indices.length; first += size)
    await finishTogether(run, indices.slice(first, first + size));
}
