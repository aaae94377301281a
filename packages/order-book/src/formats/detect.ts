import { InputError } from '../errors.ts';
import { contents, type DataFile, signature } from '../io/file.ts';
import { parquetTable } from '../parquet/parquet-table.ts';
import type { RowSource } from '../rows.ts';
import { hasColumns, type Table } from '../table/table.ts';
import { findCsvTable } from '../text/csv.ts';
import { topLines } from '../text/lines.ts';
import { dbnSource } from './databento/dbn-source.ts';
import { databentoJsonSource, isDatabentoJson } from './databento/json.ts';
import type { FindSymbology } from './databento/symbology.ts';
import { databentoTableSource, isDatabentoTable } from './databento/table.ts';
import { bookTableSource } from './own/book-table.ts';
import { hasLevels } from './own/level-names.ts';
import type { TableOptions } from './own/options.ts';
import { isTradesWithQuotes, isTradeTable, tradeTableSource } from './own/trade-table.ts';
import { tardisSource } from './tardis.ts';
import { describeUnknownTable, describeUnknownText, findAnyHeader, isLiquidations } from './unknown.ts';
import { binanceSource, isBinanceDepth } from './updates/binance.ts';
import { bybitSource, isBybitJson } from './updates/bybit.ts';
import { tardisUpdateSource } from './updates/tardis.ts';

/** What a reader may need besides its file. */
export interface FileContext {
  findSymbology: FindSymbology;
  options: TableOptions;
  /** Whether the file was opened before, so that its first rows need not be checked and described again. */
  isReopened?: boolean;
}

type OpenTable = (table: Table, context: FileContext) => RowSource | Promise<RowSource>;

/** Formats that users are likely to try and that have no reader, recognised by their first bytes. */
const UNSUPPORTED_FORMATS: [start: RegExp, reason: string][] = [
  [/^P\*M.{5}DBZ/s, "this is DBZ, the format that DBN replaced. Convert it with Databento's dbn tool."],
  [/^PARE[^ -~]/, 'this Parquet file is encrypted. Save it without encryption.'],
  [/^(ARROW1|FEA1)/, 'this is an Arrow or Feather file. Save it as Parquet or CSV.'],
  [/^\x89HDF/, 'this is an HDF5 file. Save its table as Parquet or CSV.'],
  [/^(\x93NUMPY|\x80.\x95)/, 'this is a NumPy or pickle file. Save its table as Parquet or CSV.'],
  [/^7z\xbc\xaf/, 'this is a 7z archive. Unpack it, and pass the folder.'],
  [/^(Rar!|BZh\d|\xfd7zXZ)/, 'this is a rar, bzip2 or xz file. Unpack it first.'],
  [/^.{257}ustar/s, 'this is a tar archive. Unpack it, and pass the folder.'],
  [/^PK/, 'this is a zip inside another archive. Unpack the outer one first.'],
  [/^(\xff\xfe|\xfe\xff)/, 'this text is UTF-16. Save it as UTF-8.'],
  [/^\s*<(!doctype|html|\?xml)/i, 'this is a web page, not data. Download the file again.'],
  [/^version https:\/\/git-lfs/, 'this is a Git LFS pointer, not the data. Run "git lfs pull".'],
];

async function firstContents(file: DataFile): Promise<string> {
  let start = '';
  for await (const { bytes } of contents(file, 1024)) {
    start += bytes.toString('latin1', 0, 512);
    if (start.length >= 512) break;
  }
  return start;
}

/** Refuses a file that is empty or in an unsupported format. Otherwise returns its first bytes, decompressed. */
export async function checkFileType(file: DataFile): Promise<string> {
  const stored = (await signature(file)).toString('latin1');
  // DBZ starts like a zstd file, so it must be recognised before decompression.
  const start = stored.includes('DBZ', 8) ? stored : await firstContents(file);
  const reason =
    start === ''
      ? 'the file is empty. Download or copy it again.'
      : UNSUPPORTED_FORMATS.find(([pattern]) => pattern.test(start))?.[1];
  if (reason) throw new InputError(reason, { file: file.name });
  return start;
}

function findTardisReader(table: Table): OpenTable | undefined {
  if (!hasColumns(table, 'local_timestamp')) return undefined;
  if (hasColumns(table, 'is_snapshot', 'price')) return tardisUpdateSource;
  if (!hasColumns(table, 'exchange', 'symbol')) return undefined;
  if (hasColumns(table, 'asks[0].price') || hasColumns(table, 'ask_amount', 'ask_price')) return tardisSource;
  if (!hasColumns(table, 'id', 'side', 'amount') || isLiquidations(table)) return undefined;
  return () => tradeTableSource(table, { timeUnit: 'us', timeZone: 'UTC' });
}

function findVendorReader(table: Table): OpenTable | undefined {
  if (table.columns.length < 5) return undefined;
  if (isDatabentoTable(table)) return (_, { findSymbology }) => databentoTableSource(table, findSymbology);
  return isBinanceDepth(table) ? () => binanceSource(table) : findTardisReader(table);
}

function findOwnReader(table: Table, { columns = {} }: TableOptions): OpenTable | undefined {
  if (hasLevels(table, columns) && !isTradesWithQuotes(table))
    return (_, { options, isReopened }) => bookTableSource(table, options, isReopened);
  if (isTradeTable(table, columns)) return (_, { options }) => tradeTableSource(table, options);
  return undefined;
}

function findTextTable(file: DataFile, top: string[], options: TableOptions): Table | undefined {
  // A title could by chance be split into usual names, so a vendor's header is looked for first.
  return (
    findCsvTable(file, top, (table) => findVendorReader(table) !== undefined) ??
    findCsvTable(
      file,
      top,
      (table) => table.columns.length > 1 && findOwnReader(table, options) !== undefined,
    )
  );
}

function isParquet(start: string): boolean {
  return start.startsWith('PAR1') && !/^PAR1[\s -~]{4}/.test(start);
}

/** Whether a file names its columns. */
export async function hasHeader(file: DataFile): Promise<boolean> {
  return isParquet(await checkFileType(file)) || findAnyHeader(file, await topLines(file)) !== undefined;
}

/** Opens a file as one of Binance's depth tables, if it is one. */
export async function openBinanceTable(file: DataFile): Promise<Table | undefined> {
  const table = isParquet(await checkFileType(file))
    ? await parquetTable(file)
    : findCsvTable(file, await topLines(file), isBinanceDepth);
  return table && isBinanceDepth(table) ? table : undefined;
}

/** Chooses the reader for a single file by its contents. */
export async function detectSource(file: DataFile, context: FileContext): Promise<RowSource> {
  // A version byte follows the magic, where a title that starts with "DBN" would have a letter.
  const start = await checkFileType(file);
  if (start.startsWith('DBN') && !/^DBN[\s -~]{5}/.test(start)) return dbnSource(file, start);

  let table: Table | undefined;
  if (isParquet(start)) table = await parquetTable(file);
  else {
    const top = await topLines(file);
    if (isDatabentoJson(top)) return databentoJsonSource(file, top, context.findSymbology);
    if (isBybitJson(top)) return bybitSource(file, top);
    table = findTextTable(file, top, context.options);
    if (!table) throw new InputError(describeUnknownText(file, top), { file: file.name });
  }
  const open = findVendorReader(table) ?? findOwnReader(table, context.options);
  if (!open) throw new InputError(describeUnknownTable(table), { file: file.name });
  return open(table, context);
}
