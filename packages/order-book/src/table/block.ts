import type { TimeUnit } from '../text/times.ts';

/** What {@link RowBlock.numbers} gives for a cell whose text must be parsed. */
export const NOT_PLAIN = Number.POSITIVE_INFINITY;

/**
 * Consecutive rows of a table in any file format. A block is never empty. Whole columns are converted at once,
 * which is fast, and the rare cell that is not in the plain form is left to the parsers of text.
 */
export interface RowBlock {
  readonly count: number;
  /** The share of the file read so far. */
  readonly progress: number;
  /** For each row, a number of its first cells that are known to equal those of the row before. */
  readonly repeats?: Int32Array;
  /** Where a row is in the file, such as `line 12`. */
  place(row: number): string;
  /** One cell as text. */
  cell(row: number, column: number): string;
  /** A column as text, without surrounding space. */
  texts(column: number): string[];
  /** A column's plain numbers, with NaN for an empty cell. `hasPoint` says that a point is the decimal mark. */
  numbers(column: number, hasPoint: boolean): Float64Array;
  /** A column's counts of `unit` from 2001 to 2255 as nanoseconds, with 0 for any other cell. */
  times(column: number, unit: TimeUnit): BigInt64Array;
}
