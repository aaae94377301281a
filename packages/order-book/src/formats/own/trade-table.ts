import { basename, dirname } from 'node:path';
import { EVENT, type RowSource, SLOTS } from '../../rows.ts';
import { booleanColumn, ChoiceColumn } from '../../table/choice-column.ts';
import type { RowReader } from '../../table/row-reader.ts';
import { decodeTable, headerError, type RowDecoder, type Table } from '../../table/table.ts';
import {
  type ColumnMapping,
  type ColumnRole,
  columnsNamed,
  findColumn,
  howToMap,
  listColumns,
  type TableOptions,
} from './options.ts';
import { findKeyColumns, isReceiveTime, RowKeys } from './row-keys.ts';

const SIZES = ['size', 'amount', 'qty', 'quantity', 'volume', 'trade_size', 'trade_qty'];
/** Binance says instead whether the buyer's order was the resting one. */
const BUYER_IS_MAKER = ['is_buyer_maker', 'isbuyermaker', 'buyer_maker'];
const SIDES = [...BUYER_IS_MAKER, 'aggressor_side', 'aggressor', 'taker_side', 'trade_side', 'side'];
/** Only trades have these. A time, a side, a price and a size could as well be an update of a level. */
const TRADE_COLUMNS = [
  ...SIDES.slice(0, -1),
  'trade_id',
  'agg_trade_id',
  'trdmatchid',
  'trade_size',
  'trade_qty',
];
const SIGNS = {
  buy: 1,
  b: 1,
  1: 1,
  '1.0': 1,
  '-1.0': -1,
  '+1': 1,
  sell: -1,
  s: -1,
  '-1': -1,
  unknown: 0,
  none: 0,
  n: 0,
  '': 0,
};

function hasMapped(table: Table, mapping: ColumnMapping, role: ColumnRole): boolean {
  return mapping[role] !== undefined && columnsNamed(table, mapping[role] as string).length > 0;
}

function hasAny({ columns }: Table, names: string[]): boolean {
  return names.some((name) => columns.includes(name));
}

function isNamedAsTrades({ file: { name } }: Table): boolean {
  return /trades?(?![a-z])/i.test(basename(name)) || /^trades?$/i.test(basename(dirname(name)));
}

/** Whether a table holds trades even though it has levels, which are then just the quotes at each trade. */
export function isTradesWithQuotes(table: Table): boolean {
  const isNamedAsBook = /book|quote|depth|lob/i.test(basename(table.file.name));
  return isNamedAsTrades(table) && !isNamedAsBook && hasAny(table, SIZES) && hasAny(table, SIDES);
}

/** Whether a table that has no levels holds trades, by its columns or by its path. */
export function isTradeTable(table: Table, mapping: ColumnMapping): boolean {
  if (hasMapped(table, mapping, 'tradeSize') || hasMapped(table, mapping, 'tradeVolume')) return true;
  return (
    hasAny(table, SIZES) &&
    !hasAny(table, ['open', 'order_id']) &&
    (isNamedAsTrades(table) || hasAny(table, TRADE_COLUMNS))
  );
}

/** Returns a function that reads the current row's size, positive if a buyer initiated the trade. */
function volumeReader(table: Table, reader: RowReader, size: number, side: number | undefined): () => number {
  if (side === undefined) return () => reader.number(size);
  if (BUYER_IS_MAKER.includes(table.columns[side])) {
    const isSale = booleanColumn(reader, side);
    return () => (isSale.read() ? -1 : 1) * reader.amount(size);
  }
  const sign = new ChoiceColumn(
    reader,
    side,
    SIGNS,
    'buy, sell, b, s, 1, -1 or unknown',
    'Write the whole column in those words.',
  );
  return () => {
    if (reader.number(size) < 0)
      throw reader.inputError(
        size,
        `is negative. If the sizes are signed, say so with ${howToMap('tradeVolume', table.names[size])}.`,
      );
    return sign.read() * reader.amount(size);
  };
}

/** A table with one trade in each row. Tardis's, Binance's and Bybit's have usual names, and are read here too. */
export function tradeTableSource(table: Table, options: TableOptions): RowSource {
  const { columns: given = {} } = options;
  // The roles that books have too were perhaps named only for them.
  const shared = (['date', 'symbol', 'venue', 'exchangeTime'] as const).filter(
    (role) => !hasMapped(table, given, role),
  );
  const mapping: ColumnMapping = {
    ...given,
    ...Object.fromEntries(shared.map((role) => [role, undefined])),
    tradeTime: given.tradeTime ?? (hasMapped(table, given, 'time') ? given.time : undefined),
  };
  const keys = findKeyColumns(table, mapping, 'tradeTime');
  const isSigned = hasMapped(table, mapping, 'tradeVolume');
  const size = findColumn(table, mapping, isSigned ? 'tradeVolume' : 'tradeSize', SIZES) as number;
  const side = isSigned ? undefined : findColumn(table, mapping, 'tradeSide', SIDES);
  if (!isSigned && side === undefined) {
    throw headerError(
      table,
      `it looks like a table of trades, but none of the columns ${listColumns(table)} is named like their side. ` +
        `Name it with ${howToMap('tradeSide')}, or name a signed size with ${howToMap('tradeVolume')}.`,
    );
  }

  function createDecoder(reader: RowReader): RowDecoder {
    const rowKeys = new RowKeys(table, reader, { ...keys, exchangeTime: undefined }, options);
    const readVolume = volumeReader(table, reader, size, side);
    return {
      books: rowKeys.bookColumns.books,
      decode(batch, row) {
        rowKeys.decode(batch, row);
        batch.event[row] = EVENT.trade;
        batch.tradeVolume[row] = readVolume();
        batch.price.fill(Number.NaN, row * SLOTS, (row + 1) * SLOTS);
      },
    };
  }
  return {
    name: table.file.name,
    format: 'trades',
    bytes: table.file.size,
    // A time that may be the exchange's must not be compared with receive times: the trade would be seen too soon.
    tradeClock: keys.exchangeTime !== undefined || isReceiveTime(table, keys.time) ? 'receive' : 'exchange',
    batches: (signal) => decodeTable(table, [keys, size, side], createDecoder, signal),
  };
}
