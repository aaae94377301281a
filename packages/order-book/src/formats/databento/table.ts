import { InputError } from '../../errors.ts';
import { type Book, LEVELS, ROW_FLAG, type RowBatch, type RowSource, SLOTS } from '../../rows.ts';
import { ExtraColumns } from '../../table/extra-columns.ts';
import type { RowReader } from '../../table/row-reader.ts';
import {
  decodeTable,
  hasColumns,
  optionalColumn,
  type RowDecoder,
  requireColumn,
  type Table,
} from '../../table/table.ts';
import { isNumber, plainNumber } from '../../text/numbers.ts';
import { isMissingTime } from '../../text/times.ts';
import { DatabentoBooks, inVendorCase } from './books.ts';
import { ACTION } from './dbn-layout.ts';
import { replaceReceiveTime, setEvent, setSample, toRowFlags } from './event.ts';
import { ASK_FOR_BOOKS, BBO, contentsOf, MBP1, MBP10, type Schema, TRADES } from './schemas.ts';
import type { FindSymbology, Symbology } from './symbology.ts';

/** A raw price of 2^63 - 1 marks an empty level. This is a little lower, in case a spreadsheet rounded it. */
const NO_PRICE = 9.2e18;
/** Integer prices from here up are taken to be raw units of 1e-9, which makes them 0.001 or more. */
const MIN_RAW_PRICE = 1e6;
const MAX_DECIMAL_PRICE = 1e9;

/** The vendor's columns that are not read. They are not extra columns, because a DBN file would not offer them. */
const UNUSED = /^(ts_(event|in_delta|out)|rtype|side|size|price|depth|sequence|(bid|ask)_ct_0\d)$/;
/** This many trades in a row, with no change of the book at all, show that a file is TBBO. */
const MIN_TBBO_ROWS = 10;

/** The names of one field's columns: the bids, and then the asks. */
export function levelColumns(field: 'px' | 'sz', depth: number): string[] {
  return ['bid', 'ask'].flatMap((side) =>
    Array.from({ length: depth }, (_, level) => `${side}_${field}_0${level}`),
  );
}

type Columns = {
  time: number;
  exchangeTime: number | undefined;
  flags: number | undefined;
  publisher: number;
  instrument: number;
  /** A sample has no event. */
  event: { action: number; side: number; size: number } | undefined;
  symbol: number | undefined;
  prices: number[];
  sizes: number[];
};

function findColumns(table: Table, { depth, isSampled }: Schema): Columns {
  const column = (name: string): number => requireColumn(table, name);
  return {
    time: column('ts_recv'),
    exchangeTime: isSampled ? undefined : optionalColumn(table, 'ts_event'),
    flags: optionalColumn(table, 'flags'),
    publisher: column('publisher_id'),
    instrument: column('instrument_id'),
    event: isSampled ? undefined : { action: column('action'), side: column('side'), size: column('size') },
    symbol: optionalColumn(table, 'symbol'),
    prices: levelColumns('px', depth).map(column),
    sizes: levelColumns('sz', depth).map(column),
  };
}

/** TBBO has the columns of MBP-1, but only the rows of trades, each with the book from before it. */
function checkIsNotTbbo(reader: RowReader, action: number): void {
  const actions = reader.sample.texts(action);
  if (actions.length >= MIN_TBBO_ROWS && actions.every((text) => text.toUpperCase() === 'T')) {
    const cause =
      'its first rows are all trades, so it looks like the schema TBBO, which leaves out every other change';
    throw new InputError(`${cause}. ${ASK_FOR_BOOKS}`, { file: reader.file });
  }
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
    private readonly columns: Columns,
    private readonly reader: RowReader,
    private readonly symbology: Symbology | undefined,
  ) {
    this.directory = new DatabentoBooks(reader.file);
    this.books = this.directory.books;
    reader.checkTimePrecision(columns.time, 'nanoseconds');
    if (columns.event && columns.prices.length === 2) checkIsNotTbbo(reader, columns.event.action);
    this.raw = hasRawPrices(reader, columns.prices);
  }

  decode(batch: RowBatch, row: number): void {
    const { columns, reader } = this;
    const { event, prices, sizes } = columns;
    const action = event ? this.letter(event.action, 'ACMRTFN') : ACTION.add;
    const publisher = reader.count(columns.publisher);
    if (event) {
      batch.flags[row] = toRowFlags(this.flags(), action, publisher);
      batch.exchangeTime[row] = reader.optionalTime(columns.exchangeTime, 'nanoseconds');
    } else setSample(batch, row, this.flags());
    const isReplaced =
      batch.flags[row] & ROW_FLAG.badTime &&
      isMissingTime(reader.text(columns.time)) &&
      replaceReceiveTime(batch, row);
    if (!isReplaced) batch.time[row] = reader.time(columns.time, 'nanoseconds');
    batch.book[row] = this.bookIndex(batch, row, publisher);
    if (event) setEvent(batch, row, action, this.letter(event.side, 'ABN'), reader.count(event.size));
    const depth = prices.length / 2;
    if (depth < LEVELS) batch.price.fill(Number.NaN, row * SLOTS, (row + 1) * SLOTS);
    for (let index = 0; index < prices.length; index++) {
      const slot = index < depth ? index : index - depth + LEVELS;
      const price = this.price(prices[index]);
      if (Number.isNaN(price) && slot % LEVELS > 0) this.checkLevelIsEmpty(index);
      batch.price[row * SLOTS + slot] = price;
      batch.size[row * SLOTS + slot] = Number.isNaN(price) ? 0 : reader.count(sizes[index]);
    }
  }

  /** Market orders have a size but no price, and only at the top of the book. At deeper levels, a cell was lost. */
  private checkLevelIsEmpty(index: number): void {
    const { columns, reader } = this;
    if (reader.number(columns.sizes[index]) > 0) {
      throw reader.inputError(
        columns.prices[index],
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

/** Reads Databento's rows from any table that has the columns of the vendor's CSV. */
export async function databentoSource(
  table: Table,
  schema: Schema,
  symbology: Symbology | undefined,
): Promise<RowSource> {
  const columns = findColumns(table, schema);
  const unused = [...table.columns.keys()].filter((column) => UNUSED.test(table.columns[column]));
  const extra = await ExtraColumns.of(table, [columns, unused]);
  const createDecoder = (reader: RowReader): RowDecoder => new DatabentoDecoder(columns, reader, symbology);
  return {
    name: table.file.name,
    format: `databento-${table.encoding}`,
    bytes: table.file.size,
    ...contentsOf(schema),
    extraColumns: extra.names,
    batches: (signal, chosen) => decodeTable(table, columns, createDecoder, signal, extra.positions(chosen)),
  };
}

/** Whether a table is Databento's. One that has kept only the times and the levels is read as a user's own. */
export function isDatabentoTable(table: Table): boolean {
  const isNamedLikeIt = ['ts_recv', 'ts_event', 'bid_px_00'].some((name) => hasColumns(table, name));
  return isNamedLikeIt && (hasColumns(table, 'publisher_id') || hasColumns(table, 'action'));
}

function findSchema(table: Table): Schema {
  function refuse(contents: string): never {
    throw new InputError(`this Databento table holds ${contents}. ${ASK_FOR_BOOKS}`, {
      file: table.file.name,
    });
  }
  if (table.columns.some((name) => /^(bid|ask)_px_0[1-9]$/.test(name))) return MBP10;
  if (hasColumns(table, 'bid_pb_00')) refuse('quotes consolidated over several venues (CMBP-1 or CBBO)');
  if (hasColumns(table, 'bid_px_00')) return hasColumns(table, 'action') ? MBP1 : BBO;
  if (hasColumns(table, 'order_id')) refuse('single orders (MBO)');
  if (hasColumns(table, 'open')) refuse('bars (OHLCV)');
  return hasColumns(table, 'action', 'side', 'size') ? TRADES : refuse('no book levels');
}

/** A Databento file in CSV or Parquet, as the vendor or pandas wrote it. */
export async function databentoTableSource(table: Table, findSymbology: FindSymbology): Promise<RowSource> {
  const schema = findSchema(table);
  return databentoSource(table, schema, hasColumns(table, 'symbol') ? undefined : await findSymbology());
}
