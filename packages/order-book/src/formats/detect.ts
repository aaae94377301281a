import { InputError } from '../errors.ts';
import { contents, type DataFile, signature } from '../io/file.ts';
import type { RowSource } from '../rows.ts';
import { findHeader } from '../text/csv.ts';
import { topLines } from '../text/lines.ts';
import { databentoCsvSource } from './databento/csv.ts';
import { dbnSource } from './databento/dbn-source.ts';
import { databentoJsonSource, isDatabentoJson } from './databento/json.ts';
import type { FindSymbology } from './databento/symbology.ts';
import { findNumericRow } from './lobster-files.ts';
import { tardisSource } from './tardis.ts';

/** Formats that users are likely to try and that have no reader, recognised by their first bytes. */
const UNSUPPORTED_FORMATS: [start: RegExp, reason: string][] = [
  [/^P\*M.{5}DBZ/s, "this is DBZ, the format that DBN replaced. Convert it with Databento's dbn tool."],
  [/^PAR1/, 'this is a Parquet file. Use the DBN or CSV file that it was made from.'],
  [/^7z\xbc\xaf/, 'this is a 7z archive. Unpack it, and pass the folder.'],
  [/^(Rar!|BZh\d|\xfd7zXZ)/, 'this is a rar, bzip2 or xz file. Unpack it first.'],
  [/^.{257}ustar/s, 'this is a tar archive. Unpack it, and pass the folder.'],
  [/^PK/, 'this is a zip inside another archive. Unpack the outer one first.'],
  [/^(\xff\xfe|\xfe\xff)/, 'this text is UTF-16. Save it as UTF-8.'],
  [/^\s*<(!doctype|html|\?xml)/i, 'this is a web page, not data. Download the file again.'],
  [/^version https:\/\/git-lfs/, 'this is a Git LFS pointer, not the data. Run "git lfs pull".'],
];

const KNOWN_FORMATS =
  'The supported formats are LOBSTER, Databento MBP-10 (DBN, CSV or JSON Lines) and Tardis book snapshots.';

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

function isVendorHeader(columns: string[]): boolean {
  const known = ['ts_recv', 'ts_event', 'bid_px_00', 'local_timestamp', 'asks[0].price'];
  return columns.length >= 5 && known.some((name) => columns.includes(name));
}

function describeUnknown(top: string[]): string {
  if (top.every((line) => line.trim() === ''))
    return 'the file has only empty lines. Download or copy it again.';
  if (top[0].includes('\0')) return `this is neither DBN nor UTF-8 text. ${KNOWN_FORMATS}`;
  if (/^\s*[[{]/.test(top[0]) && top.some((line) => /"(ts_recv|ts_event|bid_px_00)"\s*:/.test(line))) {
    return "this JSON is not laid out as Databento's, with one whole record on each line. Use the vendor's file.";
  }
  if (findNumericRow(top)) {
    return (
      "it has rows of numbers but no recognised header. If it is LOBSTER's, it needs its original name back, " +
      'such as GOOG_2012-06-21_34200000_57600000_message_10.csv, which contains the date.'
    );
  }
  return `no order-book format matches its first lines. ${KNOWN_FORMATS}`;
}

/** Chooses the reader for a single file by its contents, never by its name. */
export async function detectSource(file: DataFile, findSymbology: FindSymbology): Promise<RowSource> {
  // A version byte follows the magic, where a title that starts with "DBN" would have a letter.
  const start = await checkFileType(file);
  if (start.startsWith('DBN') && !/^DBN[\s -~]{5}/.test(start)) return dbnSource(file, start);

  const top = await topLines(file);
  if (isDatabentoJson(top)) return databentoJsonSource(file, top, findSymbology);
  const layout = findHeader(top, isVendorHeader);
  if (!layout) throw new InputError(describeUnknown(top), { file: file.name });
  if (layout.columns.includes('asks[0].price')) return tardisSource(file, layout);
  if (layout.columns.includes('local_timestamp')) {
    const reason = 'this Tardis file holds no book snapshots. Download book_snapshot_25 or book_snapshot_5.';
    throw new InputError(reason, { file: file.name });
  }
  return databentoCsvSource(file, layout, findSymbology);
}
