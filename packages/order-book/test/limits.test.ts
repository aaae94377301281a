import { gzipSync } from 'node:zlib';
import { fromRows, inspect, LIMITS, openInputs, printable, survey } from '@warpline/order-book';
import { zipSync } from 'fflate';
import { describe, expect, test } from 'vitest';
import { fileOf, folderOf, refusal } from './support/read.ts';
import {
  csv,
  csvTable,
  dbn,
  joinTable,
  jsonLines,
  OPEN,
  otherRecord,
  records,
  tardis,
  zstdFrame,
} from './support/records.ts';

const rows = records(3);
const ownRow = (symbol: string, venue = '') =>
  fromRows('rows', () => [{ symbol, venue, time: OPEN, bids: [[1, 1]], asks: [[2, 1]] }]);

test.each([csv, jsonLines, tardis])('a symbol past the limit is refused: %#', async (write) => {
  const long = records(3, { symbol: 'A'.repeat(LIMITS.nameLength + 1) });
  expect(await refusal(fileOf(write(long)))).toMatch(/longer than 256 characters/);
});

test.each([csv, jsonLines])('endless empty lines are refused: %#', async (write) => {
  const padded = gzipSync(write(rows) + '\n'.repeat(2_200_000));
  expect(await refusal(fileOf(padded))).toMatch(/too many lines with no data/);
});

test('a symbology with too many values is refused before it is parsed', async () => {
  const bare = joinTable(csvTable(rows).map((cells) => cells.slice(0, -1)));
  const folder = folderOf({ 'a.csv': bare, 'symbology.json': `{"result":{"A":[${'{},'.repeat(1_700_000)}` });
  expect(await refusal(folder)).toMatch(/symbology.json: .*more than 1,000,000 symbol mappings/);
});

test('a file that expands past the limit is refused', async () => {
  const filler = Buffer.concat(Array(1000).fill(otherRecord(0x17, 1000)));
  const bomb = Buffer.concat([gzipSync(dbn(rows)), ...Array(80).fill(gzipSync(filler))]);
  // Packing it again multiplies the ratio, which is measured against the bytes on disk.
  expect(await refusal(fileOf(zipSync({ 'a.dbn.gz': bomb })))).toMatch(/expands to more than 500 times/);
});

test.each([
  ['DBN', () => Buffer.concat([dbn(rows), ...Array(9000).fill(otherRecord(0x17, 1000))])],
  ['JSON', () => zstdFrame(jsonLines(records(200)) + '{"hd":{"rtype":22}}\n'.repeat(50_000))],
  ['CSV', () => csv(records(200)) + '\n'.repeat(1_000_000)],
])('a signal stops %s in a stretch that has no rows', async (_, contents) => {
  const [source] = (await openInputs([fileOf(contents())])).sources;
  const stop = new AbortController();
  const readAll = async () => {
    for await (const _ of source.batches(stop.signal)) stop.abort(new Error('stopped'));
  };
  await expect(readAll()).rejects.toThrow('stopped');
});

describe('control characters', () => {
  const hostile = 'A\x1b[2J\u009b\u202e\n';
  const spelled = 'A\\x1b[2J\\x9b\\u202e\\x0a';

  test('are spelled out, and other text is left alone', () => {
    expect(printable(hostile)).toBe(spelled);
    expect(printable('Müller 株式 \\')).toBe('Müller 株式 \\');
  });

  test("never reach a book's name", async () => {
    expect((await survey([ownRow(hostile)])).books).toMatchObject([{ symbol: hostile, name: spelled }]);
    const { files } = await inspect([ownRow('X', hostile), ownRow('X', 'other')]);
    expect(files[0].books[0].name).toBe(`X on ${spelled}`);
  });

  test('never reach a message', async () => {
    expect(await refusal(fileOf('', hostile))).toContain(spelled);
    expect(await refusal(ownRow(hostile), { symbols: ['B'] })).toContain(spelled);
  });
});
