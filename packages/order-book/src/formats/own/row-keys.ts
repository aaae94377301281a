import type { RowBatch } from '../../rows.ts';
import { BookColumns } from '../../table/book-columns.ts';
import type { RowReader } from '../../table/row-reader.ts';
import { headerError, type Table } from '../../table/table.ts';
import { partitionValue, SYMBOLS, symbolFromPath } from './file-symbol.ts';
import { findZone } from './local-time.ts';
import {
  type ColumnMapping,
  type ColumnRole,
  findColumn,
  howToMap,
  listColumns,
  onlyColumn,
  type TableOptions,
} from './options.ts';
import { TimeColumn } from './time-column.ts';

/** The columns that say when a row was, and of which book. */
export type KeyColumns = { time: number } & Partial<
  Record<'exchangeTime' | 'date' | 'symbol' | 'venue', number>
>;

/** The names of time columns, without separators and without a suffix that gives the unit or says UTC. */
const TIME = '(?:time|timestamp|datetime|ts)';
const RECEIVED = '(?:local|recv|receive|received|receipt|arrival|capture|collection)';
const AT_EXCHANGE = '(?:exchange|exch|transact|transaction|origin|source)';
const RECEIVE_TIME = new RegExp(`^(${RECEIVED}${TIME}|ts${RECEIVED}|receivedat|tsinit)$`);
const EXCHANGE_TIME = new RegExp(`^(${AT_EXCHANGE}${TIME}|ts${AT_EXCHANGE}|tsevent)$`);
const ANY_TIME = new RegExp(`^((?:event|quote|trade|system|update|unix|epoch)?${TIME}|t|epoch|timem)$`);
const SUFFIX = /(?:_\(?(s|ms|us|ns|utc)\)?)$/;
const INDEX = /^(|__index_level_0__)$/;

const VENUES = ['exchange', 'venue', 'exch', 'ex', 'mic'];

function hasName(table: Table, column: number, pattern: RegExp): boolean {
  return pattern.test(table.columns[column].replace(SUFFIX, '').replace(/[_.]/g, ''));
}

/** Whether a column's name says that it is the time at which rows were received. */
export function isReceiveTime(table: Table, column: number): boolean {
  return hasName(table, column, RECEIVE_TIME);
}

/** Finds the columns of the times and of the book's name. `timeRole` is the role that the user can map the time to. */
export function findKeyColumns(
  table: Table,
  mapping: ColumnMapping,
  timeRole: 'time' | 'tradeTime',
): KeyColumns {
  let time = findColumn(table, mapping, timeRole);
  let exchangeTime = findColumn(table, mapping, 'exchangeTime');
  const date = findColumn(table, mapping, 'date', ['date']);
  const named = (pattern: RegExp): number[] =>
    [...table.columns.keys()].filter(
      (column) => column !== time && column !== exchangeTime && hasName(table, column, pattern),
    );
  const only = (role: ColumnRole, pattern: RegExp): number | undefined =>
    onlyColumn(table, role, named(pattern));

  time ??= only(timeRole, RECEIVE_TIME) ?? only(timeRole, ANY_TIME);
  exchangeTime ??= only('exchangeTime', EXCHANGE_TIME);
  // Beside a receive time, a column that is just called the time is the exchange's.
  if (time !== undefined && isReceiveTime(table, time)) exchangeTime ??= only('exchangeTime', ANY_TIME);
  // pandas keeps the times in an index that may have no name.
  const index = table.columns.findIndex((name, column) => INDEX.test(name) && !table.isNumeric?.[column]);
  time ??= exchangeTime ?? date ?? (index < 0 ? undefined : index);
  if (time === undefined) {
    throw headerError(
      table,
      `none of the columns ${listColumns(table)} is named like a time. Name it with ${howToMap(timeRole)}.`,
    );
  }
  return {
    time,
    exchangeTime: exchangeTime === time ? undefined : exchangeTime,
    date: date === time ? undefined : date,
    symbol: findColumn(table, mapping, 'symbol', SYMBOLS),
    venue: findColumn(table, mapping, 'venue', VENUES),
  };
}

/** Reads the times and the book of each row of a user's own table. */
export class RowKeys {
  readonly bookColumns: BookColumns;
  private readonly time: TimeColumn;
  private readonly exchangeTime: TimeColumn | undefined;

  constructor(table: Table, reader: RowReader, columns: KeyColumns, options: TableOptions) {
    function timeColumn(column: number): TimeColumn {
      const suffix = SUFFIX.exec(table.columns[column])?.[1];
      const fromName =
        suffix === 'utc'
          ? { timeZone: 'UTC' }
          : { timeUnit: options.timeUnit ?? (suffix as TableOptions['timeUnit']) };
      return new TimeColumn(reader, column, columns.date ?? partitionValue(table.file.name, ['date']), {
        ...options,
        ...fromName,
      });
    }
    this.time = timeColumn(columns.time);
    this.exchangeTime = columns.exchangeTime === undefined ? undefined : timeColumn(columns.exchangeTime);
    const zone = findZone(options.timeZone ?? '');
    this.bookColumns = new BookColumns(reader, columns, {
      symbol: options.symbol?.trim() ?? symbolFromPath(table.file.name),
      venue: partitionValue(table.file.name, VENUES) ?? '',
      calendar: zone && { timeZone: zone.name },
    });
  }

  /** Writes the current row's times and book into a batch. */
  decode(batch: RowBatch, row: number): void {
    batch.time[row] = this.time.read();
    if (this.exchangeTime) batch.exchangeTime[row] = this.exchangeTime.readOptional();
    batch.book[row] = this.bookColumns.index();
  }
}
