import { quote } from '../../errors.ts';
import { LEVELS } from '../../rows.ts';
import type { RowReader } from '../../table/row-reader.ts';
import { columnName, headerError, type Table } from '../../table/table.ts';
import {
  COLUMN_ROLES,
  type ColumnMapping,
  howToMap,
  LEVEL_ROLES,
  type LevelRole,
  listColumns,
  mappedColumn,
} from './options.ts';

/** Each role's columns, from the best level on. */
export type LevelRoles = Record<LevelRole, number[]>;

/** A column that is named like part of a level. */
interface LevelName {
  column: number;
  role: LevelRole;
  /** The number in its name, if it has one. */
  level: number | undefined;
  /** Its name with `{level}` for that number. */
  pattern: string;
}

const PLACEHOLDER = '{level}';
const SIDE = '(?<side>bid|ask|offer)';
const FIELD = '(?<field>price|prc|px|size|siz|sz|quantity|qty|amount|amt|volume|vol)';
const LEVEL = '(?:best|level|lvl|l)?';
/** What is left of usual names without their digits and separators. */
const SPELLINGS = [
  `${LEVEL}${SIDE}s?${LEVEL}${FIELD}s?${LEVEL}`,
  `${LEVEL}${FIELD}${SIDE}${LEVEL}`,
  `${LEVEL}${SIDE}(?<field>[pqsv])?${LEVEL}`,
  '(?<side>[ab])(?<field>[pqsv]|price|px|size|sz|qty|vol)',
].map((spelling) => new RegExp(`^${spelling}$`));

function parseName(name: string, column: number): LevelName[] {
  const numbers = name.match(/\d+/g) ?? [];
  const letters = name.toLowerCase().replace(/[\d\s_.[\]()-]/g, '');
  const groups = SPELLINGS.map((spelling) => spelling.exec(letters)?.groups).find(Boolean);
  if (!groups || numbers.length > 1) return [];
  const { side, field = 'price' } = groups;
  const role = `${side.startsWith('b') ? 'bid' : 'ask'}${field.startsWith('p') ? 'Price' : 'Size'}` as const;
  const level = numbers.length > 0 ? Number(numbers[0]) : undefined;
  return [{ column, role, level, pattern: name.replace(/\d+/, PLACEHOLDER) }];
}

/** The columns that match a pattern, by level. */
function matchPattern({ columns }: Table, role: LevelRole, pattern: string): LevelName[] {
  const [before, after] = columnName(pattern).split(PLACEHOLDER);
  const found = columns.flatMap((name, column) => {
    const digits =
      name.startsWith(before) && name.endsWith(after)
        ? name.slice(before.length, name.length - after.length)
        : '';
    return /^\d+$/.test(digits) ? [{ column, role, level: Number(digits), pattern }] : [];
  });
  return found.sort(byLevel);
}

function byLevel(a: LevelName, b: LevelName): number {
  return (a.level ?? 0) - (b.level ?? 0);
}

function positions(names: LevelName[]): number[] {
  return names.map(({ column }) => column);
}

/** Whether a table has columns that are named like levels, or that the user named as such. */
export function hasLevels(table: Table, mapping: ColumnMapping): boolean {
  const roles = new Set(table.names.flatMap(parseName).map(({ role }) => role));
  const isMapped = (role: LevelRole): boolean =>
    [mapping[role] ?? []]
      .flat()
      .some((name) =>
        name.includes(PLACEHOLDER)
          ? matchPattern(table, role, name).length > 0
          : table.columns.includes(columnName(name)),
      );
  return LEVEL_ROLES.filter((role) => roles.has(role) || isMapped(role)).length >= 2;
}

/** Works out which columns are a table's levels. */
class LevelFinder {
  private readonly names: LevelName[];

  constructor(
    private readonly table: Table,
    private readonly mapping: ColumnMapping,
    private readonly reader: RowReader | undefined,
  ) {
    const mapped = new Set(Object.values(mapping).flatMap((names) => [names ?? []].flat().map(columnName)));
    this.names = table.names.flatMap(parseName).filter(({ column }) => !mapped.has(table.columns[column]));
  }

  /** One side's prices and sizes. */
  findSide(price: LevelRole, size: LevelRole): [number[], number[]] {
    const numbered = this.numbered(price);
    const top = this.hasUnnumberedTop(price, numbered);
    const prices = this.mapped(price) ?? this.complete(price, numbered, top);
    const isOneLevel = prices.length === 1 && this.unnumbered(size).length > 0 && numbered.length === 0;
    const sizes =
      this.mapped(size) ?? this.complete(size, isOneLevel ? [] : this.numbered(size, numbered), top);
    if (Math.min(prices.length, LEVELS) > sizes.length) {
      const cause = `the column ${listColumns(this.table, [prices[sizes.length]])} is named like a level's price, but has no size`;
      throw headerError(this.table, `${cause}. List the levels with ${howToMap(price, 'NAME,NAME')}.`);
    }
    return [prices, sizes.slice(0, prices.length)];
  }

  private mapped(role: LevelRole): number[] | undefined {
    const given = this.mapping[role];
    if (given === undefined) return undefined;
    return [given].flat().flatMap((name) => {
      const matches = name.includes(PLACEHOLDER) ? positions(matchPattern(this.table, role, name)) : [];
      return matches.length > 0 ? matches : mappedColumn(this.table, role, name);
    });
  }

  private unnumbered(role: LevelRole): LevelName[] {
    return this.names.filter((name) => name.role === role && name.level === undefined);
  }

  /** A role's numbered columns. Of sizes, only those count that start at the same number as the `prices`. */
  private numbered(role: LevelRole, prices: LevelName[] = []): LevelName[] {
    if (this.mapping[role] !== undefined) return [];
    const all = this.names.filter((name) => name.role === role && name.level !== undefined).sort(byLevel);
    const families = [...new Set(all.map(({ pattern }) => pattern))]
      .map((pattern) => all.filter((name) => name.pattern === pattern))
      .filter(([first]) => prices.length === 0 || first.level === prices[0].level);
    if (families.length > 1)
      throw this.ambiguous(
        role,
        families.map(([first]) => first),
      );
    return families[0] ?? [];
  }

  /** Whether a column without a number, such as `bid` beside `bid1`, is a level of its own and not a copy. */
  private hasUnnumberedTop(role: LevelRole, [first]: LevelName[]): boolean {
    const [top] = this.unnumbered(role);
    const { reader } = this;
    if (!top || !first || first.level === 0) return false;
    if (first.level !== 1) return first.level === 2;
    const areEqual = (): boolean => Object.is(reader?.number(top.column), reader?.number(first.column));
    return reader?.mapSample(areEqual).includes(false) ?? false;
  }

  /** Checks that numbered columns count from the best level on, and adds the unnumbered one if it is needed. */
  private complete(role: LevelRole, numbered: LevelName[], hasTop: boolean): number[] {
    const top = hasTop || numbered.length === 0 ? this.unnumbered(role) : [];
    if (top.length > 1) throw this.ambiguous(role, top);
    if (top.length === 0 && (hasTop || numbered.length === 0)) {
      const cause = `it looks like a table of order books, but none of the columns ${listColumns(this.table)} is named like ${COLUMN_ROLES[role]}`;
      const remedy = `Name them with ${howToMap(role)}, with ${PLACEHOLDER} for a level's number, and the other levels' roles likewise.`;
      const note = role.endsWith('Size') ? ' If you have no sizes, add columns of 1.' : '';
      throw headerError(this.table, `${cause}. ${remedy}${note}`);
    }
    const first = Math.min(numbered[0]?.level ?? 0, hasTop ? 2 : 1);
    const stray = numbered.slice(0, LEVELS).find(({ level }, index) => level !== first + index);
    if (stray) {
      const cause = `the number in the column ${quote(this.table.names[stray.column])} may not be a level, since the one before it is missing`;
      throw headerError(
        this.table,
        `${cause}. List the levels, best first, with ${howToMap(role, 'NAME,NAME')}.`,
      );
    }
    return positions([...top, ...numbered]);
  }

  private ambiguous(role: LevelRole, names: LevelName[]): Error {
    if (names[0].pattern === names[1].pattern) {
      const cause = `more than one column is named ${quote(names[0].pattern)}`;
      return headerError(this.table, `${cause}. Give each its own name, in a header of one line.`);
    }
    const cause = `each of ${names.map(({ pattern }) => quote(pattern)).join(' and ')} could hold ${COLUMN_ROLES[role]}`;
    return headerError(this.table, `${cause}. Choose one with ${howToMap(role, names[0].pattern)}.`);
  }
}

/** Finds a table's levels. `reader` has its first rows, if it has any. */
export function findLevelRoles(
  table: Table,
  mapping: ColumnMapping,
  reader: RowReader | undefined,
): LevelRoles {
  const finder = new LevelFinder(table, mapping, reader);
  const [bidPrice, bidSize] = finder.findSide('bidPrice', 'bidSize');
  const [askPrice, askSize] = finder.findSide('askPrice', 'askSize');
  return { bidPrice, bidSize, askPrice, askSize };
}
