import { randomBytes } from 'node:crypto';
import { closeSync, fsync, openSync, realpathSync, rmSync, statSync, writeFile } from 'node:fs';
import { open, rename } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { describeValue, expectOptions, refuse } from '../checks.ts';
import { ArgumentError, StateFileError } from '../errors.ts';
import { type Contents, contentsOf, isRecord } from './contents.ts';
import { expectPath, explained, hashFile, transfer } from './file.ts';
import { encodeHeader, place, RESERVED_PREFIX } from './header.ts';
import type { Stateful } from './stateful.ts';

/** Options of `saveState`. */
export interface SaveOptions {
  /** Text of your own, which `readStateHeader` and `loadState` give back. */
  readonly metadata?: Readonly<Record<string, string>>;
}

const unfinished = new Set<string>();
process.on('exit', () => {
  for (const temporary of unfinished) rmSync(temporary, { force: true });
});

// Of two saves to one path, the later call must be the one that stays.
const latestSaves = new Map<string, Promise<unknown>>();

function expectMetadata(metadata: unknown): Record<string, string> {
  if (!isRecord(metadata)) refuse('saveState: metadata', 'an object of strings', metadata);
  for (const [key, value] of Object.entries(metadata)) {
    if (typeof value !== 'string') refuse(`saveState: metadata ${describeValue(key)}`, 'a string', value);
    if (key.startsWith(RESERVED_PREFIX)) {
      throw new ArgumentError(`saveState: metadata keys that start with "${RESERVED_PREFIX}" are reserved`);
    }
  }
  return { ...metadata } as Record<string, string>;
}

// A rename replaces whatever has the name, be it a link or a device.
function findTarget(path: string): { target: string; mode?: number } {
  const existing = statSync(path, { throwIfNoEntry: false });
  if (!existing) return { target: join(realpathSync(dirname(path)), basename(path)) };
  if (!existing.isFile()) throw new StateFileError('it is not a regular file');
  return { target: realpathSync(path), mode: existing.mode };
}

async function writeContents(
  descriptor: number,
  contents: Contents,
  metadata: Record<string, string>,
): Promise<string> {
  const header = { entries: place(contents.entries), settings: contents.settings, metadata };
  const file = { descriptor, dataStart: encodeHeader({ ...header, sha256: '0'.repeat(64) }).length };
  if (contents.device) await transfer('tensorsToFile', contents.device, file, header.entries);
  const sha256 = await hashFile(file, header.entries);
  await promisify(writeFile)(descriptor, encodeHeader({ ...header, sha256 }));
  await promisify(fsync)(descriptor);
  return sha256;
}

async function flushFolder(path: string): Promise<void> {
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

async function replace(
  target: string,
  mode: number | undefined,
  write: (descriptor: number) => Promise<string>,
): Promise<string> {
  const earlier = latestSaves.get(target);
  const temporary = join(dirname(target), `.warpline-${randomBytes(8).toString('hex')}.tmp`);
  const descriptor = openSync(temporary, 'wx+', mode);
  unfinished.add(temporary);
  try {
    const sha256 = await write(descriptor);
    await earlier;
    await rename(temporary, target);
    await flushFolder(dirname(target));
    return sha256;
  } finally {
    rmSync(temporary, { force: true });
    unfinished.delete(temporary);
    closeSync(descriptor);
  }
}

/**
 * Writes a safetensors file of the state as it is at this point of the stream: work enqueued after the call
 * does not show in it. An existing file is replaced whole or not at all. Resolves to the state's `hashState`.
 */
export async function saveState(
  path: string | URL,
  stateful: Stateful,
  options: SaveOptions = {},
): Promise<string> {
  const name = expectPath('saveState: path', path);
  const metadata = expectMetadata(expectOptions('saveState: options', options, ['metadata']).metadata ?? {});
  const contents = contentsOf('saveState', stateful);
  // Nothing may be awaited before the transfer is enqueued.
  return explained(`Cannot save ${name}`, () => {
    const { target, mode } = findTarget(name);
    const saving = replace(target, mode, (descriptor) => writeContents(descriptor, contents, metadata));
    const settled = Promise.allSettled([latestSaves.get(target), saving]).then(() => {
      if (latestSaves.get(target) === settled) latestSaves.delete(target);
    });
    latestSaves.set(target, settled);
    return saving;
  });
}
