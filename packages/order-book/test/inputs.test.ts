import { symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import {
  inspect,
  LIMITS,
  openInputs,
  type Progress,
  RowBatch,
  survey,
  syntheticMarket,
} from '@warpline/order-book';
import { zipSync } from 'fflate';
import { expect, test } from 'vitest';
import { expectSameData, fileOf, folderOf, load, refusal } from './support/read.ts';
import { csv, dbn, jsonLines, record, records, zstdFrame } from './support/records.ts';

const rows = records(60).map((row, index) => (index % 2 ? { ...row, symbol: 'MSFT', instrument: 7 } : row));

test('series run on across files, in any order and format', async () => {
  const [a, b, c] = [
    fileOf(csv(rows.slice(0, 21))),
    fileOf(dbn(rows.slice(21, 40))),
    fileOf(jsonLines(rows.slice(40))),
  ];
  for (const order of [
    [a, b, c],
    [c, a, b],
    [b, c, a],
  ])
    await expectSameData(order, fileOf(dbn(rows)));
});

test('a file for each symbol gives the same as one for all', async () => {
  const files = ['MSFT', 'AAPL'].map((name) => fileOf(dbn(rows.filter(({ symbol }) => symbol === name))));
  await expectSameData(files, fileOf(dbn(rows)));
});

test('files may be split within one timestamp', async () => {
  const split = [record(0), record(2), record(3, { time: record(2).time }), record(4)];
  await expectSameData([fileOf(dbn(split.slice(2))), fileOf(dbn(split.slice(0, 2)))], fileOf(dbn(split)));
});

test("a vendor's download is read as a folder, a zip or a list of its files", async () => {
  const download = {
    'a.mbp-10.dbn.zst': zstdFrame(dbn(rows.slice(0, 30))),
    'more/b.mbp-10.dbn.zst': zstdFrame(dbn(rows.slice(30))),
    'condition.json': Buffer.from('[]'),
    'manifest.json': Buffer.from('{}'),
    'metadata.json': Buffer.from('{}'),
    'symbology.csv': Buffer.from('raw_symbol,date,id'),
  };
  const folder = folderOf({ ...download, '.DS_Store': 'x', '._a.csv': 'x', 'notes.txt': 'x' });
  const listed = Object.keys(download).map((name) => join(folder, name));
  for (const inputs of [folder, fileOf(zipSync(download)), listed])
    await expectSameData(inputs, fileOf(dbn(rows)));
  expect((await survey([folder])).skipped.map(({ name }) => basename(name))).toEqual([
    'condition.json',
    'manifest.json',
    'metadata.json',
    'notes.txt',
    'symbology.csv',
  ]);
});

test('a file given twice, by any path, is read once', async () => {
  const folder = folderOf({ 'day.dbn': dbn(rows) });
  symlinkSync('day.dbn', join(folder, 'link.dbn'));
  symlinkSync('.', join(folder, 'loop'));
  const inputs = [join(folder, 'day.dbn'), `${folder}/./day.dbn`, folder];
  expect((await survey(inputs)).rows).toBe(60);
  expect((await inspect(inputs)).files).toHaveLength(1);
});

test('a copy in another format is read once, and named', async () => {
  const data = await survey([folderOf({ 'b.csv': csv(rows), 'a.dbn': dbn(rows) })]);
  expect(data.rows).toBe(60);
  expect(data.skipped).toEqual([
    { name: expect.stringMatching(/b.csv$/), reason: expect.stringMatching(/same rows as .*a.dbn/) },
  ]);
});

test.each([
  ['share some rows', rows.slice(0, 40), rows.slice(30)],
  ['start alike', rows.slice(0, 40), rows],
  ['differ in one size', rows, rows.with(58, record(58, { asks: [[10n ** 12n, 1]] }))],
  ['share one trade', rows.slice(0, 3), rows.slice(2)],
])('files that %s are refused, and both named', async (_, first, second) => {
  const folder = folderOf({ 'a.dbn': dbn(first), 'b.dbn': dbn(second) });
  expect(await refusal(folder)).toMatch(
    /b\.dbn: it overlaps .*a\.dbn, which has AAPL on XNAS up to 2024-07-03T13:30/,
  );
  expect((await inspect([folder])).overlaps[0].book).toBe('AAPL');
});

test('inspect gives the span of each overlap', async () => {
  const files = [fileOf(dbn(rows.slice(30))), fileOf(dbn(rows.slice(0, 40)))];
  const span = (from: number, to: number) => ({
    files: files.toReversed(),
    from: `${rows[from].time}`,
    to: `${rows[to].time}`,
  });
  expect((await inspect(files)).overlaps).toEqual([
    { book: 'AAPL', ...span(30, 38) },
    { book: 'MSFT', ...span(31, 39) },
  ]);
});

test.each([
  ['an empty file', { 'a.dbn': '' }, /a.dbn: the file is empty/],
  [
    'a bad file beside a good one',
    { 'a.dbn': dbn(rows), 'b.csv': 'name,age\n' },
    /b.csv: it is a table with the columns "name", "age"/,
  ],
  [
    'an unfinished download',
    { 'a.dbn': dbn(rows), 'b.dbn.part': 'x' },
    /b.dbn.part: this download is not finished/,
  ],
  ['Parquet', { 'a.parquet': 'PAR1…' }, /Parquet/],
  ['7z', { 'a.7z': Buffer.from('377abcaf271c', 'hex') }, /7z archive. Unpack it/],
  ['a web page', { 'a.csv': '<!DOCTYPE html>' }, /web page/],
  ['a spreadsheet', { 'a.zip': zipSync({ '[Content_Types].xml': Buffer.from('x') }) }, /spreadsheet/],
  ['a header with no rows', { 'a.csv': csv([]) }, /a.csv: there are no rows/],
  ['only metadata', { 'metadata.json': '{}' }, /no order-book files in/],
])('a folder with %s is refused', async (_, files, cause) =>
  expect(await refusal(folderOf(files))).toMatch(cause),
);

test('an empty archive is skipped and listed', async () => {
  const emptyZstd = Buffer.from('28b52ffd2000010000', 'hex');
  const data = await survey([
    folderOf({ 'a.dbn': dbn(rows), 'b.csv.gz': gzipSync(''), 'c.json.zst': emptyZstd }),
  ]);
  expect(data.rows).toBe(60);
  expect(data.skipped.map(({ name, reason }) => `${basename(name)}: ${reason}`)).toEqual([
    expect.stringMatching(/^b.csv.gz: an empty archive/),
    expect.stringMatching(/^c.json.zst: an empty archive/),
  ]);
  expect(await refusal(fileOf(gzipSync('')))).toMatch(/no order-book files .*apart from empty ones/);
});

test("a file of another format may be named like LOBSTER's", () =>
  expectSameData(fileOf(csv(rows), 'AAPL_2024-07-03_orderbook_10.csv'), fileOf(dbn(rows))));

test.each([survey, inspect, openInputs])(
  'files and folders can be skipped by the caller: %#',
  async (read) => {
    const folder = folderOf({ 'a.dbn': dbn(rows), 'forecasts.csv': 'x', 'runs/one/results.json': '{}' });
    const asked: string[] = [];
    const { skipped } = await read([folder], {
      async skip({ path, isFolder }) {
        asked.push(`${basename(path)} ${isFolder}`);
        return path.endsWith('.dbn') ? undefined : 'my own';
      },
    });
    expect(asked).toEqual(['a.dbn false', 'forecasts.csv false', 'runs true']);
    expect(skipped).toEqual(
      ['forecasts.csv', 'runs'].map((name) => ({ name: join(folder, name), reason: 'my own' })),
    );
  },
);

test('a missing path is refused, with the parts of the message at hand', async () => {
  const path = join(folderOf({}), 'nowhere.dbn');
  await expect(survey([path])).rejects.toMatchObject({
    name: 'InputError',
    file: path,
    reason: expect.stringMatching(/^no such file/),
  });
});

test('more books than the limit are refused', async () => {
  const books = Array.from({ length: LIMITS.books + 1 }, (_, index) => ({ symbol: `S${index}`, venue: '' }));
  const batch = new RowBatch(books, books.length);
  batch.count = books.length;
  batch.book.set([...books.keys()]);
  expect(await refusal({ name: 'many', format: 'test', batches: () => [batch] })).toMatch(
    /more than 100,000 books/,
  );
});

test.each([
  ['a row fewer', rows.slice(0, -1)],
  ['a row more', [...rows, record(60)]],
  ['another size', rows.with(0, record(0, { bids: record(0).bids.with(9, [record(0).bids[9][0], 1]) }))],
  ['another price', rows.with(0, record(0, { bids: record(0).bids.with(9, [1_000_000_000n, 1009]) }))],
  ['a book gone', rows.filter(({ symbol }) => symbol === 'AAPL')],
])('a file with %s in the second pass is refused', async (_, changed) => {
  const path = fileOf(dbn(rows));
  const data = await survey([path]);
  writeFileSync(path, dbn(changed));
  const readAll = async () => {
    for await (const chunk of data.chunks()) expect(chunk.count).toBe(30);
  };
  await expect(readAll()).rejects.toThrow(/changed between two readings/);
  expect((await load(path)).data.fingerprint).not.toBe(data.fingerprint);
});

test('progress rises to 1 in each pass', async () => {
  const reports: Progress[] = [];
  const onProgress = (progress: Progress) => reports.push(progress);
  const data = await survey([syntheticMarket({ rows: 40_000 })], { onProgress });
  for await (const chunk of data.chunks({ onProgress })) expect(chunk.count).toBeLessThanOrEqual(16_384);
  for (const name of ['survey', 'read']) {
    const own = reports.filter(({ pass }) => pass === name);
    expect(own.map(({ fraction }) => fraction)).toEqual([0.2048, 0.4096, 0.6144, 0.8192, 1]);
    expect(own.at(-1)?.rows).toBe(40_000);
  }
});

test('a signal from a timer stops a source that never waits', async () => {
  const endless = survey([syntheticMarket({ rows: 1e12 })], { signal: AbortSignal.timeout(20) });
  await expect(endless).rejects.toMatchObject({ name: 'TimeoutError' });
});
