import { formatCount, InputError } from './errors.ts';

/** Input past any of these is refused as soon as it is met. */
export const LIMITS = Object.freeze({
  /** Characters in one line of a text file. */
  lineLength: 1 << 20,
  /** Lines above a text file's first row of data. */
  titleLines: 100,
  /** Bytes in a DBN header. */
  headerBytes: 64 << 20,
  /** Books in one file, and in all files together. */
  books: 100_000,
  /** Series in all files together. */
  series: 1_000_000,
  /** Ticks between a series' reference price and any of its best quotes. */
  ticks: 2 ** 30 - 1,
});

/** Refuses a file that brings the number of books past the limit. */
export function checkBookCount(count: number, file: string): void {
  if (count > LIMITS.books) {
    const reason = `more than ${formatCount(LIMITS.books)} books, which is the limit. Download fewer symbols.`;
    throw new InputError(reason, { file });
  }
}
