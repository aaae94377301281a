import type { RowBatch, RowSource } from '../rows.ts';
import { DuplicateRowsCheck } from './duplicate-rows.ts';
import { Float32PricesCheck } from './float32-prices.ts';
import { RoundedTimesCheck } from './rounded-times.ts';

/** Looks for damage that no single row shows, and throws an `InputError` on finding it. */
export interface SourceCheck {
  add(batch: RowBatch): void;
  finish(): void;
}

/** The batches of files that a worker thread has checked to their end. */
export const checkedBatches = new WeakSet<RowBatch>();

/** The checks for one reading of a source. On sound data, each stops looking after the first few rows. */
export function sourceChecks({ name, format }: Pick<RowSource, 'name' | 'format'>): SourceCheck[] {
  return [new DuplicateRowsCheck(name), new Float32PricesCheck(name), new RoundedTimesCheck(name, format)];
}
