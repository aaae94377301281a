import { basename, dirname } from 'node:path';
import { InputError } from '../errors.ts';
import type { DataFile } from '../io/file.ts';
import { type CsvLayout, cellsOf, DELIMITERS } from '../text/csv.ts';
import { topLines } from '../text/lines.ts';
import { isNumber } from '../text/numbers.ts';
import {
  bookColumn,
  findPositions,
  MESSAGE_COLUMNS,
  readBookHeader,
  readMessageHeader,
} from './lobster-header.ts';

/** What a LOBSTER file's name says. */
export interface LobsterName {
  symbol: string;
  /** As YYYY-MM-DD. */
  date: string;
  kind: 'message' | 'orderbook';
  /** The name that the other file of the pair should have. */
  partner: string;
  /** A key that both files of a pair share, whatever their letter case or compression. */
  pair: string;
}

/** A layout, and where LOBSTER's own columns are in it. */
export interface LobsterLayout extends CsvLayout {
  /** The position in the file of each column, in LOBSTER's standard order. */
  positions: number[];
}

const NAME = /^((.+)_(\d{4}-\d\d-\d\d)(?:_\d+_\d+)?_)(message|orderbook)(_(\d+).*)$/i;

/** Parses TICKER_DATE_START_END_message_LEVELS.csv, or the same with `orderbook`. START_END is optional. */
export function parseLobsterName(path: string): LobsterName | undefined {
  const match = NAME.exec(basename(path));
  if (!match) return undefined;
  const [, stem, symbol, date, kindInAnyCase, ending, levels] = match;
  const kind = kindInAnyCase.toLowerCase() === 'message' ? 'message' : 'orderbook';
  return {
    symbol: symbol.toUpperCase(),
    date,
    kind,
    partner: `${stem}${kind === 'message' ? 'orderbook' : 'message'}${ending}`,
    pair: `${dirname(path)}/${stem.toLowerCase()}${levels}`,
  };
}

/** Whether cells are data, rather than a title, a header, or pandas' default column names 0, 1, 2… */
function isData(cells: string[]): boolean {
  const filled = cells.filter((cell) => cell.trim() !== '');
  const counts = filled.every((cell, position) => Number(cell) === position);
  return filled.length >= 4 && !counts && filled.filter(isNumber).length > filled.length / 2;
}

/** Finds the first row of a table of numbers that needs no header. */
export function findNumericRow(
  top: string[],
): { delimiter: string; line: number; cells: string[] } | undefined {
  for (const [line, text] of top.entries()) {
    for (const delimiter of DELIMITERS) {
      const cells = cellsOf(text, delimiter);
      if (isData(cells)) return { delimiter, line, cells };
    }
  }
  return undefined;
}

/** An index column starts at 0 or 1, or is blank. It also shows when the second cell cannot be an event type. */
function hasIndex(message: string[]): boolean {
  return message.length > 6 && (/^[01]?$/.test(message[0].trim()) || Number.parseFloat(message[1]) > 7);
}

/** Finds where a LOBSTER file's data is, below any title or header and after any index column. */
export async function findLobsterLayout(file: DataFile, kind: LobsterName['kind']): Promise<LobsterLayout> {
  const top = await topLines(file);
  const first = findNumericRow(top);
  if (!first) {
    const cause = top.some((line) => line.trim() !== '') ? 'it has no rows of numbers' : 'the file is empty';
    throw new InputError(`${cause}. Use LOBSTER's ${kind} file, as UTF-8 text.`, { file: file.name });
  }
  const { delimiter, line, cells } = first;
  const location = { file: file.name, place: `line ${line + 1}` };

  const above = cellsOf(top.slice(0, line).findLast((text) => /\w/.test(text)) ?? '', delimiter);
  const isMessage = kind === 'message';
  const named = (isMessage ? readMessageHeader : readBookHeader)(above.length >= 4 ? above : []);
  const start = isMessage ? Number(hasIndex(cells)) : cells.length % 4;
  const count = isMessage ? MESSAGE_COLUMNS.length : cells.length - start;
  if (isMessage ? cells.length < start + count : start > 1) {
    const expected = isMessage ? 'a message has 6' : 'a book has 4 per level';
    throw new InputError(`the row has ${cells.length} columns, and ${expected}. Fix the file.`, location);
  }

  // R writes no name above its index column.
  if (start === 1 && named.length === cells.length - 1) named.unshift(undefined);
  const positions = findPositions(named, count, start);
  const width = (positions ?? []).reduce((most, position) => Math.max(most, position + 1), start + count);
  if (!positions || width > cells.length) {
    throw new InputError(
      "the header puts the columns in an order other than LOBSTER's, and does not name each one clearly. " +
        `Name them ${isMessage ? MESSAGE_COLUMNS.join(', ') : 'ask price 1, ask size 1, bid price 1 and so on'}.`,
      { file: file.name, place: `line ${line}` },
    );
  }
  const columns = Array<string>(width).fill('index');
  for (const [column, position] of positions.entries()) {
    columns[position] = isMessage ? MESSAGE_COLUMNS[column] : bookColumn(column);
  }
  // Some message files add the market participant, which may be blank on any row.
  return { delimiter, linesAbove: line, columns, positions, openEnded: isMessage };
}
