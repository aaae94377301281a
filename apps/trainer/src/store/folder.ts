import { existsSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { differences, selectionDifferences } from '../config/compare.ts';
import { formatConfig } from '../config/load.ts';
import type { Config } from '../config/schema.ts';
import { UsageError } from '../errors.ts';
import type { FoldResult, Manifest } from '../evaluate/results.ts';
import { isTemporary, makeFolder, removeTemporaries, unlessMissing, writeAtomically } from './files.ts';
import { type Lock, tryLock, withLock } from './lock.ts';
import { readRecord, writeRecord } from './records.ts';

const LOCK = '.warpline-lock';

/** The name of every checkpoint. */
export const CHECKPOINT_FILE = 'checkpoint.safetensors';

/** The files at the top of a run's folder. */
const RUN_FILES = ['run.json', 'config.toml', 'metrics.jsonl', 'summary.json', 'report.html'] as const;

/** The names of a run's files, by how many folders below its top they lie. */
const FILES_BY_DEPTH: readonly (readonly string[])[] = [
  RUN_FILES,
  ['result.json'],
  ['metrics.jsonl', 'outcome.json'],
];

/** Whether a path is that of weights, wherever they lie, or of another file that a run keeps in its folder. */
export function isRunFile(path: string): boolean {
  const isKeptAt = (names: readonly string[], depth: number): boolean =>
    names.includes(basename(path)) && existsSync(join(dirname(path), '../'.repeat(depth), 'run.json'));
  return path.endsWith('.safetensors') || FILES_BY_DEPTH.some(isKeptAt);
}

/** How a process means to use a folder. */
export interface Intent {
  readonly resume: boolean;
  /** The one fold that it trains, while other processes may train the rest. */
  readonly fold?: number;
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

  /** The path of a fold's result, which it has once it is finished. */
  result(fold: number): string {
    return join(this.foldFolder(fold), 'result.json');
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
    if (manifest !== undefined && manifest.format !== 1) {
      throw new UsageError(
        `${this.file('run.json')} is not a run that this version wrote. Use another folder.`,
      );
    }
    return manifest;
  }

  /** The results of the folds that are finished, in order. */
  async results({ config }: Manifest): Promise<FoldResult[]> {
    const results: FoldResult[] = [];
    for (let fold = 0; fold < config.folds; fold++) {
      const result = await readRecord<FoldResult>(this.result(fold));
      if (result !== undefined) results.push(result);
    }
    return results;
  }

  /** Refuses a folder that holds anything but this run. It needs no data, so it can come before a long read. */
  async check(config: Config, backend: string, intent: Intent): Promise<Manifest | undefined> {
    // Listed first: a parallel process writes run.json before all else, so what is listed here implies it below.
    const entries = await readdir(this.path).catch(() => []);
    const saved = await this.manifest();
    if (saved === undefined) {
      if (entries.every((name) => name === LOCK || name === 'lost+found' || isTemporary(name)))
        return undefined;
      throw new UsageError(`${this.path} is not empty, and holds no run. Give --out a new or empty folder.`);
    }
    if (!intent.resume && (intent.fold === undefined || existsSync(this.foldFolder(intent.fold)))) {
      const what = intent.fold === undefined ? 'a run' : `fold ${intent.fold}`;
      throw new UsageError(
        `${this.path} already holds ${what}. Add --resume to go on with it, or choose another --out.`,
      );
    }
    const changed = differences(saved.config, config);
    if (saved.backend !== backend) changed.push(`device is ${saved.backend}, not ${backend}`);
    if (changed.length > 0) {
      throw new UsageError(
        `The run in ${this.path} has other settings: ${changed.join('; ')}.\nUse its settings, or choose another --out.`,
      );
    }
    return saved;
  }

  /** Makes the folder this run's, or joins the same run in it. */
  async claim(manifest: Manifest, intent: Intent, signal: AbortSignal): Promise<void> {
    await makeFolder(this.path);
    await this.exclusively(signal, async () => {
      const saved = await this.check(manifest.config, manifest.backend, intent);
      if (saved === undefined) await writeRecord(this.file('run.json'), manifest);
      else requireSameData(this.path, saved, manifest);
      await removeTemporaries(this.path);
      if (!existsSync(this.file('config.toml'))) {
        await writeAtomically(this.file('config.toml'), formatConfig(manifest.config));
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

function requireSameData(path: string, saved: Manifest, given: Manifest): void {
  if (saved.data.fingerprint === given.data.fingerprint) return;
  const changed = selectionDifferences(saved.config, given.config);
  const names = given.data.files.map((file) => file.name);
  const cause =
    changed.length > 0 ? changed.join('; ') : `the rows of ${names.slice(0, 3).join(', ')} have changed`;
  throw new UsageError(
    `The run in ${path} has other data: ${cause}.\nUse its data, or choose another --out.`,
  );
}
