import { writeFile } from 'node:fs';
import { promisify } from 'node:util';
import { replaceFile } from '../atomic-file.ts';
import { describeValue, expectOptions, refuse } from '../checks.ts';
import { ArgumentError } from '../errors.ts';
import { type Contents, contentsOf, isRecord } from './contents.ts';
import { expectPath, hashFile, transfer, withErrorContext } from './file.ts';
import { assignOffsets, encodeHeader, RESERVED_PREFIX } from './header.ts';
import type { Stateful } from './stateful.ts';

/** Options of `saveState`. */
export interface SaveOptions {
  /** Text of your own, which `readStateHeader` and `loadState` give back. */
  readonly metadata?: Readonly<Record<string, string>>;
}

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

async function writeContents(
  descriptor: number,
  contents: Contents,
  metadata: Record<string, string>,
): Promise<string> {
  const header = { entries: assignOffsets(contents.entries), settings: contents.settings, metadata };
  const file = { descriptor, dataStart: encodeHeader({ ...header, sha256: '0'.repeat(64) }).length };
  if (contents.device) await transfer('tensorsToFile', contents.device, file, header.entries);
  const sha256 = await hashFile(file, header.entries);
  await promisify(writeFile)(descriptor, encodeHeader({ ...header, sha256 }));
  return sha256;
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
  return withErrorContext(`Cannot save ${name}`, () =>
    replaceFile(name, (descriptor) => writeContents(descriptor, contents, metadata)),
  );
}
