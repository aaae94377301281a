// What `train` and `sweep` make of the flags that they share.
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import type { Layer } from '../config/load.ts';
import { UsageError } from '../errors.ts';
import type { UserFeatures } from '../features/user-features.ts';
import { flagLayer, type SettingFlags } from './flags.ts';

/** The flags of a command that trains into a folder. */
export interface RunFlags extends SettingFlags {
  readonly out?: string;
  readonly fold?: number;
  readonly features?: string;
  readonly config?: string;
  readonly set?: Layer[];
  readonly printConfig?: boolean;
  readonly resume?: boolean;
}

/** The folder that `--out` names, or a new one. */
export function chooseOut({ out, resume, fold }: RunFlags): string {
  if (out) return out;
  if (out === '') throw new UsageError("--out is empty. Give it a folder's name.");
  if (resume) throw new UsageError('--resume needs the folder to go on with. Give it with --out.');
  if (fold !== undefined) throw new UsageError("--fold needs the run's folder. Give it with --out.");
  const now = new Date().toISOString().slice(0, 19).replaceAll(':', '');
  return join('runs', `${now}-${randomBytes(2).toString('hex')}`);
}

/** The settings on the command line, from the weakest. */
export function commandLayers(files: readonly string[], flags: RunFlags, user?: UserFeatures): Layer[] {
  const named = {
    settings: user ? { features: { user: Object.keys(user) } } : {},
    describe: () => '--features',
  };
  return [...(flags.set ?? []), named, flagLayer(files, flags)];
}

/** Whether nothing on the command line could name data, so that `--resume` cannot mean to start anything. */
export function namesNoData(files: readonly string[], flags: RunFlags): boolean {
  return files.length === 0 && !flags.synthetic && !flags.config && !flags.set;
}
