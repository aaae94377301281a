import { basename, join } from 'node:path';
import { inspect, survey } from '@warpline/order-book';
import { zipSync } from 'fflate';
import { describe, expect, test } from 'vitest';
import { expectSameData, fileOf, folderOf, refusal } from './support/read.ts';
import { csv, csvTable, dbn, joinTable, jsonLines, type Mbp10, records } from './support/records.ts';

const HOUR = 3_600_000_000_000n;
const later = (rows: Mbp10[], hours: bigint) =>
  rows.map((row) => ({ ...row, time: row.time + hours * HOUR }));
const bareCsv = (rows: Mbp10[]) => joinTable(csvTable(rows).map((cells) => cells.slice(0, -1)));
const bareJson = (rows: Mbp10[]) => jsonLines(rows).replace(/"symbol":"\w+",/g, '');
const namesIn = async (...inputs: string[]) =>
  (await survey(inputs)).books.map(({ name, snapshots }) => `${name} ${snapshots}`);

// Overnight, id 38 passes from AAPL to ABNB, and AAPL takes 39.
const first = records(30);
const second = later([...records(20, { instrument: 39 }), ...records(10, { symbol: 'ABNB' })], 24n);
const symbology = JSON.stringify({
  result: {
    AAPL: [
      { d0: '2024-07-03', d1: '2024-07-04', s: '38' },
      { d0: '2024-07-04', d1: '2024-07-05', s: '39' },
    ],
    ABNB: [{ d0: '2024-07-04', d1: '2024-07-05', s: '38' }],
  },
  stype_in: 'raw_symbol',
  stype_out: 'instrument_id',
});

describe.each([
  ['csv', bareCsv],
  ['json', bareJson],
])('%s with no symbols', (ending, encode) => {
  const days = { [`a.${ending}`]: Buffer.from(encode(first)), [`b.${ending}`]: Buffer.from(encode(second)) };
  const download = { ...days, 'symbology.json': Buffer.from(symbology) };

  test('takes them from the symbology.json beside it', async () => {
    const folder = folderOf(download);
    const files = Object.keys(days).map((name) => join(folder, name));
    for (const inputs of [[folder], files, [fileOf(zipSync({ job: download }))]]) {
      expect(await namesIn(...inputs)).toEqual(['AAPL 50', 'ABNB 10']);
    }
    await expectSameData(folder, fileOf(csv([...first, ...second])));
    const { paths, skipped } = await survey([folder]);
    expect(paths.map((path) => basename(path))).toContain('symbology.json');
    expect(skipped).toEqual([]);
  });

  test('is refused without it, unless one day is selected', async () => {
    expect(await refusal(folderOf(days))).toMatch(
      /b\.\w+, (row 21|line 2[12]): instrument id 38 .*symbology\.json/,
    );
    expect((await survey([folderOf(days)], { from: '2024-07-04' })).snapshots).toBe(30);
  });
});

test('DBN with no mappings is not followed by id into another day', async () => {
  expect(await refusal(fileOf(dbn([...first, ...second], { mappings: [] })))).toContain('more than one day');
});

test.each([
  ['a trading day that passes midnight UTC', 2, 11n],
  ['a UTC day that passes the start of a trading day', 1, 9n],
])('an id holds through %s', async (_, publisher, hours) => {
  const rows = records(30, { publisher });
  expect(await namesIn(fileOf(bareCsv([...rows, ...later(rows, hours)])))).toEqual(['38 60']);
});

test('a symbology of other dates names nothing', async () => {
  const folder = folderOf({
    'a.csv': bareCsv(later(records(9, { instrument: 39 }), 240n)),
    'symbology.json': symbology,
  });
  expect(await namesIn(folder)).toEqual(['39 9']);
});

test.each([symbology.slice(0, -9), '{}', 'null', '{"result":{"A":[{"d0":"soon","d1":"later","s":"38"}]}}'])(
  'a damaged symbology is refused only where it is needed: %#',
  async (damaged) => {
    const beside = (day: string) =>
      folderOf({ 'a.csv': day, 'symbology.json': damaged, 'metadata (1).json': '{}' });
    expect(await refusal(beside(bareCsv(first)))).toMatch(/symbology\.json: this is not Databento's/);
    expect(await namesIn(beside(csv(first)))).toEqual(['AAPL 30']);
  },
);

test.each(['AAPL', 'ES.c.0'])('%s is one book in any letter case', async (symbol) => {
  const rows = records(30, { symbol });
  const parts = [
    csv(rows.slice(0, 10)).toLowerCase(),
    dbn(rows.slice(10, 20)),
    csv(rows.slice(20)).toUpperCase(),
  ];
  expect(await namesIn(...parts.map((part) => fileOf(part)))).toEqual([`${symbol} 30`]);
});

test.each([
  ['no symbol', bareCsv(first.slice(5))],
  ['a continuous symbol', csv(records(30, { symbol: 'ES.c.0' }).slice(5))],
])('an instrument that comes again with %s is not doubled', async (_, again) => {
  const folder = folderOf({ 'a.dbn': dbn(first), 'b.csv': again });
  expect(await refusal(folder)).toMatch(/b\.csv: it overlaps .*a\.dbn, which has AAPL.*the same instrument/);
  expect((await inspect([folder])).overlaps).toMatchObject([{ book: 'AAPL' }]);
  expect((await survey([folder], { symbols: ['AAPL'] })).snapshots).toBe(30);
});
