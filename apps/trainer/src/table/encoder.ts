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

/** A batch to encode, perhaps with memory that its CSV can be written to. */
export interface Job {
  readonly batch: Batch;
  readonly spare?: ArrayBuffer;
}

/** A batch as a part of a file. Only Parquet has metadata. */
export type Encoded = Pick<RowGroup, 'bytes'> & Partial<RowGroup>;

/** Makes the function that encodes each batch by itself. Pieces of gzip can simply be joined. */
export async function createEncoder({ format, groups }: Encoding): Promise<(job: Job) => Encoded> {
  if (format === 'parquet') {
    const { encodeRowGroup } = await import('./parquet.ts');
    return ({ batch }) => encodeRowGroup(groups, batch);
  }
  const encode = csvEncoder(groups);
  if (format === 'csv') return ({ batch, spare }) => ({ bytes: encode(batch, spare) });
  let text: Uint8Array | undefined;
  return ({ batch }) => {
    text = encode(batch, text?.buffer as ArrayBuffer | undefined);
    // A copy, because a small Buffer shares its memory with others.
    return { bytes: new Uint8Array(gzipSync(text)) };
  };
}
