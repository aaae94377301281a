import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Device } from '@warpline/cuda-core';
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { rowsIn } from '../dataset/spans.ts';
import { RunError } from '../errors.ts';
import { describeStep } from '../report/terminal/results.ts';
import { makeFolder, removeTemporaries } from '../store/files.ts';
import type { RunFolder, TrialPaths } from '../store/folder.ts';
import type { TrialRecord } from '../store/formats.ts';
import { MetricsLog } from '../store/metrics-log.ts';
import { readRecord, writeRecord } from '../store/records.ts';
import type { Fold } from '../train/fold.ts';
import { type TrialJob, type TrialResult, trainTrials } from '../train/pool.ts';
import type { TrialRequest } from '../train/trial.ts';
import { deviceName } from './inputs.ts';
import type { Session } from './session.ts';

/** One trial of a run. */
export interface Seed {
  readonly run: { readonly folder: RunFolder; readonly config: Config };
  readonly fold: Fold;
  readonly seed: number;
  /** What progress calls it. */
  readonly title: string;
}

/** A trial's job, which writes into its run's folder. */
class SeedJob<Given extends Seed> implements TrialJob {
  readonly config: Config;
  readonly rows: number;
  readonly #paths: TrialPaths;
  readonly #log: MetricsLog;

  constructor(
    readonly given: Given,
    private readonly session: Session,
  ) {
    const { run, fold, seed } = given;
    this.config = run.config;
    this.rows = rowsIn(fold.spans);
    this.#paths = run.folder.trial(fold.index, seed);
    this.#log = new MetricsLog(this.#paths.metrics, { fold: fold.index, seed });
  }

  async start(): Promise<TrialRequest> {
    const [paths, log, { progress }, { fold, seed, title }] = [
      this.#paths,
      this.#log,
      this.session,
      this.given,
    ];
    await makeFolder(paths.folder);
    await removeTemporaries(paths.folder);
    progress.say(`${title}: ${existsSync(paths.checkpoint) ? 'resuming from its checkpoint' : 'training'}`);
    return {
      config: this.config,
      fold,
      seed,
      modelPath: paths.model,
      checkpointPath: paths.checkpoint,
      async onMetrics(rows) {
        progress.update(`${title}: ${describeStep(rows[rows.length - 1])}`);
        await log.append(rows);
      },
      beforeCheckpoint: () => log.flush(),
    };
  }

  /** Marks the trial as finished, unless it diverged. */
  async end(result: TrialResult, device: Device): Promise<TrialRecord | RunError> {
    await this.#log.flush();
    if (result instanceof RunError) return result;
    const record = { ...result, device: deviceName(device), metricsSha256: await this.#log.checksum() };
    await writeRecord(this.#paths.outcome, record);
    await rm(this.#paths.checkpoint, { force: true });
    return record;
  }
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
  const jobs: SeedJob<Given>[] = [];
  for (const seed of seeds) {
    const record = await finishedRecord(seed);
    if (record) yield [seed, record];
    else jobs.push(new SeedJob(seed, session));
  }
  session.signal.throwIfAborted();
  for await (const [job, result] of trainTrials(snapshots, jobs, session.signal))
    yield [job.given, await job.end(result, snapshots.device)];
}
