import { gzipSync } from 'node:zlib';
import { inspect } from '@warpline/order-book';
import { describe, expect, test } from 'vitest';
import { expectSameData, fileOf, load, refusal } from './support/read.ts';
import {
  csv,
  csvTable,
  dbn,
  joinTable,
  jsonLines,
  type Mbp10,
  OPEN,
  record,
  records,
  zstdFrame,
} from './support/records.ts';

// The first times are whole seconds and whole microseconds, which pandas writes shorter.
const rows = records(300)
  .with(0, record(0, { time: OPEN - 123n }))
  .with(1, record(1, { time: OPEN + 877n }));
const STYLES = ['raw', 'pretty', 'pandas'] as const;

const ENCODINGS: Record<string, (rows: Mbp10[]) => string | Buffer> = {
  DBN: dbn,
  'raw CSV': (rows) => csv(rows, 'raw'),
  'pretty CSV': (rows) => csv(rows, 'pretty'),
  'pandas CSV': (rows) => csv(rows, 'pandas'),
  'raw JSON Lines': (rows) => jsonLines(rows, 'raw'),
  'pretty JSON Lines': (rows) => jsonLines(rows, 'pretty'),
};

describe('the same data as DBN', () => {
  test.each(STYLES.flatMap((prices) => STYLES.map((times) => [prices, times] as const)))(
    'CSV with %s prices and %s times',
    (prices, times) => expectSameData(fileOf(csv(rows, prices, times)), fileOf(dbn(rows))),
  );

  test.each([
    ['raw JSON Lines', jsonLines(rows)],
    ['pretty JSON Lines', jsonLines(rows, 'pretty')],
    ['JSON Lines with bare integers', jsonLines(rows).replace(/"(\d{6,})"/g, '$1')],
    ['JSON Lines among other records', `{"hd":{"rtype":23},"msg":"Heartbeat"}\r\n\n${jsonLines(rows)}`],
    ['JSON Lines under a title', `// AAPL, 3 July\n\n${jsonLines(rows)}`],
    ['gzipped CSV', gzipSync(csv(rows))],
    ['zstd CSV', zstdFrame(csv(rows))],
    ['gzipped JSON Lines', gzipSync(jsonLines(rows))],
    ['zstd JSON Lines', zstdFrame(jsonLines(rows))],
    ['two CSV files joined', csv(rows.slice(0, 7)) + csv(rows.slice(7))],
    ['CSV with no symbols', joinTable(csvTable(rows, 'raw').map((cells) => cells.slice(0, -1)))],
    [
      'floats a little off their decimals',
      csv(rows, 'pandas').replaceAll(',234.01,', ',234.01000000000002,'),
    ],
  ])('%s', (_, contents) => expectSameData(fileOf(contents), fileOf(dbn(rows))));
});

describe.each(Object.entries(ENCODINGS))('prices in %s', (_, encode) => {
  test.each([
    ['a tick of 1/256', 110_003_906_250n, 3_906_250n, 110.00390625, 1 / 256],
    ['a price of 100000.01', 100_000_010_000_000n, 10_000_000n, 100_000.01, 0.01],
    ['prices through zero', -50_000_000n, 50_000_000n, -0.05, 0.05],
    ['prices below zero', -37_630_000_000n, 10_000_000n, -37.63, 0.01],
    ['a tick of 0.0000005', 6_700_500n, 500n, 0.0067005, 5e-7],
    ['more units than a double counts', 12_345_678_910_000_000n, 10_000_000n, 12_345_678.91, 0.01],
    ['prices below 0.001', 5000n, 1000n, 0.000005, 0.000001],
    ['whole prices', 42_001_000_000_000n, 1_000_000_000n, 42_001, 1],
  ])('%s', async (_, bid, step, referencePrice, tick) => {
    const quotes = [0n, 1n, 3n].map((moved, index) =>
      record(index, { bids: [[bid + moved * step, 1]], asks: [[bid + (moved + 1n) * step, 1]] }),
    );
    const { data, snapshots } = await load(fileOf(encode(quotes)));
    expect(data.series).toMatchObject([{ referencePrice, tick }]);
    expect(snapshots.flatMap(({ bids, asks }) => [bids[0], asks[0]])).toEqual([0, 1, 1, 2, 3, 4]);
  });

  test('crossed rows are dropped and locked rows kept', async () => {
    const quotes = [1n, 0n, -1n].map((spread, index) =>
      record(index, { bids: [[5_000_000_000n, 1]], asks: [[5_000_000_000n + spread * 10_000_000n, 1]] }),
    );
    const { data, snapshots } = await load(fileOf(encode(quotes)));
    expect(snapshots.map(({ asks }) => asks[0])).toEqual([1, 0]);
    expect(data.dropped.crossed).toBe(1);
  });
});

test('raw prices are known even after a long run of empty books', async () => {
  const quiet = rows.map((row, index) => (index < 250 ? { ...row, bids: [], asks: [] } : row));
  await expectSameData(fileOf(csv(quiet, 'raw')), fileOf(dbn(quiet)));
});

test('formats are named by their contents', async () => {
  const { files } = await inspect([
    fileOf(csv(rows), 'a.dbn'),
    fileOf(jsonLines(rows), 'b.csv'),
    fileOf(dbn(rows), 'c.json'),
  ]);
  expect(files.map(({ format }) => format)).toEqual(['databento-csv', 'databento-json', 'dbn']);
});

describe('refusals', () => {
  const table = csvTable(rows);
  const withCell = (name: string, cell: string, from = table) =>
    joinTable(from.with(250, from[250].with(from[0].indexOf(name), cell)));
  const without = (pattern: RegExp) =>
    joinTable(table.map((cells) => cells.filter((_, at) => !pattern.test(table[0][at]))));
  const badChecksum = gzipSync(csv(rows));
  badChecksum[badChecksum.length - 6] ^= 1;

  test.each([
    ['a word for a price', withCell('bid_px_03', 'abc'), /line 251: bid_px_03 "abc" is not a number/],
    ['a hexadecimal size', withCell('ask_sz_00', '0x10'), /line 251: ask_sz_00 "0x10" is not a number/],
    ['a negative size', withCell('ask_sz_00', '-1'), /line 251: ask_sz_00 "-1" is not a size/],
    ['a price with no size', withCell('ask_sz_00', ''), /line 251: ask_sz_00 "" is not a size/],
    ['a size with no price', withCell('ask_px_01', ''), /line 251: ask_px_01 "" is missing/],
    ['an unknown action', withCell('action', 'X'), /line 251: action "X"/],
    [
      'a day that does not exist',
      withCell('ts_recv', '2024-02-30T10:00:00.000000001Z'),
      /line 251: .*no date/,
    ],
    ['milliseconds', withCell('ts_recv', '1720013400123'), /line 251: .*as nanoseconds/],
    ['a raw price among decimals', withCell('bid_px_00', '234000000000'), /line 251: .*one style/],
    [
      'a decimal among raw prices',
      withCell('bid_px_00', '234.5', csvTable(rows, 'raw')),
      /line 251: .*one style/,
    ],
    ['an unclosed quote', withCell('symbol', '"AAPL'), /line 251: a quoted cell is not closed/],
    ['a cell too many', withCell('symbol', 'AAPL,7'), /line 251: the row has 52 columns where 51/],
    ['a cut row', csv(rows).slice(0, -100), /line 301: .*cut short/],
    ['a cut symbol', csv(rows).slice(0, -2), /line 301: .*cut short/],
    ['a cut JSON line', jsonLines(rows).slice(0, -100), /line 300: .*cut short/],
    ['JSON Lines with no start', jsonLines(rows).slice(100), /no order-book format/],
    ['a JSON array', `[${jsonLines(rows).trim().replaceAll('\n', ',\n')}]`, /one whole record on each line/],
    ['cut gzip', gzipSync(csv(rows)).subarray(0, -5), /compressed data is cut short/],
    ['a bad gzip checksum', badChecksum, /compressed data is damaged \(incorrect data check\)/],
    ['no ts_recv', without(/ts_recv/), /line 1: there is no column ts_recv/],
    ['TBBO', without(/_0[1-9]/).replaceAll(',38,A,', ',38,T,'), /looks like the schema TBBO/],
    ['trades', without(/_0\d/), /only trades here/],
    ['JSON of another schema', '{"ts_recv":"1","hd":{"rtype":160}}\n', /none of its records is MBP-10/],
    ['an endless line', `${csv(rows)}${'7'.repeat(2 ** 21)}`, /line 302: the line is longer than 1,048,576/],
  ])('%s', async (_, contents, cause) => {
    const message = await refusal(fileOf(contents, 'day.csv'));
    expect(message).toMatch(cause);
    expect(message).toContain('day.csv');
  });
});
