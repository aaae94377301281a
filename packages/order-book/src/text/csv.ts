import Papa from 'papaparse';
import { InputError } from '../errors.ts';
import type { DataFile } from '../io/file.ts';
import { FillerLimit } from '../limits.ts';
import { readLines } from './lines.ts';

/** How a CSV file is laid out. */
export interface Layout {
  delimiter: string;
  /** Lines above the first row of data. */
  linesAbove: number;
  /** The columns' names, in lower case. */
  columns: string[];
  /** Whether a row may have one more column, which is ignored. */
  openEnded?: boolean;
}

/** A run of rows, as text. It is never empty. */
export interface Block {
  rows: string[][];
  /** Each row's line in the file. */
  lines: number[];
  /** The share of the file read so far. */
  progress: number;
}

/** The separators that people's tools write. */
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
export function findHeader(top: string[], isHeader: (columns: string[]) => boolean): Layout | undefined {
  for (const [index, line] of top.entries()) {
    for (const delimiter of DELIMITERS) {
      const columns = cellsOf(line, delimiter).map(columnName);
      if (isHeader(columns)) return { delimiter, linesAbove: index + 1, columns };
    }
  }
  return undefined;
}

/** The position of a column that must be there, once. */
export function requireColumn(layout: Layout, name: string, file: string): number {
  const position = layout.columns.indexOf(name);
  if (position >= 0 && position === layout.columns.lastIndexOf(name)) return position;
  throw new InputError(
    `${position < 0 ? 'there is no' : 'there is more than one'} column ${name}. ` +
      "Save the file with the vendor's columns, its index among them.",
    { file, place: `line ${layout.linesAbove}` },
  );
}

/** The position of a column that may be absent. */
export function optionalColumn(layout: Layout, name: string, file: string): number | undefined {
  return layout.columns.includes(name) ? requireColumn(layout, name, file) : undefined;
}

function widthFault(cells: string[], { columns, openEnded }: Layout): string | undefined {
  const width = columns.length;
  if (cells.length === width) return undefined;
  if (cells.length > width && cells.slice(openEnded ? width + 1 : width).every(isBlank)) return undefined;
  const remedy =
    cells.length < width
      ? 'If the file is cut short, download it again; otherwise mend or remove the line.'
      : 'Mend or remove the line.';
  return `the row has ${cells.length} columns where ${width} are expected. ${remedy}`;
}

/** Streams a CSV file's rows, each of the full width. Empty rows and repeats of the header are passed over. */
export async function* readCsv(file: DataFile, layout: Layout): AsyncGenerator<Block> {
  const { delimiter, linesAbove, columns } = layout;
  const last = columns.length - 1;
  // Papa.parse would make a parser for each block, and those keep their rows alive until a full collection.
  const parser = new Papa.Parser({ delimiter, newline: '\n' });

  const filler = new FillerLimit(file.name);

  function fault(reason: string, line: number): InputError {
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
    const block: Block = { rows: [], lines: [], progress };
    for (const [index, cells] of data.entries()) {
      const line = first + skipped + index;
      // An unclosed quote would swallow the rows after it.
      if (quoted && (errors[0]?.row === index || cells.some((cell) => cell.includes('\n')))) {
        throw fault('a quoted cell is not closed on its line. Mend the quotes.', line);
      }
      if (cells.every(isBlank) || isHeader(cells)) {
        filler.addFiller(lines[skipped + index].length, line);
        continue;
      }
      const reason = widthFault(cells, layout);
      if (reason) throw fault(reason, line);
      block.rows.push(cells);
      block.lines.push(line);
    }
    filler.addRows(block.rows.length);
    if (block.rows.length > 0) yield block;
  }
}
