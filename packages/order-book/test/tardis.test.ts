import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { expectSameData, fileOf, load, refusal } from './support/read.ts';

function tardis(depth: number, ...rows: string[]) {
  const levels = Array.from({ length: depth }, (_, level) =>
    ['asks', 'bids'].map((side) => `${side}[${level}].price,${side}[${level}].amount`),
  );
  const header = `exchange,symbol,timestamp,local_timestamp,${levels}`;
  const pad = (row: string) => row + ','.repeat(4 + 4 * depth - row.split(',').length);
  return `${[header, ...rows.map(pad)].join('\n')}\n`;
}

const ROWS = [
  'deribit,BTC-PERPETUAL,1598918403696000,1598918403810979,11657.5,1.714,11657,10.896,11659,5.4',
  'deribit,BTC-PERPETUAL,1598918403600000,1598918403819763,11658,0.001,11657,2',
];

test.each([5, 25])('%i levels give arrival times, fractional sizes and filled levels', async (depth) => {
  const { data, snapshots } = await load(fileOf(gzipSync(tardis(depth, ...ROWS))));
  expect(data.files).toMatchObject([{ format: 'tardis' }]);
  expect(data.books).toMatchObject([{ symbol: 'BTC-PERPETUAL', venue: 'deribit', tick: 0.5 }]);
  expect(snapshots[0]).toMatchObject({
    time: 1598918403810979000n,
    day: 20200901,
    asks: [1, ...Array(9).fill(4)],
    askSizes: [Math.fround(1.714), Math.fround(5.4), ...Array(8).fill(0)],
    bids: Array(10).fill(0),
    isTrade: false,
  });
  expect(snapshots[1].asks).toEqual(Array(10).fill(2));
});

test.each([
  ['finer than 1e-9', '1.2346e-8,1,1.2345e-8,1', 1e-12],
  ['in the hundreds of millions', '150001000,1,150000000,1', 1000],
])('prices may be %s', async (_, levels, tick) => {
  const { data, snapshots } = await load(fileOf(tardis(5, `upbit,X,1,1598918403810979,${levels}`)));
  expect(data.books[0].tick).toBe(tick);
  expect(snapshots[0].asks[0]).toBe(1);
});

test('semicolons, decimal commas and capitals read the same', async () => {
  const saved = tardis(5, ...ROWS)
    .replaceAll(',', ';')
    .replace(/(\d)\.(\d)/g, '$1,$2')
    .toUpperCase();
  await expectSameData(fileOf(saved), fileOf(tardis(5, ...ROWS)));
});

test.each([
  [
    'another data type',
    'exchange,symbol,timestamp,local_timestamp,id,side,price,amount\n',
    /only trades here/,
  ],
  ['rounded times', tardis(5, ROWS[0].replace('1598918403810979', '1.59892E+15')), /lost its last digits/],
  [
    'an amount with no price',
    tardis(5, ROWS[0].replace('11659', '')),
    /line 2: asks\[1\].price "" is missing/,
  ],
  ['a missing column', tardis(5, ...ROWS).replace('bids[3].amount', 'x'), /no column bids\[3\].amount/],
])('%s is refused', async (_, contents, cause) => expect(await refusal(fileOf(contents))).toMatch(cause));
