import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { periodOf, splitData } from '../dataset/splits.ts';
import { RunError } from '../errors.ts';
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
import { groupsOf, trainTogether } from '../train/lockstep.ts';
import type { TrialRequest } from '../train/trial.ts';
import { deviceName } from './inputs.ts';
import type { Session } from './session.ts';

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

/** One trial of a run. */
export interface Seed {
  readonly run: Pick<Run, 'folder' | 'config'>;
  readonly fold: Fold;
  readonly seed: number;
  /** What progress calls it. */
  readonly title: string;
}

async function startSeed(
  { run: { folder, config }, fold, seed, title }: Seed,
  { progress }: Session,
): Promise<TrialRequest & { log: MetricsLog; outcomePath: string }> {
  const paths = folder.trial(fold.index, seed);
  await makeFolder(paths.folder);
  await removeTemporaries(paths.folder);
  progress.say(`${title}: ${existsSync(paths.checkpoint) ? 'resuming from its checkpoint' : 'training'}`);
  const log = new MetricsLog(paths.metrics, { fold: fold.index, seed });
  return {
    config,
    fold,
    seed,
    log,
    modelPath: paths.model,
    checkpointPath: paths.checkpoint,
    outcomePath: paths.outcome,
    async onMetrics(rows) {
      progress.update(`${title}: ${describeStep(rows[rows.length - 1])}`);
      await log.append(rows);
    },
    beforeCheckpoint: () => log.flush(),
  };
}

/** The record of a trial that is finished. */
async function finishedRecord({ run, fold, seed }: Seed): Promise<TrialRecord | undefined> {
  const paths = run.folder.trial(fold.index, seed);
  const record = await readRecord<TrialRecord>(paths.outcome);
  if (record === undefined || !existsSync(paths.model)) return undefined;
  await rm(paths.checkpoint, { force: true });
  return record;
}

/**
 * Trains those of some trials that are not finished, several side by side. They may belong to different runs on the same
 * snapshots. It yields each trial with its record, or with the error that tells of its divergence.
 */
export async function* trainSeeds<Given extends Seed>(
  snapshots: Snapshots,
  seeds: readonly Given[],
  session: Session,
): AsyncGenerator<[Given, TrialRecord | RunError]> {
  const missing: { seed: Given; config: Config }[] = [];
  for (const seed of seeds) {
    const record = await finishedRecord(seed);
    if (record) yield [seed, record];
    else missing.push({ seed, config: seed.run.config });
  }
  for (const group of groupsOf(snapshots.device, missing)) {
    session.signal.throwIfAborted();
    const requests: Awaited<ReturnType<typeof startSeed>>[] = [];
    for (const { seed } of group) requests.push(await startSeed(seed, session));
    const results = await trainTogether(snapshots, requests, session.signal);
    const records = requests.map(async ({ log, outcomePath, checkpointPath }, at) => {
      const result = results[at];
      await log.flush();
      if (result instanceof RunError) return result;
      const record = { ...result, device: deviceName(snapshots.device), metricsSha256: await log.checksum() };
      await writeRecord(outcomePath, record);
      await rm(checkpointPath, { force: true });
      return record;
    });
    for (const [at, record] of (await Promise.all(records)).entries()) yield [group[at].seed, record];
  }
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
  const seeds = seedsOf(run.config).map((seed) => ({
    run,
    fold,
    seed,
    title: `Fold ${index}, seed ${seed}`,
  }));
  const records: TrialRecord[] = [];
  for await (const [{ seed }, record] of trainSeeds(run.snapshots, seeds, run)) {
    if (record instanceof RunError) throw record;
    records[seed - run.config.seed] = record;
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
