import { quote } from '../../errors.ts';
import { LEVELS, RowBatch } from '../../rows.ts';
import type { RowReader } from '../../table/row-reader.ts';
import { headerError, type Table } from '../../table/table.ts';
import { isNumber } from '../../text/numbers.ts';
import type { LevelRoles } from './level-names.ts';
import { howToMap, listColumns } from './options.ts';
import type { KeyColumns, RowKeys } from './row-keys.ts';

/** Real books have a few bad rows. Columns that are not levels are out of order far more often than this. */
const MAX_SHARE_OUT_OF_ORDER = 0.2;
/** How much smaller prices' moves must be within a column's groups of rows, for it to count as naming instruments. */
const MIN_MOVE_RATIO = 10;
const MIN_GROUP_CHANGES = 5;
/** Smaller jumps, in spreads, may be one instrument's price bouncing back and forth. */
const MIN_JUMP_SPREADS = 3;
const ID_NAME = /(^|[_ ])(id|code)$|I[dD]$|Code$/;
const MAX_FEED_SECONDS = 10;
const MIN_VOLUMES = 50;
const MIN_RAW_PRICE = 1e9;

/** A level's price in each of the first rows, or NaN where the level is empty. */
function samplePrices(reader: RowReader, price: number, size: number): number[] {
  return reader.mapSample(() => (reader.number(size) > 0 ? reader.number(price) : Number.NaN));
}

/** A table's first rows: their times and books, and their best prices. */
export interface FirstRows {
  table: Table;
  reader: RowReader;
  batch: RowBatch;
  bids: number[];
  asks: number[];
}

/** Reads the first rows, for the checks below. */
export function decodeFirstRows(
  table: Table,
  reader: RowReader,
  roles: LevelRoles,
  keys: RowKeys,
): FirstRows {
  const batch = new RowBatch(keys.bookColumns.books, reader.sample.count);
  reader.mapSample(() => keys.decode(batch, batch.count++));
  const bids = samplePrices(reader, roles.bidPrice[0], roles.bidSize[0]);
  return { table, reader, batch, bids, asks: samplePrices(reader, roles.askPrice[0], roles.askSize[0]) };
}

/** Refuses numbered columns whose prices do not get worse from level to level, such as lags or several venues. */
export function checkLevelOrder({ table, reader }: FirstRows, roles: LevelRoles): void {
  for (const [side, outward] of [
    ['bid', -1],
    ['ask', 1],
  ] as const) {
    const columns = roles[`${side}Price`].slice(0, LEVELS);
    const prices = columns.map((column, level) => samplePrices(reader, column, roles[`${side}Size`][level]));
    for (let level = 1; level < columns.length; level++) {
      const steps = prices[level]
        .map((price, row) => outward * (price - prices[level - 1][row]))
        .filter((step) => !Number.isNaN(step));
      const wrong = steps.filter((step) => step <= 0).length;
      if (wrong <= Math.max(1, MAX_SHARE_OUT_OF_ORDER * steps.length)) continue;
      const [better, worse] = [columns[level - 1], columns[level]].map((column) =>
        quote(table.names[column]),
      );
      throw headerError(
        table,
        `${worse} is not ${side === 'bid' ? 'below' : 'above'} ${better} in ${wrong} of the first ${steps.length} rows, so they do not ` +
          `look like levels. List the levels, best first, with ${howToMap(`${side}Price`, 'NAME,NAME')}, and their sizes likewise.`,
      );
    }
  }
}

/** Refuses Databento's levels in raw units, which only its other columns would identify. */
export function checkPriceUnit({ table, bids }: FirstRows, { bidPrice }: LevelRoles): void {
  if (table.columns[bidPrice[0]] !== 'bid_px_00') return;
  if (!bids.some((price) => price >= MIN_RAW_PRICE)) return;
  throw headerError(
    table,
    "its prices look like Databento's units of 1e-9. Keep all the vendor's columns, or save the prices as decimals.",
  );
}

/** Whether prices jump whenever a label changes, and hardly move between rows that have the same label. */
function separatesPrices(rows: { label: string; bid: number; ask: number }[]): boolean {
  const latest = new Map<string, number>();
  let [changes, across, within, spreads] = [0, 0, 0, 0];
  for (const [index, { label, bid, ask }] of rows.entries()) {
    const move = Math.abs(bid - (latest.get(label) ?? Number.NaN));
    latest.set(label, bid);
    const jump = Math.abs(bid - rows[index - 1]?.bid);
    if (label === rows[index - 1]?.label || Number.isNaN(move + jump + ask)) continue;
    changes++;
    across += jump;
    within += move;
    spreads += ask - bid;
  }
  return (
    changes >= MIN_GROUP_CHANGES && across > MIN_MOVE_RATIO * within && across > MIN_JUMP_SPREADS * spreads
  );
}

/** The positions of the first rows, by the book that they belong to. */
function rowsByBook({ batch }: FirstRows): number[][] {
  const rows: number[][] = batch.books.map(() => []);
  for (let row = 0; row < batch.count; row++) rows[batch.book[row]].push(row);
  return rows;
}

/** Refuses a table in which one of the `unused` columns tells several instruments apart within one book. */
export function checkInstruments(first: FirstRows, unused: number[], hasSymbols: boolean): void {
  const { table, reader, bids, asks } = first;
  const books = rowsByBook(first);
  const column = unused.find((one) => {
    const labels = reader.sample.texts(one);
    const mayName =
      ID_NAME.test(table.names[one]) || !labels.some(isNumber) || new Set(labels).size <= labels.length / 10;
    return (
      mayName &&
      books.some((rows) =>
        separatesPrices(rows.map((row) => ({ label: labels[row], bid: bids[row], ask: asks[row] }))),
      )
    );
  });
  if (column === undefined) return;
  const name = table.names[column];
  throw headerError(
    table,
    `the prices jump whenever ${quote(name)} changes, so it seems to tell several books apart. Say so with ${howToMap(hasSymbols ? 'venue' : 'symbol', name)}.`,
  );
}

/** Refuses a table that has a row for each level. Its rows would be merged, and the deepest taken for the best. */
export function checkOneRowPerSnapshot(first: FirstRows): void {
  const { table, batch, bids, asks } = first;
  const isDeeper = (row: number, above: number): boolean =>
    batch.time[row] === batch.time[above] && bids[row] < bids[above] && asks[row] > asks[above];
  const deeper = rowsByBook(first).flatMap((rows) =>
    rows.filter((row, index) => index > 0 && isDeeper(row, rows[index - 1])),
  );
  if (deeper.length < Math.max(2, batch.count / 3)) return;
  throw headerError(
    table,
    'it seems to have one row per level, since prices get worse from row to row at one time. Pivot it to one row per ' +
      'snapshot, with columns such as bid1, bid_size1, bid2 and bid_size2.',
  );
}

/** Refuses two times that differ by whole quarters of an hour, as time zones do and feeds do not. */
export function checkClocks({ table, batch }: FirstRows, { time, exchangeTime }: KeyColumns): void {
  const delays = [...batch.exchangeTime.subarray(0, batch.count)]
    .flatMap((given, row) => (given > 0n ? Math.abs(Number(batch.time[row] - given)) / 1e9 : []))
    .sort((a, b) => a - b);
  const seconds = delays[delays.length >> 1];
  const quarters = Math.round(seconds / 900);
  if (exchangeTime === undefined || !(quarters > 0 && Math.abs(seconds - 900 * quarters) < MAX_FEED_SECONDS))
    return;
  throw headerError(
    table,
    `the times in ${listColumns(table, [time, exchangeTime])} are ${15 * quarters} minutes apart, so one seems to be in another ` +
      'time zone. Correct --time-zone, or remove that column.',
  );
}

/** Refuses a volume that is never negative, which is unsigned or a running total. */
export function checkSignedVolume({ table, reader }: FirstRows, column: number): void {
  const volumes = reader.mapSample(() => reader.number(column)).filter(Boolean);
  if (volumes.length < MIN_VOLUMES || volumes.some((volume) => volume < 0)) return;
  throw headerError(
    table,
    `${listColumns(table, [column])} is never negative in the first rows, so it is not the volume bought minus the volume sold. ` +
      'Leave it unmapped, as an extra column.',
  );
}
