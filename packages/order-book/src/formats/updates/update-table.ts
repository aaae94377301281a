import type { RowBatch } from '../../rows.ts';
import type { RowBlock } from '../../table/block.ts';
import { ChoiceColumn } from '../../table/choice-column.ts';
import type { RowReader } from '../../table/row-reader.ts';
import type { BookBuilder } from './book-builder.ts';

/** Consecutive rows of a block, from `start` up to `end`. */
export interface RowRange {
  reader: RowReader;
  block: RowBlock;
  start?: number;
  end?: number;
}

/** Applies the rows of a table that has one row per level. */
export interface UpdateDecoder {
  readonly builder: BookBuilder;
  /** Applies a reader's current row. */
  apply(reader: RowReader): void;
  /** Ends the last message. */
  finish(): void;
}

/** A column that is true for bids, and false for asks. */
export function sideColumn(reader: RowReader, column: number): ChoiceColumn<boolean> {
  return new ChoiceColumn(reader, column, { bid: true, b: true, ask: false, a: false }, 'bid or ask');
}

/** The current row's price, which must not be empty. */
export function readPrice(reader: RowReader, column: number): number {
  const price = reader.number(column);
  if (Number.isNaN(price)) throw reader.inputError(column, 'is not a price. Fix or remove the line.');
  return price;
}

function applyRange({ reader, block, start = 0, end = block.count }: RowRange, decoder: UpdateDecoder): void {
  decoder.builder.startBatch(end - start);
  for (let row = start; row < end; row++) {
    reader.moveTo(block, row);
    decoder.apply(reader);
    decoder.builder.countRow();
  }
}

/** Streams the books that rows of level updates build. */
export async function* buildBooks(
  ranges: AsyncIterable<RowRange>,
  createDecoder: (reader: RowReader) => UpdateDecoder,
): AsyncGenerator<RowBatch> {
  let decoder: UpdateDecoder | undefined;
  let progress = 0;
  for await (const range of ranges) {
    decoder ??= createDecoder(range.reader);
    applyRange(range, decoder);
    progress = Math.max(progress, range.block.progress);
    yield decoder.builder.takeBatch(progress);
  }
  if (!decoder) return;
  decoder.builder.startBatch(0);
  decoder.finish();
  yield decoder.builder.takeBatch(1);
}
