import { gzipSync } from 'node:zlib';
import { csvEncoder } from './csv-rows.ts';
import type { RowGroup } from './parquet.ts';
import type { Batch, ColumnGroup } from './table.ts';

/** How a table is stored. */
export type TableFormat = 'csv' | 'csv.gz' | 'parquet';

/** What is needed to encode a table's batches. It can be sent to a thread. */
export interface Encoding {
  readonly format: TableFormat;
  readonly groups: readonly ColumnGroup[];
}

/** A batch as a part of a file. Only Parquet has metadata. */
export type Encoded = Pick<RowGroup, 'bytes'> & Partial<RowGroup>;

/** Makes the function that encodes each batch by itself. Pieces of gzip can simply be joined. */
export async function createEncoder({ format, groups }: Encoding): Promise<(batch: Batch) => Encoded> {
  if (format === 'parquet') {
    const { encodeRowGroup } = await import('./parquet.ts');
    return (batch) => encodeRowGroup(groups, batch);
  }
  const encode = csvEncoder(groups);
  return (batch) => ({ bytes: format === 'csv' ? encode(batch) : new Uint8Array(gzipSync(encode(batch))) });
}
