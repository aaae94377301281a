import { formatCount, InputError, limitError, quote } from './errors.ts';

/** Input that exceeds one of these limits is refused as soon as it is seen. */
export const LIMITS = Object.freeze({
  /** Characters in one line of a text file. */
  lineLength: 1 << 20,
  /** Lines above a text file's first row of data. */
  titleLines: 100,
  /** Characters in those lines together. */
  titleLength: 4 << 20,
  /** Characters in a file's empty lines and repeated headers, plus 1,024 per row. A line counts as at least 32. */
  fillerLength: 64 << 20,
  /** How many times its size on disk a compressed file may expand to, once it is past `uncheckedBytes`. */
  compressionRatio: 500,
  /** Bytes that any compressed file may expand to. */
  uncheckedBytes: 64 << 20,
  /** Files and folders in one zip. */
  zipEntries: 100_000,
  /** Characters in a symbol or a venue. */
  nameLength: 256,
  /** Symbol mappings in a DBN header or a symbology.json. */
  symbolMappings: 1_000_000,
  /** Bytes in a DBN header, a symbology.json or a Parquet footer. */
  headerBytes: 64 << 20,
  /** Books in one file, and in all files together. */
  books: 100_000,
  /** Price levels on one side of a book that is built from level updates. */
  bookLevels: 250_000,
  /** Trades that were read while looking for another book's, and are held until their own book is reached. */
  waitingTrades: 1 << 24,
  /** Bytes in one page of a Parquet file, once it is unpacked. A value counts as at least 8. */
  pageBytes: 128 << 20,
  /** Extra columns that are loaded at once. */
  extraColumns: 1024,
  /** Series in all files together. */
  series: 1_000_000,
  /** Ticks between a series' reference price and any of its best quotes. */
  ticks: 2 ** 30 - 1,
});

/** Refuses a file that brings the number of books past the limit. */
export function checkBookCount(count: number, file: string): void {
  if (count > LIMITS.books) {
    throw limitError(`the data has more than ${formatCount(LIMITS.books)} books`, 'Download fewer symbols.', {
      file,
    });
  }
}

/** Refuses a symbol or venue that is too long. */
export function checkName(name: string, file: string): void {
  if (name.length > LIMITS.nameLength) {
    throw limitError(
      `the symbol or venue ${quote(name)} is longer than ${LIMITS.nameLength} characters`,
      'Shorten it.',
      { file },
    );
  }
}

/** Refuses a decompression bomb: a file that expands far more than market data does. */
export function checkExpansion(
  expandedBytes: number,
  diskBytes: number,
  file: string,
  advice = 'If it really is market data, unpack it first.',
): void {
  if (expandedBytes > Math.max(LIMITS.uncheckedBytes, LIMITS.compressionRatio * diskBytes)) {
    throw limitError(`it expands to more than ${LIMITS.compressionRatio} times its size`, advice, { file });
  }
}

/** Limits the lines of a text file that hold no row, so that reading takes time in proportion to the rows. */
export class FillerLimit {
  private allowance: number = LIMITS.fillerLength;

  constructor(private readonly file: string) {}

  addRows(count: number): void {
    this.allowance += 1024 * count;
  }

  addFiller(length: number, line: number): void {
    this.allowance -= Math.max(32, length);
    if (this.allowance >= 0) return;
    const limit = `${formatCount(LIMITS.fillerLength / 32)} lines or ${LIMITS.fillerLength >> 20} MiB`;
    throw new InputError(`the file has too many lines with no data: the limit is ${limit}. Remove them.`, {
      file: this.file,
      place: `line ${line}`,
    });
  }
}
