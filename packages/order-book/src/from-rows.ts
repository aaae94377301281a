import { check, checkOptions, isIterable, isListOf } from './arguments.ts';
import { BookList } from './book-list.ts';
import type { Calendar } from './calendar.ts';
import { InputError, quote } from './errors.ts';
import { EVENT, LEVELS, RowBatch, type RowSource, SLOTS } from './rows.ts';
import { MAX_TIME } from './time.ts';

/** A price and the size on offer at it. */
export type Level = readonly [price: number, size: number];

/** One state of one book. */
export interface Row {
  symbol: string;
  venue?: string;
  /** When the row was received, in nanoseconds since the Unix epoch. */
  time: bigint;
  /** When it happened by the exchange's clock, if that is known. */
  exchangeTime?: bigint;
  /** Best first. Any number of levels, of which ten are kept. */
  bids: readonly Level[];
  /** Best first, like the bids. */
  asks: readonly Level[];
  /** Makes the row a trade of this size: positive if a buyer took it, negative if a seller, 0 if unknown. */
  trade?: number;
  /** Marks a row that halts trading, resumes it, or empties the book. */
  event?: 'halt' | 'resume' | 'clear';
  /** The values of the source's `extraColumns`, by name. One that is absent reads as NaN. */
  extra?: Readonly<Record<string, number | null | undefined>>;
}

/** Options for {@link fromRows}. */
export interface RowOptions {
  /** When trading days change. By default, at midnight UTC. */
  calendar?: Calendar;
  /** True if the rows show every change to the book. By default they count as samples. */
  hasEveryEvent?: boolean;
  /** The names that a row's `extra` may have. */
  extraColumns?: readonly string[];
}

function isSide(levels: readonly Level[]): boolean {
  return isListOf(
    levels,
    (level) => Number.isFinite(level?.[0]) && Number.isFinite(level[1]) && level[1] >= 0,
  );
}

function isTime(time: bigint): boolean {
  return typeof time === 'bigint' && time >= 0n && time <= MAX_TIME;
}

/** What is wrong with a row, if anything. */
export function findProblem(row: Row, extraColumns: readonly string[]): string | undefined {
  if (typeof row?.symbol !== 'string') return 'symbol must be a string';
  if (typeof (row.venue ?? '') !== 'string') return 'venue must be a string';
  if (!isTime(row.time)) return 'time must be a bigint of nanoseconds since 1970';
  if (!isTime(row.exchangeTime ?? 0n)) return 'exchangeTime must be a bigint of nanoseconds since 1970';
  if (!isSide(row.bids) || !isSide(row.asks)) {
    return 'bids and asks must be lists of [price, size], finite and with no negative size';
  }
  if (row.trade !== undefined && !Number.isFinite(row.trade)) return 'trade must be a finite number';
  if (row.event !== undefined && !['halt', 'resume', 'clear'].includes(row.event)) {
    return 'event must be halt, resume or clear';
  }
  if (row.extra === undefined) return undefined;
  if (typeof row.extra !== 'object' || row.extra === null) return 'extra must be an object of numbers';
  for (const [name, value] of Object.entries(row.extra)) {
    if (!extraColumns.includes(name))
      return `extra has ${quote(name)}, which the option extraColumns does not list`;
    if (typeof (value ?? 0) !== 'number') return `extra's ${quote(name)} must be a number`;
  }
  return undefined;
}

/** Adds a row to the end of a batch. */
export function append(batch: RowBatch, row: Row, book: number, extraColumns: readonly string[]): void {
  const index = batch.count++;
  batch.book[index] = book;
  batch.time[index] = row.time;
  batch.exchangeTime[index] = row.exchangeTime ?? 0n;
  batch.event[index] = EVENT[row.event ?? (row.trade === undefined ? 'quote' : 'trade')];
  batch.tradeVolume[index] = row.trade ?? 0;
  for (const [column, name] of extraColumns.entries())
    batch.extra[column][index] = row.extra?.[name] ?? Number.NaN;
  for (let slot = 0; slot < SLOTS; slot++) {
    const level = slot < LEVELS ? row.bids[slot] : row.asks[slot - LEVELS];
    batch.price[index * SLOTS + slot] = level?.[0] ?? Number.NaN;
    batch.size[index * SLOTS + slot] = level?.[1] ?? 0;
  }
}

/**
 * Makes a source from your own rows, which must be in time order within each book. `rows` is called once per pass,
 * and must give the same rows each time.
 */
export function fromRows(
  name: string,
  rows: () => Iterable<Row> | AsyncIterable<Row>,
  options: RowOptions = {},
): RowSource {
  check(typeof name === 'string', 'name', 'a string', name);
  check(typeof rows === 'function', 'rows', 'a function that gives the rows', rows);
  checkOptions(options);
  const { calendar, hasEveryEvent = false, extraColumns = [] } = options;
  check(typeof hasEveryEvent === 'boolean', 'hasEveryEvent', 'true or false', hasEveryEvent);
  const areNames = isListOf(extraColumns, (column) => typeof column === 'string');
  check(areNames, 'extraColumns', 'an array of names', extraColumns);

  async function* batches(_signal?: AbortSignal, chosen: readonly string[] = []): AsyncGenerator<RowBatch> {
    const list = new BookList(name);
    const batch = new RowBatch(list.books).withExtraColumns(chosen.length);
    let count = 0;
    const given = rows();
    check(isIterable(given), 'the result of rows()', 'iterable', given);
    for await (const row of given) {
      count++;
      const inputError = findProblem(row, extraColumns);
      if (inputError) throw new InputError(`${inputError}.`, { file: name, place: `row ${count}` });
      append(batch, row, list.indexOf({ symbol: row.symbol, venue: row.venue ?? '', calendar }), chosen);
      if (batch.count === batch.capacity) {
        yield batch;
        batch.count = 0;
      }
    }
    yield batch;
  }
  return { name, format: 'rows', hasEveryEvent, extraColumns, batches };
}
