import { existsSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { writeFileAtomically } from '@warpline/cuda-core';
import type { Survey } from '@warpline/order-book';
import { differences, selectionDifferences } from '../config/compare.ts';
import { formatConfig } from '../config/load.ts';
import type { Config } from '../config/schema.ts';
import type { Table } from '../config/table.ts';
import { UsageError } from '../errors.ts';
import { type FeatureSamples, requireSameFeatures } from '../features/user-features.ts';
import { resumeCommand } from '../format.ts';
import { isTemporary, makeFolder, removeTemporaries, unlessMissing } from './files.ts';
import { FORMAT, type FoldResult, type Manifest, type SweepManifest } from './formats.ts';
import { type Lock, tryLock, withLock } from './lock.ts';
import { describeData, isSameData } from './manifest.ts';
import { migrateManifest, migrateResult } from './migrate.ts';
import { readRecord, writeRecord } from './records.ts';

/** The name of the lock in any folder. */
export const LOCK = '.warpline-lock';

/** The file that makes a folder a sweep's, and the one that a sweep adds to each of its runs. */
export const SWEEP_FILE = 'sweep.json';
export const SETTING_FILE = 'validation.json';

/** The name of every checkpoint. */
export const CHECKPOINT_FILE = 'checkpoint.safetensors';

/** The files at the top of a run's folder. */
const RUN_FILES = ['run.json', 'config.toml', 'metrics.jsonl', 'summary.json', 'report.html'] as const;

/** Where a result in format 1 is kept once its fold has been scored again. */
const FORMAT_1_RESULT = 'result-0.1.json';

/** The names of a run's files, by how many folders below its top they lie. */
const FILES_BY_DEPTH: readonly (readonly string[])[] = [
  [...RUN_FILES, SWEEP_FILE, SETTING_FILE],
  ['result.json', FORMAT_1_RESULT],
  ['metrics.jsonl', 'outcome.json'],
];

const MANIFESTS = ['run.json', SWEEP_FILE];

/** Whether a path is that of weights, wherever they lie, or of another file that a run keeps in its folder. */
export function isRunFile(path: string): boolean {
  const isKeptAt = (names: readonly string[], depth: number): boolean =>
    names.includes(basename(path)) &&
    MANIFESTS.some((name) => existsSync(join(dirname(path), '../'.repeat(depth), name)));
  return path.endsWith('.safetensors') || FILES_BY_DEPTH.some(isKeptAt);
}

/** Whether a folder is a run's or a sweep's. Another program's run.json lacks the checksum, and does not count. */
export async function holdsRun(path: string): Promise<boolean> {
  const records = MANIFESTS.map((name) => readRecord(join(path, name)).catch(() => undefined));
  return (await Promise.all(records)).some((record) => record !== undefined);
}

/** Whether a folder with these entries counts as empty. */
export function isUnused(entries: readonly string[]): boolean {
  return entries.every((name) => name === LOCK || name === 'lost+found' || isTemporary(name));
}

/** How a process means to use a folder. */
export interface OpenOptions {
  readonly resume: boolean;
  /** The one fold that it trains, while other processes may train the rest. */
  readonly fold?: number;
  /** The features that it computes beside the built-in ones. */
  readonly userFeatures?: FeatureSamples;
}

/** The files of one fold and seed. */
export interface TrialPaths {
  readonly folder: string;
  readonly model: string;
  readonly checkpoint: string;
  readonly metrics: string;
  /** Written last: a trial that has it is finished. */
  readonly outcome: string;
}

/** A run's folder, which several processes may share: its layout, and the rules that keep runs apart. */
export class RunFolder {
  constructor(readonly path: string) {}

  /** The path of a file at the top of the folder. */
  file(name: (typeof RUN_FILES)[number]): string {
    return join(this.path, name);
  }

  /** A fold's result as it is stored, if the fold is finished. Results in format 1 do not name their format. */
  storedResult(fold: number): Promise<FoldResult | undefined> {
    return readRecord<FoldResult>(join(this.foldFolder(fold), 'result.json'));
  }

  /** Marks a fold as finished. A result that it already has is in format 1, and is kept under another name. */
  async saveResult(result: FoldResult): Promise<void> {
    const path = join(this.foldFolder(result.fold), 'result.json');
    if (existsSync(path))
      await writeFileAtomically(join(dirname(path), FORMAT_1_RESULT), await readFile(path, 'utf8'));
    await writeRecord(path, result, 0);
  }

  /** The paths of one trial. */
  trial(fold: number, seed: number): TrialPaths {
    const folder = join(this.foldFolder(fold), `seed-${seed}`);
    return {
      folder,
      model: join(folder, 'model.safetensors'),
      checkpoint: join(folder, CHECKPOINT_FILE),
      metrics: join(folder, 'metrics.jsonl'),
      outcome: join(folder, 'outcome.json'),
    };
  }

  /** The run that the folder holds, if any. */
  async manifest(): Promise<Manifest | undefined> {
    if ((await unlessMissing(stat(this.path), undefined))?.isDirectory() === false) {
      throw new UsageError(`${this.path} is a file. Give a folder.`);
    }
    const manifest = await readRecord<Manifest>(this.file('run.json'));
    if (manifest === undefined || manifest.format === FORMAT) return manifest;
    if (manifest.format === 1) return migrateManifest(manifest);
    throw new UsageError(
      `A later version of Warpline wrote ${this.file('run.json')}. Upgrade, or use another folder.`,
    );
  }

  /** The results of the folds that are finished, in order. */
  async results(manifest: Manifest): Promise<FoldResult[]> {
    const results: FoldResult[] = [];
    for (let fold = 0; fold < manifest.config.folds; fold++) {
      const result = await this.storedResult(fold);
      if (result !== undefined)
        results.push(result.format === FORMAT ? result : migrateResult(result, manifest));
    }
    return results;
  }

  /** The finished folds whose results are in an earlier format. */
  async outdatedFolds(): Promise<number[]> {
    const manifest = await this.manifest();
    const results = manifest === undefined ? [] : await this.results(manifest);
    return results.filter(({ format }) => format < FORMAT).map(({ fold }) => fold);
  }

  /** Refuses a folder that holds anything but this run. It needs no data, so it can come before a long read. */
  async check(config: Config, backend: string, options: OpenOptions): Promise<Manifest | undefined> {
    // Listed first: a parallel process writes run.json before all else, so what is listed here implies it below.
    const entries: string[] = await readdir(this.path).catch(() => []);
    const saved = await this.manifest();
    if (saved === undefined) {
      if (isUnused(entries)) return undefined;
      const sweep = await readRecord<SweepManifest>(join(this.path, SWEEP_FILE));
      if (sweep)
        throw new UsageError(
          `${this.path} holds a sweep. Use ${resumeCommand('sweep', this.path, sweep)}, or choose another --out.`,
        );
      throw new UsageError(`${this.path} is not empty, and holds no run. Give --out a new or empty folder.`);
    }
    if (!options.resume && (options.fold === undefined || existsSync(this.foldFolder(options.fold)))) {
      const what = options.fold === undefined ? 'a run' : `fold ${options.fold}`;
      throw new UsageError(
        `${this.path} already holds ${what}. Add --resume to go on with it, or choose another --out.`,
      );
    }
    const changed = differences(saved.config, config);
    if (saved.backend !== backend) changed.push(`device is ${saved.backend}, not ${backend}`);
    if (changed.length > 0) {
      throw new UsageError(
        `The run in ${this.path} was started with other settings: ${changed.join('; ')}.\nUse its settings, or choose another --out.`,
      );
    }
    requireSameFeatures(`the run in ${this.path}`, saved.userFeatures, options.userFeatures ?? {});
    return saved;
  }

  /** Makes the folder this run's, or joins the same run in it. A run in an earlier format is upgraded. */
  async claim(
    backend: string,
    config: Config,
    survey: Survey,
    options: OpenOptions,
    signal: AbortSignal,
  ): Promise<void> {
    await makeFolder(this.path);
    await this.exclusively(signal, async () => {
      const saved = await this.check(config, backend, options);
      if (saved !== undefined) requireSameData(`The run in ${this.path}`, saved, config, survey);
      if (saved?.format !== FORMAT) {
        const manifest = {
          format: FORMAT,
          backend,
          config,
          userFeatures: options.userFeatures ?? {},
          data: describeData(config, survey),
          startedInFormat: saved?.format,
        };
        await writeRecord(this.file('run.json'), manifest);
      }
      await removeTemporaries(this.path);
      if (!existsSync(this.file('config.toml'))) {
        await writeFileAtomically(this.file('config.toml'), formatConfig(config));
      }
    });
  }

  /** Runs `work` while no other process writes at the top of the folder. */
  exclusively<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    return withLock(join(this.path, LOCK), signal, work);
  }

  /** Keeps other processes out of one fold. */
  async lockFold(fold: number, signal: AbortSignal): Promise<Lock> {
    const folder = this.foldFolder(fold);
    await makeFolder(folder);
    const lock = await tryLock(join(folder, LOCK), signal);
    if (typeof lock === 'string') {
      throw new UsageError(
        `Fold ${fold} is being trained by ${lock}. Wait for it, or if it is gone, delete ${join(folder, LOCK)}.`,
      );
    }
    await removeTemporaries(folder);
    return lock;
  }

  private foldFolder(fold: number): string {
    return join(this.path, `fold-${fold}`);
  }
}

/** Throws a `UsageError` unless a survey found the data that `owner` was started on. */
export function requireSameData(
  owner: string,
  saved: { data: Manifest['data']; config: Table },
  config: Config,
  survey: Survey,
): void {
  if (isSameData(saved.data, survey)) return;
  const changed = selectionDifferences(saved.config, config);
  const names = survey.files.map((file) => file.name);
  const cause =
    changed.length > 0 ? changed.join('; ') : `the rows of ${names.slice(0, 3).join(', ')} have changed`;
  throw new UsageError(
    `${owner} was started on other data: ${cause}.\nUse its data, or choose another --out.`,
  );
}
