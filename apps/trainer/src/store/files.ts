import { existsSync } from 'node:fs';
import { mkdir, readdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { errorCode } from '../errors.ts';

async function makeLastFolder(path: string): Promise<void> {
  try {
    await mkdir(path);
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw error;
  }
}

/**
 * Makes a folder and its parents. Node's recursive `mkdir` spins for ever where a parent exists and takes no new
 * entries, as a deleted working directory does.
 */
export async function makeFolder(path: string): Promise<void> {
  if (!existsSync(dirname(path)) && dirname(path) !== path) await makeFolder(dirname(path));
  await makeLastFolder(path);
}

/** Gives `fallback` in place of an error that says the path is not there. */
export async function unlessMissing<T, F>(attempt: Promise<T>, fallback: F): Promise<T | F> {
  try {
    return await attempt;
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return fallback;
    throw error;
  }
}

/** Whether a name is that of a file still being written, or left by a process that died while writing it. */
export function isTemporary(name: string): boolean {
  return /^\.warpline-\w+\.tmp$/.test(name);
}

/** Removes what dead processes left half written. The caller holds the folder's lock. */
export async function removeTemporaries(folder: string): Promise<void> {
  for (const name of (await readdir(folder)).filter(isTemporary))
    await rm(join(folder, name), { force: true });
}
