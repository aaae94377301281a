import { LEVELS, type RowBatch, SLOTS } from '../rows.ts';
import { NOT_PLAIN, type RowBlock } from './block.ts';
import { MAX_SIZE, type RowReader } from './row-reader.ts';

/** The columns of one level, and its slot in a batch's row. */
export type LevelColumn = { slot: number; price: number; size: number };

const TILE_ROWS = 64;

/** Pairs each side's price and size columns, which are listed best first. */
export function levelsOf(sides: { prices: number[]; sizes: number[] }[]): LevelColumn[] {
  return sides.flatMap(({ prices, sizes }, side) =>
    prices
      .slice(0, LEVELS)
      .map((price, level) => ({ slot: side * LEVELS + level, price, size: sizes[level] })),
  );
}

/** The positions of the levels' columns. */
export function levelPositions(levels: LevelColumn[]): number[] {
  return levels.flatMap(({ price, size }) => [price, size]);
}

/** Copies one level of some rows, and returns the first row at which it is not plain. It calls nothing, for speed. */
function copyPlainLevels(
  prices: Float64Array,
  sizes: Float64Array,
  start: number,
  end: number,
  { price, size }: RowBatch,
  slot: number,
): number {
  for (let row = start, at = start * SLOTS + slot; row < end; row++, at += SLOTS) {
    const givenPrice = prices[row];
    const givenSize = sizes[row];
    if (!(Math.abs(givenPrice) < NOT_PLAIN && givenSize > 0 && givenSize < MAX_SIZE)) return row;
    price[at] = givenPrice;
    size[at] = givenSize;
  }
  return end;
}

/** Reads a level of the current row that is empty, or that is not written plainly. */
function readUnusualLevel(
  reader: RowReader,
  level: LevelColumn,
  batch: RowBatch,
  slot: number,
  isPadded: boolean,
): void {
  const price = reader.number(level.price);
  const given = reader.number(level.size);
  if (Number.isNaN(price) && given > 0)
    throw reader.inputError(level.price, 'is missing, though the level has a size. Fix or remove the line.');
  const isBlank = Number.isNaN(price) || (isPadded && price === 0 && Number.isNaN(given));
  const size = isBlank ? 0 : reader.amount(level.size);
  batch.price[slot] = isPadded && size === 0 ? Number.NaN : price;
  batch.size[slot] = size;
}

/**
 * Reads a block's levels into a batch. With `isPadded`, a level is also empty if its size is 0, or if its price is 0
 * and it has no size.
 */
export function readLevels(
  reader: RowReader,
  block: RowBlock,
  levels: LevelColumn[],
  batch: RowBatch,
  isPadded: boolean,
): void {
  const { count } = block;
  if (levels.length < SLOTS) batch.price.fill(Number.NaN, 0, count * SLOTS);
  // Each level is written into every row, so the rows are taken a few at a time, which stay in the cache.
  for (let start = 0; start < count; start += TILE_ROWS) {
    const end = Math.min(count, start + TILE_ROWS);
    for (const level of levels) {
      const prices = reader.plainNumbers(level.price);
      const sizes = reader.plainNumbers(level.size);
      let row = copyPlainLevels(prices, sizes, start, end, batch, level.slot);
      for (; row < end; row = copyPlainLevels(prices, sizes, row + 1, end, batch, level.slot)) {
        reader.moveTo(block, row);
        readUnusualLevel(reader, level, batch, row * SLOTS + level.slot, isPadded);
      }
    }
  }
}
