import { check, isListOf } from '../../arguments.ts';
import { formatList, InputError, quote } from '../../errors.ts';
import { columnName, headerError, type Table } from '../../table/table.ts';
import { findZone } from './local-time.ts';

/** The parts that the columns of your own tables can play, and what each means. */
export const COLUMN_ROLES = Object.freeze({
  time: 'when the row was received',
  exchangeTime: 'when it happened at the exchange',
  date: 'the date, if the times have none',
  symbol: 'the symbol',
  venue: 'the venue',
  bidPrice: "the bids' prices",
  bidSize: "the bids' sizes",
  askPrice: "the asks' prices",
  askSize: "the asks' sizes",
  tradeVolume: 'the volume bought minus the volume sold',
  tradeTime: "a trade's time",
  tradeSize: "a trade's size",
  tradeSide: 'whether a buyer or a seller initiated a trade',
});

/** A part that a column can play. */
export type ColumnRole = keyof typeof COLUMN_ROLES;

/** The roles that have one column per level. */
export const LEVEL_ROLES = ['bidPrice', 'bidSize', 'askPrice', 'askSize'] as const;

/** One of {@link LEVEL_ROLES}. */
export type LevelRole = (typeof LEVEL_ROLES)[number];

/**
 * The name of the column that plays each role. For levels it is a name with `{level}` in place of the number, or a
 * list of names from the best level on.
 */
export type ColumnMapping = { readonly [Role in ColumnRole]?: string | readonly string[] };

/** The units that times can be counted in, by their short names. */
export const TIME_UNITS = Object.freeze({
  s: 'seconds',
  ms: 'milliseconds',
  us: 'microseconds',
  ns: 'nanoseconds',
} as const);

/** What your own tables do not say about themselves. Vendors' files are not affected. */
export interface TableOptions {
  /** The symbol of a table that has no symbol column. By default, it comes from the file's path. */
  symbol?: string;
  /** The unit of times that are numbers. By default, it is the one that gives a date from 1990 to 2100. */
  timeUnit?: keyof typeof TIME_UNITS;
  /** The zone of times that have no offset, such as `America/New_York` or `UTC`. Trading days change at its midnight. */
  timeZone?: string;
  /** Columns whose names are not recognised. */
  columns?: ColumnMapping;
}

function isName(name: unknown): boolean {
  return typeof name === 'string' && name.trim() !== '';
}

/** Throws unless the options are valid. */
export function checkTableOptions(options: TableOptions): void {
  check(typeof options === 'object' && options !== null, 'table', 'an object', options);
  const { symbol, timeUnit, timeZone, columns = {} } = options;
  check(symbol === undefined || isName(symbol), 'table.symbol', 'a name', symbol);
  check(
    timeUnit === undefined || Object.keys(TIME_UNITS).includes(timeUnit),
    'table.timeUnit',
    's, ms, us or ns',
    timeUnit,
  );
  check(timeZone === undefined || typeof timeZone === 'string', 'table.timeZone', 'a string', timeZone);
  if (timeZone !== undefined && !findZone(timeZone))
    throw new InputError(
      `The time zone ${quote(timeZone)} is not known. Write it like America/New_York, UTC or +08:00.`,
    );
  check(typeof columns === 'object' && columns !== null, 'table.columns', 'an object', columns);
  for (const [role, names] of Object.entries(columns)) {
    const roles = Object.keys(COLUMN_ROLES);
    check(roles.includes(role), 'each key of table.columns', `one of ${roles.join(', ')}`, role);
    const mayBeList = LEVEL_ROLES.some((levelRole) => levelRole === role);
    const isValid = isName(names) || (mayBeList && isListOf(names as string[], isName) && names.length > 0);
    check(
      names === undefined || isValid,
      `table.columns.${role}`,
      mayBeList ? 'a name or a list of names' : 'a name',
      names,
    );
  }
}

/** Tells how to name a role's column, in words that serve both the command line and the library. */
export function howToMap(role: ColumnRole, example = 'NAME'): string {
  return `--column ${role}=${example} (the setting table.columns.${role})`;
}

/** Lists a table's columns, for a message. */
export function listColumns({ names }: Table, positions: Iterable<number> = names.keys()): string {
  return formatList([...positions].map((column) => quote(names[column])));
}

/** The positions of the columns with a name. An exact match is preferred to one in another letter case. */
export function columnsNamed({ names, columns }: Table, name: string): number[] {
  const exact = [...names.keys()].filter((column) => names[column] === name.trim());
  return exact.length > 0
    ? exact
    : [...columns.keys()].filter((column) => columns[column] === columnName(name));
}

/** Returns the only column among some that could play a role, if there is any. */
export function onlyColumn(table: Table, role: ColumnRole, found: number[]): number | undefined {
  if (found.length <= 1) return found[0];
  const cause = `each of the columns ${listColumns(table, found)} could hold ${COLUMN_ROLES[role]}`;
  throw headerError(table, `${cause}. Choose one with ${howToMap(role)}.`);
}

/** The position of a column that the user named for a role. */
export function mappedColumn(table: Table, role: ColumnRole, name: string): number {
  const column = onlyColumn(table, role, columnsNamed(table, name));
  if (column !== undefined) return column;
  throw headerError(
    table,
    `there is no column ${quote(name)}, which was named for ${role}. It has ${listColumns(table)}.`,
  );
}

/** The column that the user named for a role, or else the first of the usual names that the table has. */
export function findColumn(
  table: Table,
  mapping: ColumnMapping,
  role: ColumnRole,
  usual: readonly string[] = [],
): number | undefined {
  const name = mapping[role] ?? usual.find((one) => table.columns.includes(one));
  return name === undefined ? undefined : mappedColumn(table, role, name as string);
}
