// Parquet whose row groups are encoded apart, so that threads can share the work, and are then joined into one file.
import { ByteWriter, type ColumnSource, ParquetWriter, type SchemaElement } from 'hyparquet-writer';
import type { Batch, ColumnArrays, ColumnGroup } from './table.ts';
import { PARQUET_CREATOR } from './table.ts';

/** A row group, with offsets that count from its own first byte. */
export interface RowGroup {
  readonly bytes: Uint8Array;
  readonly metadata: ParquetWriter['row_groups'][number];
}

const TYPES: Record<keyof ColumnArrays, Omit<SchemaElement, 'name'>> = {
  time: { type: 'INT64', logical_type: { type: 'TIMESTAMP', isAdjustedToUTC: true, unit: 'NANOS' } },
  text: { type: 'BYTE_ARRAY', converted_type: 'UTF8', logical_type: { type: 'STRING' } },
  probability: { type: 'FLOAT', repetition_type: 'OPTIONAL' },
  f32: { type: 'FLOAT', repetition_type: 'OPTIONAL' },
  f64: { type: 'DOUBLE', repetition_type: 'OPTIONAL' },
  integer: { type: 'INT64' },
  boolean: { type: 'BOOLEAN' },
};

function openWriter(groups: readonly ColumnGroup[]): { file: ParquetWriter; writer: ByteWriter } {
  const columns = groups.flatMap(({ type, names }) =>
    names.map((name): SchemaElement => ({ name, repetition_type: 'REQUIRED', ...TYPES[type] })),
  );
  const schema = [{ name: 'root', num_children: columns.length }, ...columns];
  const writer = new ByteWriter();
  return { file: new ParquetWriter({ writer, schema, createdBy: PARQUET_CREATOR }), writer };
}

function columnsOf(
  { type, names, labels = [] }: ColumnGroup,
  values: Batch['values'][number],
  rows: number,
): ColumnSource[] {
  return names.map((name, column) => {
    const data: unknown[] = new Array(rows);
    for (let row = 0; row < rows; row++) {
      const value = values[type === 'text' ? row : row * names.length + column];
      if (type === 'text') data[row] = labels[value as number][column];
      else if (type === 'boolean') data[row] = value === 1;
      else if (type === 'integer') data[row] = BigInt(value);
      else data[row] = Number.isNaN(value) ? null : value;
    }
    // Readers skip row groups by these statistics, which are of use for times and names.
    return { name, data, offsetIndex: false, statistics: type === 'time' || type === 'text' };
  });
}

/** Encodes a batch. */
export function encodeRowGroup(groups: readonly ColumnGroup[], { rows, values }: Batch): RowGroup {
  const { file, writer } = openWriter(groups);
  // The file's opening bytes are no part of a row group.
  Object.assign(writer, { offset: 0, index: 0 });
  file.write({
    columnData: groups.flatMap((group, at) => columnsOf(group, values[at], rows)),
    rowGroupSize: rows,
  });
  return { bytes: writer.getBytes(), metadata: file.row_groups[0] };
}

/** The bytes of a file of these row groups. */
export async function* joinRowGroups(
  groups: readonly ColumnGroup[],
  rowGroups: AsyncIterable<RowGroup>,
): AsyncGenerator<Uint8Array> {
  const { file, writer } = openWriter(groups);
  yield writer.getBytes().slice();
  for await (const { bytes, metadata } of rowGroups) {
    const start = BigInt(writer.offset);
    for (const column of metadata.columns) {
      column.file_offset += start;
      const chunk = column.meta_data as NonNullable<typeof column.meta_data>;
      chunk.data_page_offset += start;
      if (chunk.dictionary_page_offset !== undefined) chunk.dictionary_page_offset += start;
    }
    file.row_groups.push(metadata);
    file.num_rows += metadata.num_rows;
    writer.offset += bytes.length;
    yield bytes;
  }
  writer.index = 0;
  file.finish();
  yield writer.getBytes();
}
