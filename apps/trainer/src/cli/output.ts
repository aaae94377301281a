import { createWriteStream } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { gzipSync } from 'node:zlib';
import { writeFileAtomically } from '@warpline/cuda-core';
import { UsageError } from '../errors.ts';
import { isCommandOutput } from '../report/outputs.ts';
import { makeFolder, unlessMissing } from '../store/files.ts';
import { isRunFile } from '../store/folder.ts';
import type { TableFormat } from '../table/encoder.ts';
import type { Table } from '../table/table.ts';
import { tableBytes } from '../table/table-bytes.ts';

/** Refuses an `--output` that would replace anything but an earlier output, or an empty file. */
export async function checkOutput(
  output: string | undefined,
  inputs: readonly string[],
  flag = '--output',
): Promise<void> {
  if (output === '') throw new UsageError(`${flag} is empty. Give it a file name.`);
  const target = output && (await unlessMissing(stat(output), undefined));
  if (!target) return;
  if (target.isDirectory()) throw new UsageError(`${output} is a folder. Give ${flag} a file name.`);
  for (const input of inputs) {
    const source = await stat(input).catch(() => undefined);
    if (source?.ino === target.ino && source.dev === target.dev) {
      throw new UsageError(`${output} is one of this command's inputs. Give ${flag} another name.`);
    }
  }
  if (!target.isFile()) return;
  if (isRunFile(await realpath(output))) {
    throw new UsageError(`${output} was written by training, and would be lost. Give ${flag} another name.`);
  }
  if (target.size > 0 && !(await isCommandOutput(output))) {
    throw new UsageError(
      `${output} was not written by Warpline, and would be lost. Give ${flag} another name.`,
    );
  }
}

/** A stream keeps the pieces that it is given, and a table's are overwritten. */
async function* copies(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  for await (const piece of pieces) yield Buffer.from(piece);
}

/** A file is replaced only once the new one is whole, and a pipe is written to. */
async function writeBytes(output: string, bytes: AsyncIterable<Uint8Array>): Promise<void> {
  const existing = await unlessMissing(stat(output), undefined);
  if (existing?.isFile() === false) return pipeline(copies(bytes), createWriteStream(output));
  await makeFolder(dirname(output));
  await writeFileAtomically(output, bytes);
}

/** Writes text to a command's output, compressed if its name ends in .gz. */
export function writeOutput(output: string, text: string): Promise<void> {
  return writeBytes(output, Readable.from([/\.gz$/i.test(output) ? gzipSync(text) : Buffer.from(text)]));
}

/** Endings that promise a format which no output has. */
const OTHER_FORMATS =
  /\.(jsonl|ndjson|tsv|xlsx?|feather|arrow|orc|avro|np[yz]|h5|hdf5|pkl|zip|zst|bz2|xz|lz4)(\.gz)?$/i;

/** How `evaluate`'s scores are stored in a file of some name. */
export function scoreFormatOf(output = ''): 'csv' | 'json' {
  if (/\.(parquet|pq)(\.(gz|gzip|snappy))?$/i.test(output))
    throw new UsageError('--output writes the scores as JSON or CSV. Only --trades can be Parquet.');
  if (OTHER_FORMATS.test(output))
    throw new UsageError(`The scores are JSON or CSV, so end the name ${output} in .json or .csv.`);
  return /\.csv(\.gz)?$/i.test(output) ? 'csv' : 'json';
}

/** How a table is stored in a file of some name. */
export function tableFormatOf(output = ''): TableFormat {
  if (/\.parquet\.(gz|gzip|zst|snappy)$/i.test(output))
    throw new UsageError(`Parquet is compressed already, so end the name ${output} in .parquet.`);
  if (OTHER_FORMATS.test(output) || /\.json(\.gz)?$/i.test(output))
    throw new UsageError(
      `This table is CSV or Parquet, so end the name ${output} in .csv, .csv.gz or .parquet.`,
    );
  if (/\.(parquet|pq)$/i.test(output)) return 'parquet';
  return /\.gz$/i.test(output) ? 'csv.gz' : 'csv';
}

/** Writes a table to a file, or else to stdout. */
export function writeTable(output: string | undefined, table: Table): Promise<void> {
  const bytes = tableBytes(table, tableFormatOf(output));
  return output === undefined
    ? pipeline(copies(bytes), process.stdout, { end: false })
    : writeBytes(output, bytes);
}
