import { readFileSync } from 'node:fs';
import { parquetReadObjects } from 'hyparquet';

/** The rows of CSV that has no quoted cell, as objects of text. */
export function parseCsv(text) {
  const [names, ...rows] = String(text)
    .trimEnd()
    .split('\n')
    .map((line) => line.split(','));
  return rows.map((cells) => Object.fromEntries(names.map((name, at) => [name, cells[at]])));
}

export const readCsv = (path) => parseCsv(readFileSync(path));

/** The rows of a Parquet file's bytes, with times in nanoseconds. */
export function parseParquet(bytes) {
  return parquetReadObjects({
    file: new Uint8Array(bytes).buffer,
    parsers: { timestampFromNanoseconds: (time) => time },
  });
}
