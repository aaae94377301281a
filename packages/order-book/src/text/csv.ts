import { createRequire } from 'node:module';
import type Papa from 'papaparse';
import { InputError } from '../errors.ts';
import type { DataFile } from '../io/file.ts';
import { FillerLimit, LIMITS } from '../limits.ts';
import type { RowBlock } from '../table/block.ts';
import { columnName, type Table } from '../table/table.ts';
import { AskedColumns, ByteBlock } from './byte-block.ts';
import { splitBlocks } from './cell-threads.ts';
import { findCells } from './find-cells.ts';
import { splitLines } from './lines.ts';
import { StringBlock } from './string-block.ts';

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

/** The delimiters that are recognised. */
export const DELIMITERS = [';', '\t', '|', ','];

let library: typeof Papa | undefined;

/** The CSV library, which is loaded on first use to keep start-up short. */
function papa(): typeof Papa {
  library ??= createRequire(import.meta.url)('papaparse') as typeof Papa;
  return library;
}

function isBlank(cell: string): boolean {
  return cell.trim() === '';
}

/** The cells of one line, less any blank ones at its end. */
export function cellsOf(line: string, delimiter: string): string[] {
  // Each file's first hundred lines are tried with each delimiter, and the library is slow to start on a line.
  const cells = line.includes('"')
    ? (papa().parse<string[]>(line, { delimiter, newline: '\n' }).data[0] ?? [])
    : line.split(delimiter);
  return cells.slice(0, cells.findLastIndex((cell) => !isBlank(cell)) + 1);
}

/** Finds the first line that `isHeader` accepts under a separator that it has. Lines above it are a title. */
export function findCsvTable(
  file: DataFile,
  top: string[],
  isHeader: (table: Table, line: number) => boolean,
): Table | undefined {
  for (const [index, line] of top.entries()) {
    for (const delimiter of DELIMITERS.filter((one) => line.includes(one))) {
      const names = cellsOf(line, delimiter).map((cell) => cell.trim());
      const layout = { delimiter, linesAbove: index + 1, columns: names.map(columnName) };
      const table: Table = {
        file,
        encoding: 'csv',
        names,
        columns: layout.columns,
        delimiter,
        place: `line ${index + 1}`,
        blocks: (_, signal) => readCsv({ ...file, signal }, layout),
      };
      if (isHeader(table, index)) return table;
    }
  }
  return undefined;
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

/** The bytes in the first `lines` lines of a block, or 0 unless each ends in a line feed and more follow. */
function lengthOfTop(bytes: Buffer, lines: number, file: string): number {
  let end = 0;
  for (let line = 0; line < lines; line++) {
    end = bytes.indexOf('\n', end) + 1;
    if (end === 0 || end === bytes.length) return 0;
  }
  return splitLines(bytes.subarray(0, end), 1, file).length === lines ? end : 0;
}

/** Streams a CSV file's rows, each with all its columns. Empty rows and repeated headers are skipped. */
export async function* readCsv(file: DataFile, layout: CsvLayout): AsyncGenerator<RowBlock> {
  const { delimiter, linesAbove, columns } = layout;
  const last = columns.length - 1;
  // Papa.parse would make a parser for each block, and those keep their rows alive until a full garbage collection.
  const parser = new (papa().Parser)({ delimiter, newline: '\n' });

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

  function parseLines(lines: string[], first: number, progress: number): RowBlock {
    const skipped = Math.max(0, linesAbove + 1 - first);
    const text = lines.slice(skipped).join('\n');
    const { data, errors }: Papa.ParseResult<string[]> = parser.parse(text, 0, false);
    const quoted = text.includes('"');
    const block = new StringBlock(progress);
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
      block.add(cells, line);
    }
    return block;
  }

  // findCells would take a repeated header for a row, if one of its names starts with a digit.
  const mayBePlain = !columns.some((name) => /^\d/.test(name));
  let first = 1;
  const asked = new AskedColumns();
  const cellLayout = { delimiter: delimiter.charCodeAt(0), width: columns.length };
  for await (const { bytes: whole, progress, cells: found } of splitBlocks(file, cellLayout, asked.all)) {
    const top = first === 1 ? lengthOfTop(whole, linesAbove, file.name) : 0;
    const bytes = whole.subarray(top);
    const line = top > 0 ? linesAbove + 1 : first;
    const isPlain = mayBePlain && line > linesAbove && whole.length <= LIMITS.lineLength;
    const cells =
      isPlain && (found === undefined ? findCells(bytes, cellLayout.delimiter, cellLayout.width) : found);
    let block: RowBlock;
    if (cells) {
      block = new ByteBlock(bytes, cells, asked, line, progress);
      first = line + block.count;
    } else {
      const lines = splitLines(whole, first, file.name);
      block = parseLines(lines, first, progress);
      first += lines.length;
    }
    filler.addRows(block.count);
    if (block.count > 0) yield block;
  }
}
