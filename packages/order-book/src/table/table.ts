import { InputError } from '../errors.ts';
import type { DataFile } from '../io/file.ts';
import { type Book, RowBatch, rowPlaces } from '../rows.ts';
import type { RowBlock } from './block.ts';
import { RowReader } from './row-reader.ts';

/** Rows under named columns, in any file format. */
export interface Table {
  file: DataFile;
  encoding: 'csv' | 'json' | 'parquet';
  /** The columns' names as the file spells them. */
  names: string[];
  /** The same names in their {@link columnName} form. */
  columns: string[];
  /** Where the names are, for messages. */
  place?: string;
  /** What separates the cells of a text file. */
  delimiter?: string;
  /** Whether each column holds numbers, in a format that has types. */
  isNumeric?: boolean[];
  /** Columns of lists or structures, which are not among the others because they cannot be read. */
  nested?: string[];
  /** Streams the rows. Columns that are not `wanted` may be missing from the blocks. */
  blocks(wanted: readonly number[], signal?: AbortSignal): AsyncGenerator<RowBlock>;
}

/** Turns the rows of one format into batch rows. */
export interface RowDecoder {
  readonly books: readonly Book[];
  /** Writes the reader's current row as row `row` of the batch. */
  decode(batch: RowBatch, row: number): void;
  /** Then writes whatever it reads for a whole block at once. */
  decodeColumns?(block: RowBlock, batch: RowBatch): void;
}

/** Positions of columns, in any nesting of objects and lists. */
export type ColumnSet = number | undefined | readonly ColumnSet[] | { readonly [role: string]: ColumnSet };

/** A name in lower case, with underscores for spaces and hyphens. */
export function columnName(cell: string): string {
  return cell.trim().toLowerCase().replace(/[ -]/g, '_');
}

/** Makes an error about a table's columns. */
export function headerError({ file, place }: Table, reason: string): InputError {
  return new InputError(reason, { file: file.name, place });
}

/** Whether a table has all of these columns. */
export function hasColumns({ columns }: Pick<Table, 'columns'>, ...names: string[]): boolean {
  return names.every((name) => columns.includes(name));
}

/** The position of a vendor's column, which must appear exactly once. */
export function requireColumn(table: Table, name: string): number {
  const position = table.columns.indexOf(name);
  if (position >= 0 && position === table.columns.lastIndexOf(name)) return position;
  throw headerError(
    table,
    `${position < 0 ? 'there is no' : 'there is more than one'} column ${name}. ` +
      "Keep the vendor's columns. If you save the file with pandas, include the index.",
  );
}

/** The position of a column that may be absent. */
export function optionalColumn(table: Table, name: string): number | undefined {
  return table.columns.includes(name) ? requireColumn(table, name) : undefined;
}

/** Lists the positions in a set of columns, each once. */
export function positionsOf(set: ColumnSet): number[] {
  if (typeof set === 'object') return [...new Set(Object.values(set).flatMap(positionsOf))];
  return set === undefined ? [] : [set];
}

/** Streams a table's blocks, each time with one reader that has learned the file's conventions from the first. */
export async function* readTable(
  table: Table,
  columns: ColumnSet,
  signal?: AbortSignal,
): AsyncGenerator<{ reader: RowReader; block: RowBlock }> {
  let reader: RowReader | undefined;
  for await (const block of table.blocks(positionsOf(columns), signal)) {
    reader ??= new RowReader(table.file.name, table, block);
    yield { reader, block };
  }
}

/** A reader at a table's first row, or undefined if it has none. */
export async function readFirstRows(table: Table, columns: ColumnSet): Promise<RowReader | undefined> {
  for await (const { reader } of readTable(table, columns)) return reader;
  return undefined;
}

function decodeBlock(block: RowBlock, reader: RowReader, decoder: RowDecoder, batch: RowBatch): void {
  batch.count = block.count;
  batch.progress = block.progress;
  rowPlaces.set(batch, (row) => block.place(row));
  for (let row = 0; row < block.count; row++) {
    reader.moveTo(block, row);
    decoder.decode(batch, row);
  }
  decoder.decodeColumns?.(block, batch);
}

/**
 * Streams a table's rows as batches. The decoder is made once the first rows are there to show the file's
 * conventions. `extra` has the positions of the extra columns to load.
 */
export async function* decodeTable(
  table: Table,
  columns: ColumnSet,
  createDecoder: (reader: RowReader) => RowDecoder,
  signal?: AbortSignal,
  extra: readonly number[] = [],
): AsyncGenerator<RowBatch> {
  let decoder: RowDecoder | undefined;
  let batch: RowBatch | undefined;
  for await (const { reader, block } of readTable(table, [columns, extra], signal)) {
    decoder ??= createDecoder(reader);
    if (!batch || batch.capacity < block.count)
      batch = new RowBatch(decoder.books, Math.ceil(1.25 * block.count)).withExtraColumns(extra.length);
    decodeBlock(block, reader, decoder, batch);
    for (const [index, column] of extra.entries()) reader.readExtra(block, column, batch.extra[index]);
    yield batch;
  }
}
