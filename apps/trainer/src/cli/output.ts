import { createWriteStream } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { stringify } from 'csv-stringify/sync';
import { UsageError } from '../errors.ts';
import { makeFolder, unlessMissing, writeAtomically } from '../store/files.ts';
import { isRunFile } from '../store/folder.ts';

/** Refuses an `--output` that is a folder, a model, a run's own file, or one of the files that the command reads. */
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
  if (target.isFile() && isRunFile(await realpath(output))) {
    throw new UsageError(`${output} was written by training, and would be lost. Give --output another name.`);
  }
}

/** Writes a command's `--output`. A file is replaced only once its successor is whole; a pipe is written to. */
export async function writeOutput(output: string, text: string | AsyncIterable<string>): Promise<void> {
  const existing = await unlessMissing(stat(output), undefined);
  if (existing?.isFile() === false) {
    return pipeline(typeof text === 'string' ? [text] : text, createWriteStream(output));
  }
  await makeFolder(dirname(output));
  await writeAtomically(existing ? await realpath(output) : output, text);
}

/** Cells as a line of CSV, without its end. Text that a spreadsheet would run as a formula gets a leading quote mark. */
export function csvLine(cells: readonly (string | number | null)[]): string {
  const asText = { string: (text: string) => (/^\s*[=+\-@]|^[\t\r]/.test(text) ? `'${text}` : text) };
  // Spreadsheets in some locales split on semicolons or tabs too.
  return stringify([cells], { eof: false, cast: asText, quoted_match: /[;\t\r]/ });
}
