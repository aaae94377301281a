import { resolve, sep } from 'node:path';
import { unescape as percentDecode } from 'node:querystring';

const EXTENSIONS = /(\.(csv|tsv|txt|parquet|pq|snappy|gz|gzip|zst|zstd|zip))+$/i;
/** Tardis names its files EXCHANGE_TYPE_DATE_SYMBOL. */
const TARDIS_NAME = /_(?:book_snapshot_\d+|quotes|book_ticker|trades)_\d{4}-\d\d-\d\d_(.+)$/;
const DATE = /(?<!\d)(19|20)\d\d(([-_.]?)[01]\d\3[0-3]\d|[-_][01]\d)([t_-]\d\d([-_:]?\d\d){0,2}z?)?(?!\d)/gi;
/** Words that describe a file rather than an instrument, and the numbers and ids of its parts. */
const DESCRIPTION = new RegExp(
  '(?<![a-z\\d])(' +
    [
      '(part|chunk|day|file|shard|batch)([-_ ]?\\d+.*)',
      '((order_?)?books?|book_?ticker|lob|depth|quotes?|snapshots?|ticks|(agg)?trades?|data|levels?|mbp|bbo)\\d*',
      'l[12]|train|test|valid|validation|copy|\\d{1,3}|0\\d{3,4}|20[0-3]\\d|[\\da-f]{32}',
    ].join('|') +
    ')(?![a-z\\d])',
  'gi',
);
const LAST_RESORT = 'BOOK';

/** The usual names of a column of symbols, in order of preference. */
export const SYMBOLS = [
  'symbol',
  'ticker',
  'sym',
  'sym_root',
  'instrument',
  'instrument_name',
  'pair',
  'ric',
  'contract',
  'product_id',
  'instrument_id',
  'instrumentid',
  'security_id',
];

/** What is left of a file's or a folder's name without its dates and descriptions. */
function symbolIn(name: string): string {
  if (name.includes('=')) return '';
  const stem = name.replace(EXTENSIONS, '');
  const undated = TARDIS_NAME.exec(stem)?.[1] ?? stem.replace(DATE, ' ');
  // Some of those words are symbols too.
  const rest = undated.replace(DESCRIPTION, (word) => (/^(TEST|LOB|DATA)$/.test(word) ? word : ' '));
  return rest
    .replace(/[-_.()]* [-_.() ]*/g, ' ')
    .replace(/^[-_. ]+|[-_. ]+$/g, '')
    .replaceAll(' ', '_');
}

/** The value of a column that a partitioned data set keeps in its path, as in `symbol=AAPL/part-0.parquet`. */
export function partitionValue(path: string, columns: readonly string[]): string | undefined {
  const folders = resolve(path)
    .split(sep)
    .map((name) => name.split('='));
  const value = folders.findLast(([column, given]) => given && columns.includes(column.toLowerCase()))?.[1];
  return value && percentDecode(value);
}

/** The symbol in a file's name, or else in the name of the nearest folder that has one. */
export function symbolFromPath(path: string): string {
  const names = resolve(path).split(sep).reverse();
  return partitionValue(path, SYMBOLS) ?? names.map(symbolIn).find(Boolean) ?? LAST_RESORT;
}
