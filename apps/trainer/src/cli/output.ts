import { createWriteStream } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { writeFileAtomically } from '@warpline/cuda-core';
import { UsageError } from '../errors.ts';
import { isCommandOutput } from '../report/outputs.ts';
import { makeFolder, unlessMissing } from '../store/files.ts';
import { isRunFile } from '../store/folder.ts';

/** Refuses an `--output` that would replace anything but an earlier output, or an empty file. */
export async function checkOutput(output: string | undefined, inputs: readonly string[]): Promise<void> {
  if (output === '') throw new UsageError('--output is empty. Give it a file name.');
  const target = output && (await unlessMissing(stat(output), undefined));
  if (!target) return;
  if (target.isDirectory()) throw new UsageError(`${output} is a folder. Give --output a file name.`);
  for (const input of inputs) {
    const source = await stat(input).catch(() => undefined);
    if (source?.ino === target.ino && source.dev === target.dev) {
      throw new UsageError(`${output} is one of this command's inputs. Give --output another name.`);
    }
  }
  if (!target.isFile()) return;
  if (isRunFile(await realpath(output))) {
    throw new UsageError(`${output} was written by training, and would be lost. Give --output another name.`);
  }
  if (target.size > 0 && !(await isCommandOutput(output))) {
    throw new UsageError(
      `${output} was not written by Warpline, and would be lost. Give --output another name.`,
    );
  }
}

/**
 * Writes a command's `--output`, compressed if its name ends in .gz. A file is replaced only once the new one is
 * whole, and a pipe is written to.
 */
export async function writeOutput(output: string, text: string | AsyncIterable<string>): Promise<void> {
  const plain = Readable.from(text, { objectMode: false });
  const bytes: Readable = /\.gz$/i.test(output) ? plain.compose(createGzip()) : plain;
  const existing = await unlessMissing(stat(output), undefined);
  if (existing?.isFile() === false) return pipeline(bytes, createWriteStream(output));
  await makeFolder(dirname(output));
  await writeFileAtomically(output, bytes);
}
