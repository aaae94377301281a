import { type Book, RowBatch } from '../rows.ts';
import type { CsvLayout, RowBlock } from './csv.ts';
import { RowReader } from './row-reader.ts';

/** Turns the rows of one text format into batch rows. */
export interface RowDecoder {
  readonly books: readonly Book[];
  /** Writes the reader's current row as row `row` of the batch. */
  decode(batch: RowBatch, row: number): void;
}

/**
 * Streams blocks of text rows as batches. The decoder is made once the first rows are there to show the file's
 * conventions.
 */
export async function* decodeTable(
  file: string,
  layout: CsvLayout,
  blocks: AsyncIterable<RowBlock>,
  createDecoder: (reader: RowReader) => RowDecoder,
): AsyncGenerator<RowBatch> {
  let reader: RowReader | undefined;
  let decoder: RowDecoder | undefined;
  let batch: RowBatch | undefined;
  for await (const block of blocks) {
    reader ??= new RowReader(file, layout, block);
    decoder ??= createDecoder(reader);
    if (!batch || batch.capacity < block.rows.length)
      batch = new RowBatch(decoder.books, 2 * block.rows.length);
    batch.count = block.rows.length;
    batch.progress = block.progress;
    for (let row = 0; row < batch.count; row++) {
      reader.moveTo(block, row);
      decoder.decode(batch, row);
    }
    yield batch;
  }
}
