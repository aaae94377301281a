import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { periodOf, splitData } from '../dataset/splits.ts';
import { SavedModel } from '../evaluate/saved-model.ts';
import { heldOut, scoreFold } from '../evaluate/score-fold.ts';
import { USER_GROUP } from '../features/selection.ts';
import { list, plural } from '../format.ts';
import { readModelInfo } from '../model/file.ts';
import { describeStep } from '../report/terminal/results.ts';
import { makeFolder, removeTemporaries } from '../store/files.ts';
import type { RunFolder } from '../store/folder.ts';
import { FORMAT, type TrialRecord } from '../store/formats.ts';
import { MetricsLog } from '../store/metrics-log.ts';
import { readRecord, writeRecord } from '../store/records.ts';
import { Fold } from '../train/fold.ts';
import { trainTrial } from '../train/trial.ts';
import { deviceName } from './inputs.ts';
import type { Session } from './session.ts';

/** What the folds of one process share. */
export interface Run extends Session {
  readonly folder: RunFolder;
  readonly config: Config;
  readonly snapshots: Snapshots;
}

function seedsOf({ seed, trials }: Config): number[] {
  return Array.from({ length: trials }, (_, trial) => seed + trial);
}

async function trainSeed(
  { folder, config, snapshots, progress, signal }: Run,
  fold: Fold,
  seed: number,
): Promise<TrialRecord> {
  const paths = folder.trial(fold.index, seed);
  await makeFolder(paths.folder);
  await removeTemporaries(paths.folder);
  const title = `Fold ${fold.index}, seed ${seed}`;
  progress.say(`${title}: ${existsSync(paths.checkpoint) ? 'resuming from its checkpoint' : 'training'}`);
  const log = new MetricsLog(paths.metrics, { fold: fold.index, seed });
  const outcome = await trainTrial(snapshots, fold, {
    config,
    seed,
    modelPath: paths.model,
    checkpointPath: paths.checkpoint,
    signal,
    async onMetrics(rows) {
      await log.append(rows);
      if (rows.length > 0) progress.update(`${title}: ${describeStep(rows[rows.length - 1])}`);
    },
  });
  const record = { ...outcome, device: deviceName(snapshots.device), metricsSha256: await log.checksum() };
  await writeRecord(paths.outcome, record);
  return record;
}

/** Trains the trials that a fold still lacks, and gives the records of all. */
async function finishTrials(run: Run, index: number): Promise<TrialRecord[]> {
  using fold = await Fold.fit(run.snapshots, index, run.config);
  const constant = fold.constantFeatures(run.snapshots);
  const own = constant.filter(({ group }) => group === USER_GROUP).map(({ name }) => name);
  const builtIn =
    constant.length > own.length ? [plural(constant.length - own.length, 'built-in feature')] : [];
  if (constant.length > 0)
    run.progress.say(`Fold ${index}: the training rows show no change in ${list([...own, ...builtIn])}`);
  const records: TrialRecord[] = [];
  for (const seed of seedsOf(run.config)) {
    run.signal.throwIfAborted();
    const paths = run.folder.trial(index, seed);
    const finished = await readRecord<TrialRecord>(paths.outcome);
    records.push(
      finished !== undefined && existsSync(paths.model) ? finished : await trainSeed(run, fold, seed),
    );
    await rm(paths.checkpoint, { force: true });
  }
  return records;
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

/**
 * Brings a fold to its result. It trains the trials that are missing, and scores them all on the test rows. A finished
 * fold is left alone, unless its result is in an earlier format: its models are then scored again.
 */
export async function finishFold(run: Run, fold: number): Promise<void> {
  const { folder, progress, signal } = run;
  const lock = await folder.lockFold(fold, signal);
  try {
    const result = await folder.storedResult(fold);
    if (result?.format === FORMAT) return progress.say(`Fold ${fold}: already finished`);
    const outcomes = result?.outcomes ?? (await finishTrials(run, fold));
    progress.say(`Fold ${fold}: scoring its test rows${result ? ' again, under the corrected rules' : ''}`);
    await scoreTrials(run, fold, outcomes);
  } finally {
    await lock.release();
  }
}
