import { existsSync } from 'node:fs';
import { periodOf, type Split } from '../dataset/splits.ts';
import type { FoldResult } from '../evaluate/results.ts';
import { type Subject, scoreFold } from '../evaluate/score-fold.ts';
import type { Progress } from '../report/terminal/progress.ts';
import { makeFolder, removeTemporaries } from '../store/files.ts';
import type { RunFolder } from '../store/folder.ts';
import { MetricsLog } from '../store/metrics-log.ts';
import { readRecord, writeRecord } from '../store/records.ts';
import type { MetricsRow } from '../train/metrics-row.ts';

/** What the folds of one process share. */
export interface Run extends Subject {
  readonly folder: RunFolder;
  /** The device's name. */
  readonly device: string;
  readonly progress: Progress;
  readonly signal: AbortSignal;
}

type Outcome = FoldResult['outcomes'][number];

function describeStep(rows: readonly MetricsRow[]): string {
  const { phase, step, loss, validationAuc, validationNet } = rows[rows.length - 1];
  const parts = [`${phase} step ${step}`];
  if (loss !== undefined) parts.push(`loss ${loss.toFixed(3)}`);
  if (validationAuc)
    parts.push(`validation AUC ${validationAuc.map((auc) => auc?.toFixed(3) ?? '-').join(' / ')}`);
  if (validationNet !== undefined) parts.push(`validation result ${validationNet.toPrecision(3)}`);
  return parts.join(', ');
}

async function finishTrial(run: Run, fold: number, seed: number): Promise<Outcome> {
  const paths = run.folder.trial(fold, seed);
  const finished = await readRecord<Outcome>(paths.outcome);
  if (finished !== undefined && existsSync(paths.model)) return finished;

  await makeFolder(paths.folder);
  await removeTemporaries(paths.folder);
  const title = `Fold ${fold}, seed ${seed}`;
  run.progress.say(`${title}: ${existsSync(paths.checkpoint) ? 'resuming from its checkpoint' : 'training'}`);
  const log = new MetricsLog(paths.metrics, { fold, seed });
  const trained = await run.dataSet.train({
    fold,
    seed,
    modelPath: paths.model,
    checkpointPath: paths.checkpoint,
    signal: run.signal,
    async onMetrics(rows) {
      await log.append(rows);
      if (rows.length > 0) run.progress.update(`${title}: ${describeStep(rows)}`);
    },
  });
  const outcome = { ...trained, device: run.device, metricsSha256: await log.checksum() };
  await writeRecord(paths.outcome, outcome);
  return outcome;
}

/** Trains the trials that a fold still lacks, then scores them all on its test rows. A finished fold is left alone. */
export async function trainFold(run: Run, fold: number, split: Split): Promise<void> {
  const { folder, config, signal } = run;
  const lock = await folder.lockFold(fold, signal);
  try {
    if (existsSync(folder.result(fold))) return run.progress.say(`Fold ${fold}: already finished`);
    const seeds = Array.from({ length: config.trials }, (_, trial) => config.seed + trial);
    const outcomes: Outcome[] = [];
    for (const seed of seeds) {
      signal.throwIfAborted();
      outcomes.push(await finishTrial(run, fold, seed));
    }
    run.progress.say(`Fold ${fold}: scoring its test rows`);
    const models = seeds.map((seed) => folder.trial(fold, seed).model);
    const result: FoldResult = {
      fold,
      split: {
        train: periodOf(split.train),
        validation: periodOf(split.validation),
        test: periodOf(split.test),
      },
      outcomes,
      ...(await scoreFold(run, models, split.test, signal)),
    };
    await writeRecord(folder.result(fold), result, 0);
  } finally {
    await lock.release();
  }
}
