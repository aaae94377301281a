// The JSON that a run keeps for itself. Each file carries a checksum, so that an edit is never read as a result.

import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { writeFileAtomically } from '@warpline/cuda-core';
import { UsageError } from '../errors.ts';
import { unlessMissing } from './files.ts';

/** The SHA-256 of a text. */
export function checksumOf(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

/** The error for a run's file that is not as the run left it. */
export function damaged(path: string): UsageError {
  return new UsageError(
    `${path} is damaged, or was not written by Warpline. Restore it, or train into another folder.`,
  );
}

/** Parses a JSON object from the file at `path`. */
export function parseObject(path: string, text: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(text) };
  } catch {
    throw damaged(path);
  }
}

/** Writes a record, atomically. */
export function writeRecord(path: string, record: object, indent = 2): Promise<void> {
  const checksum = checksumOf(JSON.stringify(record));
  return writeFileAtomically(path, `${JSON.stringify({ ...record, checksum }, null, indent)}\n`);
}

/** Reads a record, or undefined if the run has not written it yet. Its spacing may have changed. */
export async function readRecord<T>(path: string): Promise<T | undefined> {
  const text = await unlessMissing(readFile(path, 'utf8'), undefined);
  if (text === undefined) return undefined;
  const { checksum, ...record } = parseObject(path, text);
  if (checksum !== checksumOf(JSON.stringify(record))) throw damaged(path);
  return record as T;
}
