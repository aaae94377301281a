import { resolve, sep } from 'node:path';

const EXTENSIONS = /(\.(csv|tsv|txt|parquet|pq|snappy|gz|gzip|zst|zstd|zip))+$/i;
/** Tardis names its files EXCHANGE_TYPE_DATE_SYMBOL. */
const TARDIS_NAME = /_(?:book_snapshot_\d+|quotes|book_ticker|trades)_\d{4}-\d\d-\d\d_(.+)$/;
/** A folder of a partitioned data set. */
const PARTITION = /^(?:symbol|ticker|sym|instrument)=(.+)$/i;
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

/** What is left of a file's or a folder's name without its dates and descriptions. */
function symbolIn(name: string): string {
  if (name.includes('=')) return PARTITION.exec(name)?.[1] ?? '';
  const stem = name.replace(EXTENSIONS, '');
  const undated = TARDIS_NAME.exec(stem)?.[1] ?? stem.replace(DATE, ' ');
  // Some of those words are symbols too.
  const rest = undated.replace(DESCRIPTION, (word) => (/^(TEST|LOB|DATA)$/.test(word) ? word : ' '));
  return rest
    .replace(/[-_.()]* [-_.() ]*/g, ' ')
    .replace(/^[-_. ]+|[-_. ]+$/g, '')
    .replaceAll(' ', '_');
}

/** The symbol in a file's name, or else in the name of the nearest folder that has one. */
export function symbolFromPath(path: string): string {
  const names = resolve(path).split(sep).reverse();
  const partition = names.find((name) => PARTITION.test(name));
  return (partition ? [partition] : names).map(symbolIn).find(Boolean) ?? LAST_RESORT;
}
