import { InputError } from '../../errors.ts';
import type { DataFile } from '../../io/file.ts';
import { type Book, LEVELS, ROW_FLAG, type RowBatch, type RowSource, SLOTS } from '../../rows.ts';
import { type Block, type Layout, optionalColumn, readCsv, requireColumn } from '../../text/csv.ts';
import type { Cursor } from '../../text/cursor.ts';
import { isNumber, plainNumber } from '../../text/numbers.ts';
import { decodeTable, type RowDecoder } from '../../text/table.ts';
import { isMissingTime } from '../../text/times.ts';
import { DatabentoBooks, inVendorCase } from './books.ts';
import { ASK_FOR_MBP10 } from './dbn-header.ts';
import { replaceReceiveTime, setEvent, toRowFlags } from './event.ts';
import type { FindSymbology, Symbology } from './symbology.ts';

/** 2^63 - 1, the raw form of an empty level, less room for a spreadsheet's rounding of it. */
const NO_PRICE = 9.2e18;
/** Whole prices from here up are taken for raw ones, of 0.001 or more. */
const SMALLEST_RAW_PRICE = 1e6;
const LARGEST_DECIMAL_PRICE = 1e9;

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

function findColumns(layout: Layout, file: string): Columns {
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

/** Whether the first rows' prices count units of 1e-9. Times do not tell: their style is chosen apart. */
function hasRawPrices(cursor: Cursor, columns: number[]): boolean {
  const read = (column: number): { text: string; price: number } => ({
    text: cursor.text(column),
    price: cursor.number(column, NO_PRICE),
  });
  const cells = cursor.mapSample(() => columns.map(read)).flat();
  if (cells.some(({ text, price }) => Math.abs(price % 1) > 0 || /[.,]\d{9}$/.test(text))) return false;
  return cells.some(({ text, price }) =>
    Number.isNaN(price) ? isNumber(text) : Math.abs(price) >= SMALLEST_RAW_PRICE,
  );
}

class DatabentoDecoder implements RowDecoder {
  readonly books: Book[];
  private readonly directory: DatabentoBooks;
  private readonly raw: boolean;

  constructor(
    file: string,
    private readonly columns: Columns,
    private readonly cursor: Cursor,
    private readonly symbology: Symbology | undefined,
  ) {
    this.directory = new DatabentoBooks(file);
    this.books = this.directory.books;
    cursor.checkTimesAreWhole(columns.time, 'nanoseconds');
    this.raw = hasRawPrices(cursor, columns.prices);
  }

  decode(batch: RowBatch, row: number): void {
    const { columns, cursor } = this;
    const action = this.letter(columns.action, 'ACMRTFN');
    const publisher = cursor.count(columns.publisher);
    batch.flags[row] = toRowFlags(this.flags(), action, publisher);
    batch.exchangeTime[row] = cursor.optionalTime(columns.exchangeTime, 'nanoseconds');
    const isReplaced =
      batch.flags[row] & ROW_FLAG.badTime &&
      isMissingTime(cursor.text(columns.time)) &&
      replaceReceiveTime(batch, row);
    if (!isReplaced) batch.time[row] = cursor.time(columns.time, 'nanoseconds');
    batch.book[row] = this.bookIndex(batch, row, publisher);
    setEvent(batch, row, action, this.letter(columns.side, 'ABN'), cursor.count(columns.size));
    for (let slot = 0; slot < SLOTS; slot++) {
      const price = this.price(columns.prices[slot]);
      if (Number.isNaN(price) && slot % LEVELS > 0) this.checkLevelIsEmpty(slot);
      batch.price[row * SLOTS + slot] = price;
      batch.size[row * SLOTS + slot] = Number.isNaN(price) ? 0 : cursor.count(columns.sizes[slot]);
    }
  }

  /** Market orders give a size with no price, but only at the top of the book. Lower down, a cell was lost. */
  private checkLevelIsEmpty(slot: number): void {
    const { columns, cursor } = this;
    if (cursor.number(columns.sizes[slot]) > 0) {
      throw cursor.fault(
        columns.prices[slot],
        'is missing, though the level has a size. Mend or remove the line.',
      );
    }
  }

  private bookIndex(batch: RowBatch, row: number, publisher: number): number {
    const { columns, cursor, directory } = this;
    const instrument = cursor.count(columns.instrument);
    if (publisher > 0xffff) throw cursor.fault(columns.publisher, 'is too large. Mend or remove the line.');
    const symbol = columns.symbol === undefined ? '' : cursor.text(columns.symbol);
    const index = directory.find(instrument, publisher, batch.timeHalves, row);
    if (index === undefined) {
      return directory.name(
        instrument,
        publisher,
        inVendorCase(symbol) || this.symbology?.symbolOn(instrument, directory.day),
      );
    }

    // The symbol is the last column, so this is how a file cut inside it shows.
    const [known] = this.books[index].symbol.split(' #');
    if (columns.symbol !== undefined && symbol !== known && symbol.toUpperCase() !== known.toUpperCase()) {
      if (symbol === '' && (this.symbology || this.books[index].isUnnamed)) return index;
      const complaint = `differs from ${known}, which this instrument_id had before. The file may be cut short.`;
      throw cursor.fault(columns.symbol, complaint);
    }
    return index;
  }

  /** The row's flags, or NaN if it has none. Older exports print the byte as signed. */
  private flags(): number {
    const { columns, cursor } = this;
    if (columns.flags === undefined) return Number.NaN;
    const flags = cursor.number(columns.flags);
    if (Number.isNaN(flags) || (Number.isInteger(flags) && flags >= -128 && flags <= 255)) return flags;
    throw cursor.fault(columns.flags, 'is not a whole number from 0 to 255. Mend or remove the line.');
  }

  private letter(column: number, allowed: string): number {
    const letter = this.cursor.text(column).toUpperCase();
    if (letter.length !== 1 || !allowed.includes(letter)) {
      throw this.cursor.fault(column, `is not one of ${[...allowed].join(', ')}. Mend or remove the line.`);
    }
    return letter.charCodeAt(0);
  }

  private price(column: number): number {
    const { cursor } = this;
    const value = cursor.number(column, NO_PRICE);
    if (Number.isNaN(value)) return value;
    const magnitude = Math.abs(value);
    if (this.raw ? !Number.isInteger(value) : magnitude >= LARGEST_DECIMAL_PRICE) {
      const style = this.raw ? 'whole units of 1e-9' : 'decimals';
      throw cursor.fault(column, `breaks with the first rows, whose prices are ${style}. Keep to one style.`);
    }
    // Rounding to the vendor's nine decimals removes what arithmetic in floats has added.
    if (!this.raw) return magnitude < 1e6 ? Math.round(value * 1e9) / 1e9 : value;
    if (Number.isSafeInteger(value)) return value / 1e9;
    const [digits, exponent = '0'] = plainNumber(cursor.text(column), cursor.mark).split(/e/i);
    return Number(`${digits}e${Number(exponent) - 9}`);
  }
}

/** Databento MBP-10 rows from any text that can be laid out as the vendor's CSV columns. */
export function databentoTextSource(
  file: DataFile,
  format: string,
  layout: Layout,
  blocks: (signal?: AbortSignal) => AsyncIterable<Block>,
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
        (cursor) => new DatabentoDecoder(name, columns, cursor, symbology),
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
  layout: Layout,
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
