import { existsSync } from 'node:fs';
import { readdir, realpath } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { writeFileAtomically } from '@warpline/cuda-core';
import type { Survey } from '@warpline/order-book';
import { differences } from '../config/compare.ts';
import { combinationsOf, describeValues, formatSweep } from '../config/grid.ts';
import type { Config } from '../config/schema.ts';
import { UsageError } from '../errors.ts';
import { requireSameFeatures } from '../features/user-features.ts';
import { featuresFlag, resumeCommand, shellWord } from '../format.ts';
import { makeFolder, removeTemporaries } from './files.ts';
import { holdsRun, isUnused, LOCK, RunFolder, requireSameData, SETTING_FILE, SWEEP_FILE } from './folder.ts';
import { FORMAT, type SettingRecord, type SweepManifest, type SweepSummary } from './formats.ts';
import { type Lock, tryLock } from './lock.ts';
import { describeData } from './manifest.ts';
import { rankSettings } from './ranking.ts';
import { readRecord, writeRecord } from './records.ts';

/** What a command asks of a sweep, before it has read the data. */
export type SweepPlan = Omit<SweepManifest, 'format' | 'data'>;

/** A sweep's folder. Each setting has an ordinary run's folder inside it, and only the best one's is finished. */
export class SweepFolder {
  constructor(readonly path: string) {}

  /** The path of a file at the top of the folder. */
  file(name: typeof SWEEP_FILE | 'config.toml' | 'summary.json' | 'report.html'): string {
    return join(this.path, name);
  }

  /** The folder of one setting. */
  run(setting: number): RunFolder {
    return new RunFolder(join(this.path, `setting-${setting}`));
  }

  /** The sweep that the folder holds, if any. */
  async manifest(): Promise<SweepManifest | undefined> {
    const path = this.file(SWEEP_FILE);
    const manifest = existsSync(path) ? await readRecord<SweepManifest>(path) : undefined;
    if (manifest === undefined || manifest.format === FORMAT) return manifest;
    throw new UsageError(`A later version of Warpline wrote ${path}. Upgrade, or use another folder.`);
  }

  /** How a setting did on the validation rows, if it is finished. */
  record(setting: number): Promise<SettingRecord | undefined> {
    return readRecord<SettingRecord>(join(this.run(setting).path, SETTING_FILE));
  }

  /** Marks a setting as finished. */
  saveRecord(setting: number, record: SettingRecord): Promise<void> {
    return writeRecord(join(this.run(setting).path, SETTING_FILE), record);
  }

  /** Ranks the settings, which must all be finished. */
  async ranking({ grid, rankBy, userFeatures }: SweepPlan): Promise<SweepSummary> {
    const records: SettingRecord[] = [];
    for (const index of combinationsOf(grid).keys()) {
      const record = await this.record(index + 1);
      if (record === undefined)
        throw new UsageError(
          `The sweep in ${this.path} is not finished. Go on with ${resumeCommand('sweep', this.path, { userFeatures })}.`,
        );
      records.push(record);
    }
    return rankSettings(grid, rankBy, records);
  }

  /** Refuses a folder that holds anything but this sweep. It needs no data, so it can come before a long read. */
  async check(plan: SweepPlan, resume: boolean): Promise<SweepManifest | undefined> {
    const saved = await this.manifest();
    if (saved === undefined) {
      const holds = (await new RunFolder(this.path).manifest())
        ? 'holds a run'
        : 'is not empty, and holds no sweep';
      if (isUnused(await readdir(this.path).catch(() => []))) return undefined;
      throw new UsageError(`${this.path} ${holds}. Give --out a new or empty folder.`);
    }
    if (!resume)
      throw new UsageError(
        `${this.path} already holds a sweep. Add --resume to go on with it, or choose another --out.`,
      );
    // The order of the keys numbers the settings.
    const isSameGrid = describeValues(saved.grid) === describeValues(plan.grid);
    const changed = isSameGrid
      ? differences(saved.shared, plan.shared)
      : [`the grid is ${describeValues(saved.grid)}`];
    if (saved.rankBy !== plan.rankBy) changed.push(`--rank-by is ${saved.rankBy}, not ${plan.rankBy}`);
    if (saved.backend !== plan.backend) changed.push(`device is ${saved.backend}, not ${plan.backend}`);
    if (changed.length > 0) {
      throw new UsageError(
        `The sweep in ${this.path} was started with other settings: ${changed.join('; ')}.\nUse its settings, or choose another --out.`,
      );
    }
    requireSameFeatures(`the sweep in ${this.path}`, saved.userFeatures, plan.userFeatures);
    return saved;
  }

  /** Makes the folder this sweep's, or goes on with the same sweep in it. No other process can until the lock is released. */
  async claim(
    plan: SweepPlan,
    config: Config,
    survey: Survey,
    resume: boolean,
    signal: AbortSignal,
  ): Promise<Lock> {
    await makeFolder(this.path);
    const lock = await tryLock(join(this.path, LOCK), signal);
    if (typeof lock === 'string') {
      throw new UsageError(
        `The sweep in ${this.path} is being run by ${lock}. Wait for it, or if it is gone, delete ${join(this.path, LOCK)}.`,
      );
    }
    try {
      const saved = await this.check(plan, resume);
      if (saved)
        requireSameData(
          `The sweep in ${this.path}`,
          { data: saved.data, config: saved.shared },
          config,
          survey,
        );
      else
        await writeRecord(this.file(SWEEP_FILE), {
          format: FORMAT,
          ...plan,
          data: describeData(config, survey),
        });
      await removeTemporaries(this.path);
      if (!existsSync(this.file('config.toml')))
        await writeFileAtomically(this.file('config.toml'), formatSweep(plan));
      return lock;
    } catch (error) {
      await lock.release();
      throw error;
    }
  }
}

/** Refuses a path in the folder of a setting that has not won its sweep, since only the winner may meet the test rows. */
export async function refuseLosingSetting(path: string): Promise<void> {
  const real = await realpath(path).catch(() => resolve(path));
  for (let folder = real; folder !== dirname(folder); folder = dirname(folder)) {
    const [, setting] = /^setting-(\d+)$/.exec(basename(folder)) ?? [];
    const sweep = new SweepFolder(dirname(folder));
    const manifest = setting && (await holdsRun(sweep.path)) && (await sweep.manifest());
    if (!manifest) continue;
    const { best } = await sweep.ranking(manifest);
    if (best === Number(setting)) continue;
    const config = shellWord(new RunFolder(folder).file('config.toml'));
    throw new UsageError(
      `Setting ${setting} lost the sweep in ${sweep.path}, and only the winner is scored on the test rows. Use the winner, ${sweep.run(best).path}.\n` +
        `To make a run of its own from setting ${setting}, use "warpline train --config ${config}${featuresFlag(manifest)}".`,
    );
  }
}

/** The folder of a sweep's best setting, or else the path itself, unless that is a losing setting's. */
export async function resolveSweep(path: string): Promise<string> {
  await refuseLosingSetting(path);
  const sweep = new SweepFolder(path);
  const manifest = await sweep.manifest();
  return manifest === undefined ? path : sweep.run((await sweep.ranking(manifest)).best).path;
}
