import { type Book, RowBatch } from '../rows.ts';
import type { Block, Layout } from './csv.ts';
import { Cursor } from './cursor.ts';

/** Turns the rows of one text format into batch rows. */
export interface RowDecoder {
  readonly books: readonly Book[];
  /** Writes the row that the cursor is on as row `row` of the batch. */
  decode(batch: RowBatch, row: number): void;
}

/** Streams blocks of text rows as batches. The decoder is made once the first rows are there to learn from. */
export async function* decodeTable(
  file: string,
  layout: Layout,
  blocks: AsyncIterable<Block>,
  createDecoder: (cursor: Cursor) => RowDecoder,
): AsyncGenerator<RowBatch> {
  let cursor: Cursor | undefined;
  let decoder: RowDecoder | undefined;
  let batch: RowBatch | undefined;
  for await (const block of blocks) {
    cursor ??= new Cursor(file, layout, block);
    decoder ??= createDecoder(cursor);
    if (!batch || batch.capacity < block.rows.length)
      batch = new RowBatch(decoder.books, 2 * block.rows.length);
    batch.count = block.rows.length;
    batch.progress = block.progress;
    for (let row = 0; row < batch.count; row++) {
      cursor.moveTo(block, row);
      decoder.decode(batch, row);
    }
    yield batch;
  }
}
