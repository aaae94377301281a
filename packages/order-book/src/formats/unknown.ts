import { basename } from 'node:path';
import { formatList, quote } from '../errors.ts';
import type { DataFile } from '../io/file.ts';
import { hasColumns, type Table } from '../table/table.ts';
import { cellsOf, findCsvTable } from '../text/csv.ts';
import { isNumber } from '../text/numbers.ts';
import { findNumericRow } from './lobster-files.ts';
import { howToMap, listColumns } from './own/options.ts';

const VENDORS =
  'LOBSTER, Databento (MBP-10, MBP-1 or BBO), Tardis (book snapshots, quotes or incremental_book_L2), ' +
  "Bybit's order-book downloads and Binance's depth files";
const OWN_TABLE =
  'a CSV or Parquet table with one snapshot per row, in columns such as time, bid1, bid_size1, ask1 and ask_size1';
const ACCEPTED = `The supported formats are ${VENDORS}, or ${OWN_TABLE}.`;
const USE_A_BOOK = `Use ${OWN_TABLE}, or a vendor's order-book file.`;
const USE_TARDIS_BOOKS =
  'Download book_snapshot_25, book_snapshot_5, quotes or incremental_book_L2, and trades if you like.';

/** Tables that users are likely to try, by the columns that give them away. */
const KINDS: [columns: RegExp[], reason: string][] = [
  [
    [/^local_timestamp$/, /^funding_rate$/],
    `it looks like Tardis's derivative_ticker, which has no book. ${USE_TARDIS_BOOKS}`,
  ],
  [
    [/^percentage$/, /^notional$/],
    "it looks like Binance's bookDepth, which sums the book in bands around the price. Use its bookTicker or T_DEPTH files.",
  ],
  [[/^o(pen)?$/, /^h(igh)?$/, /^c(lose)?$/], `it looks like bars (OHLCV), which have no book. ${USE_A_BOOK}`],
  [[/^order_?id$/], `it looks like single orders, from which books are not built. ${USE_A_BOOK}`],
  [
    [/^bids$/, /^asks$/],
    `it looks like books with each side's levels in one cell. Give each price and size a column, as in ${OWN_TABLE}.`,
  ],
  [
    [/^(side|is_bid|is_buy)$/, /^(price|px)$/],
    'it has one price per row, like trades or level updates. For trades, put "trades" in the name of the file. ' +
      "For level updates, use the columns of Tardis's incremental_book_L2: exchange, symbol, local_timestamp (in microseconds), " +
      'is_snapshot, side, price and amount.',
  ],
];

/** Tardis's liquidations have the same columns as its trades. */
export function isLiquidations({ file }: Table): boolean {
  return /liquidation/i.test(basename(file.name));
}

/** Says what a table that cannot be read looks like, and what would be accepted. */
export function describeUnknownTable(table: Table): string {
  const { columns, nested = [] } = table;
  if (nested.length > 0)
    return `its columns ${formatList(nested.map(quote))} hold lists or structures. Give each price and size a column, as in ${OWN_TABLE}.`;
  if (isLiquidations(table) && hasColumns(table, 'side'))
    return `it looks like liquidations, which are neither books nor all the trades. ${USE_TARDIS_BOOKS}`;
  const kind = KINDS.find(([patterns]) =>
    patterns.every((pattern) => columns.some((name) => pattern.test(name))),
  );
  return (
    kind?.[1] ??
    `it is a table with the columns ${listColumns(table)}, which are not named like a book's. If it has one snapshot per row, ` +
      `name its columns with ${howToMap('bidPrice', 'NAME{level}')}, and likewise bidSize, askPrice and askSize. ` +
      "Otherwise use a vendor's order-book file."
  );
}

/** Finds a line of names above a row of as many cells. */
export function findAnyHeader(file: DataFile, top: string[]): Table | undefined {
  const firstData = findNumericRow(top)?.line ?? top.length;
  return findCsvTable(file, top.slice(0, firstData), ({ names, delimiter = ',' }, line) => {
    const areNames =
      names.length >= 2 &&
      names.filter((name) => /\p{L}/u.test(name) && !isNumber(name)).length > names.length / 2;
    const below = top.slice(line + 1).find((text) => /\w/.test(text));
    return (
      areNames &&
      (below === undefined || Math.abs(cellsOf(below, delimiter).length - names.length) <= names.length / 2)
    );
  });
}

/** Says what a text file that cannot be read looks like, and what would be accepted. `top` is its first lines. */
export function describeUnknownText(file: DataFile, top: string[]): string {
  if (top.every((line) => line.trim() === ''))
    return 'the file has only empty lines. Download or copy it again.';
  if (top[0].includes('\0')) return `this is neither DBN, Parquet nor UTF-8 text. ${ACCEPTED}`;
  if (/^\s*[[{]/.test(top[0])) {
    if (top.some((line) => /"(ts_recv|ts_event|bid_px_00)"\s*:/.test(line)))
      return "this JSON is not laid out as Databento's, with one whole record on each line. Use the vendor's file.";
    return `this looks like JSON, but not like Databento's or Bybit's, with one record on each line. Convert it to ${OWN_TABLE}.`;
  }
  const table = top.some((line) => /":\s*["{[]/.test(line)) ? undefined : findAnyHeader(file, top);
  if (table) return describeUnknownTable(table);
  if (findNumericRow(top)) {
    return (
      "it has rows of numbers but no header. If it is LOBSTER's, it needs its original name back, such as " +
      'GOOG_2012-06-21_34200000_57600000_message_10.csv, which contains the date. Otherwise add a line that names ' +
      'the columns, such as time,bid1,bid_size1,ask1,ask_size1.'
    );
  }
  return `no order-book format matches its first lines. ${ACCEPTED}`;
}
