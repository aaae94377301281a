import { InputError } from '../../errors.ts';
import type { DataFile } from '../../io/file.ts';
import { type Book, LEVELS, ROW_FLAG, type RowBatch, type RowSource, SLOTS } from '../../rows.ts';
import { type CsvLayout, optionalColumn, type RowBlock, readCsv, requireColumn } from '../../text/csv.ts';
import { isNumber, plainNumber } from '../../text/numbers.ts';
import type { RowReader } from '../../text/row-reader.ts';
import { decodeTable, type RowDecoder } from '../../text/table.ts';
import { isMissingTime } from '../../text/times.ts';
import { DatabentoBooks, inVendorCase } from './books.ts';
import { ASK_FOR_MBP10 } from './dbn-header.ts';
import { replaceReceiveTime, setEvent, toRowFlags } from './event.ts';
import type { FindSymbology, Symbology } from './symbology.ts';

/** A raw price of 2^63 - 1 marks an empty level. This is a little lower, in case a spreadsheet rounded it. */
const NO_PRICE = 9.2e18;
/** Integer prices from here up are taken to be raw units of 1e-9, which makes them 0.001 or more. */
const MIN_RAW_PRICE = 1e6;
const MAX_DECIMAL_PRICE = 1e9;

/** The names of one field's columns, in the order of a batch's slots. */
export function levelColumns(field: 'px' | 'sz'): string[] {
  return ['bid', 'ask'].flatMap((side) =>
    Array.from({ length: LEVELS }, (_, level) => `${side}_${field}_0${level}`),
  );
}

interface Columns {
  time: number;
  exchangeTime: number | undefined;
  flags: number | undefined;
  publisher: number;
  instrument: number;
  action: number;
  side: number;
  size: number;
  symbol: number | undefined;
  prices: number[];
  sizes: number[];
}

function findColumns(layout: CsvLayout, file: string): Columns {
  const column = (name: string): number => requireColumn(layout, name, file);
  return {
    time: column('ts_recv'),
    exchangeTime: optionalColumn(layout, 'ts_event', file),
    flags: optionalColumn(layout, 'flags', file),
    publisher: column('publisher_id'),
    instrument: column('instrument_id'),
    action: column('action'),
    side: column('side'),
    size: column('size'),
    symbol: optionalColumn(layout, 'symbol', file),
    prices: levelColumns('px').map(column),
    sizes: levelColumns('sz').map(column),
  };
}

/**
 * Whether the first rows' prices are raw units of 1e-9. The times give no hint, as their style is a separate
 * option.
 */
function hasRawPrices(reader: RowReader, columns: number[]): boolean {
  const read = (column: number): { text: string; price: number } => ({
    text: reader.text(column),
    price: reader.number(column, NO_PRICE),
  });
  const cells = reader.mapSample(() => columns.map(read)).flat();
  if (cells.some(({ text, price }) => Math.abs(price % 1) > 0 || /[.,]\d{9}$/.test(text))) return false;
  return cells.some(({ text, price }) =>
    Number.isNaN(price) ? isNumber(text) : Math.abs(price) >= MIN_RAW_PRICE,
  );
}

class DatabentoDecoder implements RowDecoder {
  readonly books: Book[];
  private readonly directory: DatabentoBooks;
  private readonly raw: boolean;

  constructor(
    file: string,
    private readonly columns: Columns,
    private readonly reader: RowReader,
    private readonly symbology: Symbology | undefined,
  ) {
    this.directory = new DatabentoBooks(file);
    this.books = this.directory.books;
    reader.checkTimePrecision(columns.time, 'nanoseconds');
    this.raw = hasRawPrices(reader, columns.prices);
  }

  decode(batch: RowBatch, row: number): void {
    const { columns, reader } = this;
    const action = this.letter(columns.action, 'ACMRTFN');
    const publisher = reader.count(columns.publisher);
    batch.flags[row] = toRowFlags(this.flags(), action, publisher);
    batch.exchangeTime[row] = reader.optionalTime(columns.exchangeTime, 'nanoseconds');
    const isReplaced =
      batch.flags[row] & ROW_FLAG.badTime &&
      isMissingTime(reader.text(columns.time)) &&
      replaceReceiveTime(batch, row);
    if (!isReplaced) batch.time[row] = reader.time(columns.time, 'nanoseconds');
    batch.book[row] = this.bookIndex(batch, row, publisher);
    setEvent(batch, row, action, this.letter(columns.side, 'ABN'), reader.count(columns.size));
    for (let slot = 0; slot < SLOTS; slot++) {
      const price = this.price(columns.prices[slot]);
      if (Number.isNaN(price) && slot % LEVELS > 0) this.checkLevelIsEmpty(slot);
      batch.price[row * SLOTS + slot] = price;
      batch.size[row * SLOTS + slot] = Number.isNaN(price) ? 0 : reader.count(columns.sizes[slot]);
    }
  }

  /** Market orders have a size but no price, and only at the top of the book. At deeper levels, a cell was lost. */
  private checkLevelIsEmpty(slot: number): void {
    const { columns, reader } = this;
    if (reader.number(columns.sizes[slot]) > 0) {
      throw reader.inputError(
        columns.prices[slot],
        'is missing, though the level has a size. Fix or remove the line.',
      );
    }
  }

  private bookIndex(batch: RowBatch, row: number, publisher: number): number {
    const { columns, reader, directory } = this;
    const instrument = reader.count(columns.instrument);
    if (publisher > 0xffff)
      throw reader.inputError(columns.publisher, 'is too large. Fix or remove the line.');
    const symbol = columns.symbol === undefined ? '' : reader.text(columns.symbol);
    const index = directory.find(instrument, publisher, batch.timeHalves, row);
    if (index === undefined) {
      return directory.name(
        instrument,
        publisher,
        inVendorCase(symbol) || this.symbology?.symbolOn(instrument, directory.day),
      );
    }

    // The symbol is the last column, so a changed symbol can mean that the file was truncated inside it.
    const [known] = this.books[index].symbol.split(' #');
    if (columns.symbol !== undefined && symbol !== known && symbol.toUpperCase() !== known.toUpperCase()) {
      if (symbol === '' && (this.symbology || this.books[index].isUnnamed)) return index;
      const problem = `differs from ${known}, which this instrument_id had before. The file may be cut short.`;
      throw reader.inputError(columns.symbol, problem);
    }
    return index;
  }

  /** Returns the row's flags, or NaN if it has none. The byte may be printed as signed or unsigned. */
  private flags(): number {
    const { columns, reader } = this;
    if (columns.flags === undefined) return Number.NaN;
    const flags = reader.number(columns.flags);
    if (Number.isNaN(flags) || (Number.isInteger(flags) && flags >= -128 && flags <= 255)) return flags;
    throw reader.inputError(columns.flags, 'is not a whole number from 0 to 255. Fix or remove the line.');
  }

  private letter(column: number, allowed: string): number {
    const letter = this.reader.text(column).toUpperCase();
    if (letter.length !== 1 || !allowed.includes(letter)) {
      throw this.reader.inputError(
        column,
        `is not one of ${[...allowed].join(', ')}. Fix or remove the line.`,
      );
    }
    return letter.charCodeAt(0);
  }

  private price(column: number): number {
    const { reader } = this;
    const value = reader.number(column, NO_PRICE);
    if (Number.isNaN(value)) return value;
    const magnitude = Math.abs(value);
    if (this.raw ? !Number.isInteger(value) : magnitude >= MAX_DECIMAL_PRICE) {
      const style = this.raw ? 'whole units of 1e-9' : 'decimals';
      throw reader.inputError(
        column,
        `does not match the first rows, whose prices are ${style}. Use one style throughout the file.`,
      );
    }
    // Rounding to the vendor's nine decimals removes floating-point error.
    if (!this.raw) return magnitude < 1e6 ? Math.round(value * 1e9) / 1e9 : value;
    if (Number.isSafeInteger(value)) return value / 1e9;
    const [digits, exponent = '0'] = plainNumber(reader.text(column), reader.mark).split(/e/i);
    return Number(`${digits}e${Number(exponent) - 9}`);
  }
}

/** Reads Databento MBP-10 rows from any text format that can be converted to the vendor's CSV columns. */
export function databentoTextSource(
  file: DataFile,
  format: string,
  layout: CsvLayout,
  blocks: (signal?: AbortSignal) => AsyncIterable<RowBlock>,
  symbology: Symbology | undefined,
): RowSource {
  const { name, size } = file;
  const columns = findColumns(layout, name);
  return {
    name,
    format,
    bytes: size,
    hasEveryEvent: true,
    batches: (signal) =>
      decodeTable(
        name,
        layout,
        blocks(signal),
        (reader) => new DatabentoDecoder(name, columns, reader, symbology),
      ),
  };
}

function guessSchema(columns: string[]): string {
  if (columns.includes('bid_px_00')) return 'only the best level (MBP-1, TBBO or BBO)';
  if (columns.includes('order_id')) return 'single orders (MBO)';
  if (columns.includes('open')) return 'bars (OHLCV)';
  return columns.includes('action') ? 'trades' : 'no book levels';
}

/** A Databento MBP-10 file in CSV, as the vendor or pandas wrote it. */
export async function databentoCsvSource(
  file: DataFile,
  layout: CsvLayout,
  findSymbology: FindSymbology,
): Promise<RowSource> {
  if (!layout.columns.some((name) => /^(bid|ask)_px_0[1-9]$/.test(name))) {
    const cause = `this Databento CSV holds ${guessSchema(layout.columns)}, not MBP-10`;
    throw new InputError(`${cause}. ${ASK_FOR_MBP10}`, { file: file.name });
  }
  const symbology = layout.columns.includes('symbol') ? undefined : await findSymbology();
  return databentoTextSource(
    file,
    'databento-csv',
    layout,
    (signal) => readCsv({ ...file, signal }, layout),
    symbology,
  );
}
