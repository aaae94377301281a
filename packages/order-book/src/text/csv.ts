import Papa from 'papaparse';
import { InputError } from '../errors.ts';
import type { DataFile } from '../io/file.ts';
import { FillerLimit } from '../limits.ts';
import { readLines } from './lines.ts';

/** How a CSV file is laid out. */
export interface CsvLayout {
  delimiter: string;
  /** Lines above the first row of data. */
  linesAbove: number;
  /** The columns' names, in lower case. */
  columns: string[];
  /** Whether a row may have one more column, which is ignored. */
  openEnded?: boolean;
}

/** Consecutive rows, as text. A block is never empty. */
export interface RowBlock {
  rows: string[][];
  /** Each row's line in the file. */
  lines: number[];
  /** The share of the file read so far. */
  progress: number;
}

/** The delimiters that are recognised. */
export const DELIMITERS = [';', '\t', '|', ','];

function isBlank(cell: string): boolean {
  return cell.trim() === '';
}

function columnName(cell: string): string {
  return cell.trim().toLowerCase().replace(/[ -]/g, '_');
}

/** The cells of one line, less any blank ones at its end. */
export function cellsOf(line: string, delimiter: string): string[] {
  const cells = Papa.parse<string[]>(line, { delimiter, newline: '\n' }).data[0] ?? [];
  return cells.slice(0, cells.findLastIndex((cell) => !isBlank(cell)) + 1);
}

/** Finds the first line that `isHeader` accepts under some separator. Lines above it are a title. */
export function findHeader(top: string[], isHeader: (columns: string[]) => boolean): CsvLayout | undefined {
  for (const [index, line] of top.entries()) {
    for (const delimiter of DELIMITERS) {
      const columns = cellsOf(line, delimiter).map(columnName);
      if (isHeader(columns)) return { delimiter, linesAbove: index + 1, columns };
    }
  }
  return undefined;
}

/** The position of a column that must appear exactly once. */
export function requireColumn(layout: CsvLayout, name: string, file: string): number {
  const position = layout.columns.indexOf(name);
  if (position >= 0 && position === layout.columns.lastIndexOf(name)) return position;
  throw new InputError(
    `${position < 0 ? 'there is no' : 'there is more than one'} column ${name}. ` +
      "Keep the vendor's columns. If you save the file with pandas, include the index.",
    { file, place: `line ${layout.linesAbove}` },
  );
}

/** The position of a column that may be absent. */
export function optionalColumn(layout: CsvLayout, name: string, file: string): number | undefined {
  return layout.columns.includes(name) ? requireColumn(layout, name, file) : undefined;
}

function findWidthProblem(cells: string[], { columns, openEnded }: CsvLayout): string | undefined {
  const width = columns.length;
  if (cells.length === width) return undefined;
  if (cells.length > width && cells.slice(openEnded ? width + 1 : width).every(isBlank)) return undefined;
  const remedy =
    cells.length < width
      ? 'If the file is cut short, download it again; otherwise fix or remove the line.'
      : 'Fix or remove the line.';
  return `the row has ${cells.length} columns where ${width} are expected. ${remedy}`;
}

/** Streams a CSV file's rows, each with all its columns. Empty rows and repeated headers are skipped. */
export async function* readCsv(file: DataFile, layout: CsvLayout): AsyncGenerator<RowBlock> {
  const { delimiter, linesAbove, columns } = layout;
  const last = columns.length - 1;
  // Papa.parse would make a parser for each block, and those keep their rows alive until a full garbage collection.
  const parser = new Papa.Parser({ delimiter, newline: '\n' });

  const filler = new FillerLimit(file.name);

  function inputError(reason: string, line: number): InputError {
    return new InputError(reason, { file: file.name, place: `line ${line}` });
  }

  function isHeader(cells: string[]): boolean {
    return (
      cells[last]?.length === columns[last].length &&
      columns.every((name, position) => columnName(cells[position]) === name)
    );
  }

  for await (const { lines, first, progress } of readLines(file)) {
    const skipped = Math.max(0, linesAbove + 1 - first);
    const text = lines.slice(skipped).join('\n');
    const { data, errors }: Papa.ParseResult<string[]> = parser.parse(text, 0, false);
    const quoted = text.includes('"');
    const block: RowBlock = { rows: [], lines: [], progress };
    for (const [index, cells] of data.entries()) {
      const line = first + skipped + index;
      // An unclosed quote would swallow the rows after it.
      if (quoted && (errors[0]?.row === index || cells.some((cell) => cell.includes('\n')))) {
        throw inputError('a quoted cell is not closed on its line. Fix the quotes.', line);
      }
      if (cells.every(isBlank) || isHeader(cells)) {
        filler.addFiller(lines[skipped + index].length, line);
        continue;
      }
      const reason = findWidthProblem(cells, layout);
      if (reason) throw inputError(reason, line);
      block.rows.push(cells);
      block.lines.push(line);
    }
    filler.addRows(block.rows.length);
    if (block.rows.length > 0) yield block;
  }
}
