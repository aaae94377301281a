import { InputError } from '../../errors.ts';
import type { DataFile } from '../../io/file.ts';
import { FillerLimit } from '../../limits.ts';
import { LEVELS, type RowSource } from '../../rows.ts';
import type { CsvLayout, RowBlock } from '../../text/csv.ts';
import { readLines } from '../../text/lines.ts';
import { databentoTextSource, levelColumns } from './csv.ts';
import { ASK_FOR_MBP10 } from './dbn-header.ts';
import { RECORD_TYPE } from './dbn-layout.ts';
import type { FindSymbology } from './symbology.ts';

type Fields = Record<string, unknown>;

interface JsonRecord extends Fields {
  hd?: Fields;
  levels?: (Fields | null)[];
}

const HEADER_FIELDS = ['ts_event', 'publisher_id', 'instrument_id'];
const OWN_FIELDS = ['ts_recv', 'action', 'side', 'size', 'flags', 'symbol'];
const LEVEL_FIELDS = ['bid_px', 'ask_px', 'bid_sz', 'ask_sz'];
const LAYOUT: CsvLayout = {
  delimiter: ',',
  linesAbove: 0,
  columns: [...HEADER_FIELDS, ...OWN_FIELDS, ...levelColumns('px'), ...levelColumns('sz')],
};

/** The vendor writes 64-bit values as strings. Other tools write them as numbers, which JSON.parse would round. */
const BARE_INTEGER = /("(?:ts_recv|ts_event|bid_px|ask_px)"\s*:\s*)(-?\d{16,})(?=\s*[,}])/g;

function toCell(value: unknown): string {
  if (value === null || value === undefined) return '';
  return typeof value === 'object' ? JSON.stringify(value) : String(value);
}

/** Returns a line's values in the order of the layout, or undefined for a record of another type. */
function toCells(text: string, file: string, line: number): string[] | undefined {
  const inputError = (reason: string): InputError => new InputError(reason, { file, place: `line ${line}` });
  let record: JsonRecord | null;
  try {
    record = JSON.parse(text.replace(BARE_INTEGER, '$1"$2"'));
  } catch {
    throw inputError('the line is not a whole JSON record. If the file is cut short, download it again.');
  }
  if (!record?.hd)
    throw inputError('the line is not a Databento record: it has no "hd". Use the vendor\'s file.');
  const { hd, levels } = record;
  if (typeof hd.rtype === 'number' && hd.rtype !== RECORD_TYPE.mbp10) return undefined;
  if (!Array.isArray(levels) || levels.length !== LEVELS) {
    throw inputError(`the record does not have ten levels. ${ASK_FOR_MBP10}`);
  }

  const cells = HEADER_FIELDS.map((field) => toCell(hd[field]));
  for (const field of OWN_FIELDS) cells.push(toCell(record[field]));
  for (const field of LEVEL_FIELDS) {
    for (const level of levels) {
      if (level?.[field] === undefined) throw inputError(`a level has no ${field}. Fix or remove the line.`);
      cells.push(toCell(level[field]));
    }
  }
  return cells;
}

async function* readRecords(file: DataFile, titleLines: number): AsyncGenerator<RowBlock> {
  const filler = new FillerLimit(file.name);
  let rows = 0;
  for await (const { lines, first, progress } of readLines(file)) {
    const block: RowBlock = { rows: [], lines: [], progress };
    for (const [index, text] of lines.entries()) {
      if (first + index <= titleLines || text.trim() === '') {
        filler.addFiller(text.length, first + index);
        continue;
      }
      filler.addRows(1);
      const cells = toCells(text, file.name, first + index);
      if (!cells) continue;
      block.rows.push(cells);
      block.lines.push(first + index);
    }
    rows += block.rows.length;
    if (block.rows.length > 0) yield block;
  }
  if (rows === 0)
    throw new InputError(`none of its records is MBP-10. ${ASK_FOR_MBP10}`, { file: file.name });
}

/** A line that starts or ends with a bracket or brace is JSON, not a title. */
function countTitleLines(top: string[]): number {
  return top.findIndex((line) => /^\s*[[{]|[}\]],?\s*$/.test(line));
}

/** Whether a file's first lines are Databento's records, perhaps under a title. */
export function isDatabentoJson(top: string[]): boolean {
  return /^\s*\{.*"hd"/.test(top[countTitleLines(top)] ?? '');
}

/** A Databento MBP-10 file in JSON Lines, raw or pretty. `top` is its first lines. */
export async function databentoJsonSource(
  file: DataFile,
  top: string[],
  findSymbology: FindSymbology,
): Promise<RowSource> {
  const symbology = top.some((line) => /"symbol"\s*:\s*"[^"]/.test(line)) ? undefined : await findSymbology();
  return databentoTextSource(
    file,
    'databento-json',
    LAYOUT,
    (signal) => readRecords({ ...file, signal }, countTitleLines(top)),
    symbology,
  );
}
