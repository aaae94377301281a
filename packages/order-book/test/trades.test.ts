import { inspect, survey } from '@warpline/order-book';
import { expect, test } from 'vitest';
import { databentoRecords, market, ownTable, START, TRADE_TABLES, text, tradesOf } from './support/market.ts';
import { folderOf, load, refusal } from './support/read.ts';
import { dbn } from './support/records.ts';

const states = market(9, 40);
const HOUR = 3_600_000;
const book = (...times) =>
  `time,bid,bid_size,ask,ask_size\n${times.map((time) => `${START + time},1,1,2,1\n`).join('')}`;
const trades = (list, time = 'time') =>
  `${time},size,side\n${list.map(([at, size]) => `${START + at},${size},buy\n`).join('')}`;
const volumes = async (files) => (await load(folderOf(files))).snapshots.map(({ trade }) => trade);

test('a trade joins the first snapshot at or after it, unless it lies outside the series', async () => {
  const list = [
    [5, 1],
    [10, 2],
    [11, 4],
    [20, 8],
    [21, 16],
    [HOUR + 1, 32],
    [HOUR + 9, 64],
  ];
  const files = { 'X.csv': book(10, 20, HOUR, HOUR + 5), 'X_trades.csv': trades(list) };
  expect(await volumes(files)).toEqual([2, 12, 0, 32]);
  expect((await inspect([folderOf(files)])).trades).toMatchObject([{ rows: 7, merged: 4 }]);
});

test("a trade with the exchange's time waits for a book that the exchange made after it", async () => {
  const rows = [10, 20, 30].map((time) => `${START + time + 15},${START + time},1,1,2,1\n`);
  const delayed = `receive_time,exchange_time,bid,bid_size,ask,ask_size\n${rows.join('')}`;
  expect(await volumes({ 'X.csv': delayed, 'X_trades.csv': trades([[27, 1]]) })).toEqual([0, 0, 1]);
  expect(await volumes({ 'X.csv': delayed, 'X_trades.csv': trades([[27, 1]], 'receive_time') })).toEqual([
    0, 1, 0,
  ]);
});

test('it does not matter how books and trades are split into files', async () => {
  const all = tradesOf(states);
  const [whole, split] = [
    { 'XYZ.csv': text(ownTable(states)), 'XYZ_trades.csv': text(TRADE_TABLES.own(all)) },
    {
      'XYZ_1.csv': text(ownTable(states.slice(0, 13))),
      'XYZ_2.csv': text(ownTable(states.slice(13))),
      'XYZ_trades_2.csv': text(TRADE_TABLES.own(all.slice(0, 8))),
      'XYZ_trades_1.csv': text(TRADE_TABLES.own(all.slice(8))),
      'XYZ_trades copy.csv': text(TRADE_TABLES.own(all.slice(8))),
    },
  ];
  expect(await volumes(whole)).toEqual(states.map(({ trade }) => trade));
  expect(await volumes(split)).toEqual(await volumes(whole));
});

test('one file of trades serves books that are read one after another', async () => {
  const rows = Array.from(
    { length: 6000 },
    (_, index) => `${START + 1 + index},${'AB'[index % 2]},${1 + (index % 2)},sell\n`,
  );
  const files = {
    'A.csv': book(0, 3000, 6000),
    'B.csv': book(0, 6000),
    'trades.csv': `time,symbol,size,side\n${rows.join('')}`,
  };
  const { data, snapshots } = await load(folderOf(files));
  const of = (symbol) =>
    snapshots
      .filter(({ series }) => data.books[data.series[series].book].symbol === symbol)
      .map(({ trade }) => trade);
  expect([of('A'), of('B')]).toEqual([
    [0, -1500, -1500],
    [0, -6000],
  ]);
});

test.each([
  ['another symbol', { 'Y.csv': book(1, 2) }, /trades of XYZ, which is not among the books/],
  ['another day', { 'XYZ.csv': book(-9 * HOUR, -9 * HOUR + 1) }, /at times that its book does not cover/],
  ['a book that has trades', { 'a.dbn': dbn(databentoRecords(states)) }, /already have them/],
])('trades beside %s are skipped and listed', async (_, files, reason) => {
  const data = await survey([
    folderOf({ ...files, 'XYZ_trades.csv': text(TRADE_TABLES.own(tradesOf(states))) }),
  ]);
  expect(data.fingerprint).toBe((await survey([folderOf(files)])).fingerprint);
  expect(data.skipped).toMatchObject([{ reason: expect.stringMatching(reason) }]);
});

test.each([
  [
    'out of order',
    {
      'X_trades.csv': trades([
        [5, 1],
        [4, 1],
      ]),
    },
    /line 3: time runs backwards for X/,
  ],
  [
    'in overlapping files',
    {
      'X_trades.csv': trades([
        [1, 1],
        [5, 1],
      ]),
      'X_aggTrades.csv': trades([[3, 2]]),
    },
    /it overlaps/,
  ],
  [
    'cut to seconds',
    {
      'X_trades.csv': trades([
        [1000, 1],
        [1000, 2],
      ]),
    },
    /cut to whole seconds/,
  ],
  ['without a side', { 'X_trades.csv': trades([[1, 1]]).replace('side', 'flag') }, /--column tradeSide=/],
  [
    'that may be level updates',
    { 'X_2.csv': `time,side,price,size\n${START},buy,1,1\n` },
    /put "trades" in the name/,
  ],
])('trades %s are refused', async (_, files, cause) =>
  expect(await refusal(folderOf({ 'X.csv': book(1, 9), ...files }))).toMatch(cause),
);
