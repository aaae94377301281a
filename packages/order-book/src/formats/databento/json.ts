import { InputError } from '../../errors.ts';
import type { DataFile } from '../../io/file.ts';
import type { RowSource } from '../../rows.ts';
import type { RowBlock } from '../../table/block.ts';
import type { Table } from '../../table/table.ts';
import { firstJsonLine, readJsonLines } from '../../text/json-lines.ts';
import { StringBlock } from '../../text/string-block.ts';
import { ASK_FOR_BOOKS, MBP10, SCHEMAS, type Schema } from './schemas.ts';
import type { FindSymbology } from './symbology.ts';
import { databentoSource, levelColumns } from './table.ts';

type Fields = Record<string, unknown>;

interface JsonRecord extends Fields {
  hd?: Fields;
  levels?: (Fields | null)[];
}

const HEADER_FIELDS = ['ts_event', 'publisher_id', 'instrument_id'];
const OWN_FIELDS = ['ts_recv', 'action', 'side', 'size', 'flags', 'symbol'];
const LEVEL_FIELDS = ['bid_px', 'ask_px', 'bid_sz', 'ask_sz'];

/** The vendor writes 64-bit values as strings. Other tools write them as numbers, which JSON.parse would round. */
const BARE_INTEGER = /("(?:ts_recv|ts_event|bid_px|ask_px)"\s*:\s*)(-?\d{16,})(?=\s*[,}])/g;

function toCell(value: unknown): string {
  if (value === null || value === undefined) return '';
  return typeof value === 'object' ? JSON.stringify(value) : String(value);
}

/** Returns a line's values in the order of the table's columns, or undefined for a record of another type. */
function toCells(text: string, schema: Schema, file: string, line: number): string[] | undefined {
  const inputError = (reason: string): InputError => new InputError(reason, { file, place: `line ${line}` });
  let record: JsonRecord | null;
  try {
    record = JSON.parse(text.replace(BARE_INTEGER, '$1"$2"'));
  } catch {
    throw inputError('the line is not a whole JSON record. If the file is cut short, download it again.');
  }
  if (!record?.hd)
    throw inputError('the line is not a Databento record: it has no "hd". Use the vendor\'s file.');
  const { hd, levels = [] } = record;
  if (typeof hd.rtype === 'number' && hd.rtype !== schema.recordType) {
    if (hd.rtype !== MBP10.recordType) return undefined;
    throw inputError(
      'the file mixes schemas, and its first MBP-10 record comes late. Save each schema to its own file.',
    );
  }
  if (!Array.isArray(levels) || levels.length !== schema.depth) {
    throw inputError(`the record does not have ${schema.depth} levels. ${ASK_FOR_BOOKS}`);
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

async function* readRecords(file: DataFile, top: string[], schema: Schema): AsyncGenerator<RowBlock> {
  let rows = 0;
  for await (const { records, progress } of readJsonLines(file, top)) {
    const block = new StringBlock(progress);
    for (const { text, line } of records) {
      const cells = toCells(text, schema, file.name, line);
      if (cells) block.add(cells, line);
    }
    rows += block.count;
    if (block.count > 0) yield block;
  }
  if (rows === 0)
    throw new InputError(`none of its records is MBP-10. ${ASK_FOR_BOOKS}`, { file: file.name });
}

/** Whether a file's first lines are Databento's records, perhaps under a title. */
export function isDatabentoJson(top: string[]): boolean {
  return /^\s*\{.*"hd"/.test(firstJsonLine(top));
}

/** A Databento file in JSON Lines, raw or pretty. `top` is its first lines, of which the deepest schema is read. */
export async function databentoJsonSource(
  file: DataFile,
  top: string[],
  findSymbology: FindSymbology,
): Promise<RowSource> {
  const types = top.map((line) => Number(/"rtype"\s*:\s*(\d+)/.exec(line)?.[1]));
  const schema = SCHEMAS.find(({ recordType }) => types.includes(recordType)) ?? MBP10;
  const symbology = top.some((line) => /"symbol"\s*:\s*"[^"]/.test(line)) ? undefined : await findSymbology();
  const columns = [
    ...HEADER_FIELDS,
    ...OWN_FIELDS,
    ...levelColumns('px', schema.depth),
    ...levelColumns('sz', schema.depth),
  ];
  const table: Table = {
    file,
    encoding: 'json',
    names: columns,
    columns,
    delimiter: ',',
    isNumeric: columns.map(() => false),
    blocks: (_, signal) => readRecords({ ...file, signal }, top, schema),
  };
  return databentoSource(table, schema, symbology);
}
