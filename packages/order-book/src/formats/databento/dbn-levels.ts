import { fromDecimalUnits } from '../../decimal.ts';
import { LEVELS, type RowBatch, SLOTS } from '../../rows.ts';
import { TWO_TO_32 } from '../../time.ts';
import { LEVEL, NO_PRICE_HIGH, PRICE_DECIMALS, RECORD } from './dbn-layout.ts';

/** The double nearest to a price, as its decimal text would also give, or NaN for an empty level. */
function readPrice(view: DataView, at: number, prices: Float64Array, slot: number): void {
  const high = view.getInt32(at + 4, true);
  if (high < 0x200000 && high >= -0x200000)
    prices[slot] = (high * TWO_TO_32 + view.getUint32(at, true)) / 1e9;
  else if (high === NO_PRICE_HIGH) prices[slot] = Number.NaN;
  // From about nine million up, a double cannot hold the number of units exactly.
  else prices[slot] = fromDecimalUnits(view.getBigInt64(at, true), PRICE_DECIMALS);
}

/** Fills in a batch's prices and sizes from the records that start at `offsets`. */
export function decodeLevels(records: Buffer, offsets: Int32Array, { count, price, size }: RowBatch): void {
  const view = new DataView(records.buffer, records.byteOffset, records.length);
  // All rows of a file have one schema, and so the same number of levels.
  const depth = Math.floor((4 * records[offsets[0] + RECORD.words] - RECORD.levels) / LEVEL.bytes);
  if (depth < LEVELS) price.fill(Number.NaN, 0, count * SLOTS);
  for (let row = 0; row < count; row++) {
    let at = offsets[row] + RECORD.levels;
    for (let slot = row * SLOTS; slot < row * SLOTS + depth; slot++, at += LEVEL.bytes) {
      readPrice(view, at + LEVEL.bidPrice, price, slot);
      readPrice(view, at + LEVEL.askPrice, price, slot + LEVELS);
      size[slot] = view.getUint32(at + LEVEL.bidSize, true);
      size[slot + LEVELS] = view.getUint32(at + LEVEL.askSize, true);
    }
  }
}
