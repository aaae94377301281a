import { execFileSync } from 'node:child_process';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { InputError, survey } from '@warpline/order-book';
import { seeded } from '@warpline/testing';
import { parquetWriteBuffer } from 'hyparquet-writer';
import { expect, test } from 'vitest';
import { market, ownTable, parquet, text } from './support/market.ts';
import { fileOf, load, refusal } from './support/read.ts';
import { OPEN, zstdFrame } from './support/records.ts';

const table = ownTable(market(4, 30));
const write = (columnData, options) => Buffer.from(parquetWriteBuffer({ columnData, ...options }));

/** Two rows of one level, with some columns replaced by typed ones. */
function typed(columns) {
  const double = (...data) => [{ type: 'DOUBLE' }, data];
  const all = {
    time: [{ type: 'INT64' }, [OPEN, OPEN + 1n]],
    bid: double(1, 1),
    bid_size: double(3, 3),
    ask: double(2, 2),
    ask_size: double(4, 4),
    ...columns,
  };
  const schema = Object.entries(all).map(([name, [element]]) => ({
    name,
    repetition_type: 'OPTIONAL',
    ...element,
  }));
  const columnData = Object.entries(all).map(([name, [, data]]) => ({ name, data }));
  return fileOf(write(columnData, { schema: [{ name: 'root', num_children: schema.length }, ...schema] }));
}

const timestamp = (unit, isAdjustedToUTC, ...data) => [
  { type: 'INT64', logical_type: { type: 'TIMESTAMP', unit, isAdjustedToUTC } },
  data,
];

test.each([
  ['UNCOMPRESSED', undefined],
  ['GZIP', gzipSync],
  ['BROTLI', (bytes) => brotliCompressSync(bytes, { params: { 1: 1 } })],
  ['ZSTD', zstdFrame],
])('%s pages read like CSV', async (codec, compress) => {
  const file = parquet(table, { codec, compressors: { [codec]: compress }, pageSize: 64 });
  expect((await survey([fileOf(file)])).fingerprint).toBe((await survey([fileOf(text(table))])).fingerprint);
});

test('a compressed column of empty cells has a dictionary of no bytes', async () => {
  const columnData = Object.entries({ bid1: 1, bid_size1: 1, ask1: 2, ask_size1: 1, signal: null }).map(
    ([name, value]) => ({ name, type: 'DOUBLE', data: [value], encoding: 'RLE_DICTIONARY' }),
  );
  const file = write([{ name: 'time', type: 'INT64', data: [OPEN] }, ...columnData], {
    codec: 'GZIP',
    compressors: { GZIP: gzipSync },
  });
  expect((await survey([fileOf(file)])).snapshots).toBe(1);
});

test('timestamps keep their nanoseconds, and decimals their value', async () => {
  const decimal = [{ type: 'INT32', converted_type: 'DECIMAL', scale: 2, precision: 6 }, [1.25, 1.75]];
  const { data, snapshots } = await load(
    typed({ time: timestamp('NANOS', true, OPEN, OPEN + 1n), bid: decimal }),
  );
  expect(snapshots.map(({ time }) => time)).toEqual([OPEN, OPEN + 1n]);
  expect(data.series).toMatchObject([{ referencePrice: 1.25, tick: 0.25 }]);
});

test('a timestamp without a zone needs one', async () => {
  const file = typed({ time: timestamp('MICROS', false, OPEN / 1000n, OPEN / 1000n + 1n) });
  expect(await refusal(file)).toMatch(/row 1: time "2024-07-03T13:30:00.000000000" has no time zone/);
  const { snapshots } = await load(file, { table: { timeZone: '+01:00' } });
  expect(snapshots[1].time).toBe(OPEN - 123n + 1000n - 3_600_000_000_000n);
});

test.each([
  ['cut short', parquet(table).subarray(0, -20), /damaged or cut short/],
  ['compressed as a whole', gzipSync(parquet(table)), /Unpack it first/],
  [
    'no table of books',
    write([{ name: 'time', type: 'INT32', data: [1] }], {}),
    /a table with the columns "time"/,
  ],
])('a file that is %s is refused', async (_, bytes, cause) =>
  expect(await refusal(fileOf(bytes))).toMatch(cause),
);

test('a damaged file is read or refused', async () => {
  const bytes = parquet(table.slice(0, 9).map((row) => row.slice(0, 5)));
  const random = seeded(1);
  for (let mutant = 0; mutant < 60; mutant++) {
    const damaged = Buffer.from(bytes);
    damaged[random.below(bytes.length)] = random.below(256);
    await survey([fileOf(damaged)]).catch((error) => expect(error).toBeInstanceOf(InputError));
  }
});

test('the library is loaded only once a Parquet file is met', () => {
  const refuse =
    'export const resolve = (name, context, next) => { if (/hyparquet/.test(name)) throw Error("loaded"); return next(name, context); }';
  const script = `
    (await import('node:module')).register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(refuse)}`)});
    const { survey } = await import('@warpline/order-book');
    for (const path of process.argv.slice(1)) console.log(await survey([path]).then(() => 'read', (error) => error.message));`;
  const words = ['--input-type=module', '-e', script, fileOf(text(table)), fileOf(parquet(table))];
  expect(execFileSync(process.execPath, words, { cwd: import.meta.dirname, encoding: 'utf8' })).toBe(
    'read\nloaded\n',
  );
});

test('a file that is large enough for threads gives every row once, in order', async () => {
  const rows = 250_000;
  const column = (name, data) => ({
    name,
    data,
    nullable: false,
    encoding: 'PLAIN',
    type: data instanceof Int32Array ? 'INT32' : 'INT64',
  });
  const sizes = Int32Array.from({ length: rows }, (_, row) => 1 + row);
  const levels = Array.from({ length: 10 }, (_, level) => [
    column(`bid${level}`, new Int32Array(rows).fill(50 - level)),
    column(`ask${level}`, new Int32Array(rows).fill(51 + level)),
    column(`bid_size${level}`, sizes),
    column(`ask_size${level}`, sizes),
  ]);
  const times = BigInt64Array.from(sizes, (row) => OPEN + BigInt(row));
  const data = await survey([
    fileOf(write([column('time', times), ...levels.flat()], { codec: 'UNCOMPRESSED', statistics: false })),
  ]);
  expect(data).toMatchObject({ rows, snapshots: rows, lastTime: OPEN + BigInt(rows), books: [{ tick: 1 }] });
});
