import { LEVELS, type RowBatch, SLOTS } from '../rows.ts';
import { MAX_SIZE, type RowReader } from './row-reader.ts';

/** The columns of one level, and its slot in a batch's row. */
export type LevelColumn = { slot: number; price: number; size: number };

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

/**
 * Reads the current row's levels into a batch. With `isPadded`, a level is also empty if its size is 0, or if its
 * price is 0 and it has no size.
 */
export function readLevels(
  reader: RowReader,
  levels: LevelColumn[],
  { price: prices, size: sizes }: RowBatch,
  row: number,
  isPadded: boolean,
): void {
  const start = row * SLOTS;
  if (levels.length < SLOTS) for (let slot = 0; slot < SLOTS; slot++) prices[start + slot] = Number.NaN;
  for (let index = 0; index < levels.length; index++) {
    const level = levels[index];
    let price = reader.number(level.price);
    let size = reader.number(level.size);
    if (Number.isNaN(price)) {
      if (size > 0)
        throw reader.inputError(
          level.price,
          'is missing, though the level has a size. Fix or remove the line.',
        );
      size = 0;
    } else if (!(size > 0 && size < MAX_SIZE)) {
      size = isPadded && price === 0 && Number.isNaN(size) ? 0 : reader.amount(level.size);
      if (isPadded) price = Number.NaN;
    }
    prices[start + level.slot] = price;
    sizes[start + level.slot] = size;
  }
}
