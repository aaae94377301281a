import { basename, dirname } from 'node:path';
import { InputError } from '../errors.ts';
import type { DataFile } from '../io/file.ts';
import { cellsOf, DELIMITERS, type Layout } from '../text/csv.ts';
import { topLines } from '../text/lines.ts';
import { isNumber } from '../text/numbers.ts';

/** What a LOBSTER file's name says. */
export interface LobsterName {
  symbol: string;
  /** As YYYY-MM-DD. */
  date: string;
  half: 'message' | 'orderbook';
  /** The name that its twin should have. */
  twin: string;
  /** Shared by twins, whatever their letter case or compression. */
  pair: string;
}

/** A layout, and the position of LOBSTER's own first column in it. */
export interface LobsterLayout extends Layout {
  start: number;
}

const NAME = /^((.+)_(\d{4}-\d\d-\d\d)_\d+_\d+_)(message|orderbook)(_(\d+).*)$/i;
const MESSAGE_COLUMNS = ['time', 'type', 'order id', 'size', 'price', 'direction'];
const LEVEL_COLUMNS = ['ask price', 'ask size', 'bid price', 'bid size'];

/** Reads a name of the form TICKER_DATE_START_END_message_LEVELS.csv, or its `orderbook` twin. */
export function parseLobsterName(path: string): LobsterName | undefined {
  const match = NAME.exec(basename(path));
  if (!match) return undefined;
  const [, stem, symbol, date, kind, ending, levels] = match;
  const half = kind.toLowerCase() === 'message' ? 'message' : 'orderbook';
  return {
    symbol: symbol.toUpperCase(),
    date,
    half,
    twin: `${stem}${half === 'message' ? 'orderbook' : 'message'}${ending}`,
    pair: `${dirname(path)}/${stem.toLowerCase()}${levels}`,
  };
}

/** Whether cells are data, and not a title, a header, or the 0, 1, 2… that pandas names columns by. */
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

/** Finds where one of the twins keeps its data, under any title or header and after any index column. */
export async function findLobsterLayout(file: DataFile, half: LobsterName['half']): Promise<LobsterLayout> {
  const top = await topLines(file);
  const first = findNumericRow(top);
  if (!first) {
    const cause = top.some((line) => line.trim() !== '') ? 'it has no rows of numbers' : 'the file is empty';
    throw new InputError(`${cause}. Give LOBSTER's ${half} file, as UTF-8 text.`, { file: file.name });
  }
  const { delimiter, line, cells } = first;
  const location = { file: file.name, place: `line ${line + 1}` };

  if (half === 'message') {
    // An index counts from 0 or 1, or is blank. Failing that, it shows by the type not being second.
    const indexed = cells.length > 6 && (/^[01]?$/.test(cells[0].trim()) || Number.parseFloat(cells[1]) > 7);
    const columns = indexed ? ['index', ...MESSAGE_COLUMNS] : [...MESSAGE_COLUMNS];
    if (cells.length < columns.length) {
      throw new InputError(
        `the row has ${cells.length} columns, and a message has 6. Mend the file.`,
        location,
      );
    }
    // Some files add the market participant, which may be blank on any row.
    return { delimiter, linesAbove: line, columns, start: indexed ? 1 : 0, openEnded: true };
  }

  const start = cells.length % 4;
  if (start > 1) {
    throw new InputError(
      `the row has ${cells.length} columns, and a book has 4 a level. Mend the file.`,
      location,
    );
  }
  const columns = cells.map((_, position) => {
    const own = position - start;
    return own < 0 ? 'index' : `${LEVEL_COLUMNS[own % 4]} ${Math.floor(own / 4) + 1}`;
  });
  return { delimiter, linesAbove: line, columns, start };
}
