import type { FileHandle } from 'node:fs/promises';
import type { ColumnMetaData, SchemaElement, SchemaTree } from 'hyparquet';
import { corruptError, formatCount, InputError, limitError } from '../errors.ts';
import type { DataFile } from '../io/file.ts';
import { checkExpansion, LIMITS } from '../limits.ts';
import type { TimeUnit } from '../text/times.ts';
import type { Library } from './library.ts';

/** How a column's values are held once they are read. */
export interface ColumnType {
  /** As 64-bit floats, 64-bit integers or strings. */
  storage: 'number' | 'integer' | 'text';
  /** Set for a timestamp. One that is not UTC is a reading of some local clock. */
  timestamp?: { unit: TimeUnit; isUtc: boolean };
}

/** A column that has one value per row. */
export interface ParquetColumn extends ColumnType {
  name: string;
  schemaPath: SchemaTree[];
  /** Its part of each row group. */
  chunks: ColumnMetaData[];
}

/** What the end of a Parquet file says about the rest. */
export interface Footer {
  rows: number;
  columns: ParquetColumn[];
  /** The names of the columns that hold lists or structures, which cannot be read. */
  nested: string[];
}

/** The footer's length and the closing magic. */
const TAIL_BYTES = 8;
const UNITS = { MILLIS: 'milliseconds', MICROS: 'microseconds', NANOS: 'nanoseconds' } as const;

/** Reads part of a file into memory of its own. */
export async function readBytes(
  handle: FileHandle,
  start: number,
  length: number,
): Promise<Uint8Array<ArrayBuffer>> {
  const bytes = new Uint8Array(length);
  const { bytesRead } = await handle.read(bytes, 0, length, start);
  if (bytesRead < length) throw new Error('it ends too early');
  return bytes;
}

/** Converts an error from the Parquet library to an `InputError`. */
export function toParquetError(error: unknown, file: string, place?: string): InputError {
  if (error instanceof InputError) return error;
  const { message } = error as Error;
  if (/unsupported|not supported/.test(message))
    return new InputError(`it cannot be read (${message}). Save it again with default settings.`, {
      file,
      place,
    });
  return corruptError(`the Parquet file is damaged or cut short (${message})`, { file, place });
}

function typeOf({ type, converted_type: converted, logical_type: logical }: SchemaElement): ColumnType {
  if (logical?.type === 'TIMESTAMP')
    return { storage: 'integer', timestamp: { unit: UNITS[logical.unit], isUtc: logical.isAdjustedToUTC } };
  if (converted === 'TIMESTAMP_MILLIS' || converted === 'TIMESTAMP_MICROS')
    return {
      storage: 'integer',
      timestamp: { unit: converted === 'TIMESTAMP_MILLIS' ? UNITS.MILLIS : UNITS.MICROS, isUtc: true },
    };
  if (type === 'INT96') return { storage: 'integer', timestamp: { unit: UNITS.NANOS, isUtc: false } };
  if (converted === 'DECIMAL' || logical?.type === 'FLOAT16') return { storage: 'number' };
  if (converted === 'DATE' || type?.endsWith('BYTE_ARRAY')) return { storage: 'text' };
  return { storage: type === 'INT64' ? 'integer' : 'number' };
}

async function readFooterBytes(handle: FileHandle, { name, size }: DataFile): Promise<ArrayBuffer> {
  const tail = Buffer.from(await readBytes(handle, Math.max(0, size - TAIL_BYTES), TAIL_BYTES));
  const length = tail.readUInt32LE(0) + TAIL_BYTES;
  if (tail.toString('latin1', 4) !== 'PAR1' || length > size) throw new Error('its footer is missing');
  if (length > LIMITS.headerBytes) {
    throw limitError(
      `its footer has more than ${formatCount(LIMITS.headerBytes)} bytes`,
      'Save it with larger row groups.',
      { file: name },
    );
  }
  return (await readBytes(handle, size - length, length)).buffer;
}

/** Reads a Parquet file's footer. */
export async function readFooter(library: Library, handle: FileHandle, file: DataFile): Promise<Footer> {
  const metadata = library.parquetMetadata(await readFooterBytes(handle, file));
  const root = library.parquetSchema(metadata);
  const isFlat = ({ children, element }: SchemaTree): boolean =>
    children.length === 0 && element.repetition_type !== 'REPEATED';
  const columns = root.children.filter(isFlat).map(
    (leaf): ParquetColumn => ({
      name: leaf.element.name,
      ...typeOf(leaf.element),
      schemaPath: [root, leaf],
      chunks: [],
    }),
  );
  const byName = new Map(columns.map((column) => [column.name, column]));
  if (byName.size < columns.length)
    throw new InputError('two columns have the same name. Rename one.', { file: file.name });

  let rows = 0;
  let unpackedBytes = 0;
  for (const group of metadata.row_groups) {
    rows += Number(group.num_rows);
    for (const { meta_data: chunk } of group.columns) {
      const column = chunk && byName.get(chunk.path_in_schema[0]);
      if (!column) continue;
      if (chunk.num_values !== group.num_rows) throw new Error('its columns differ in length');
      column.chunks.push(chunk);
      unpackedBytes += Math.max(Number(chunk.total_uncompressed_size), 8 * Number(chunk.num_values));
    }
  }
  if (rows !== Number(metadata.num_rows)) throw new Error('its counts of rows disagree');
  checkExpansion(unpackedBytes, file.size, file.name, 'If it really is market data, save it as CSV.');
  return {
    rows,
    columns,
    nested: root.children.filter((child) => !isFlat(child)).map(({ element }) => element.name),
  };
}
