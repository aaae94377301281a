import { inspect, survey } from '@warpline/order-book';
import { describe, expect, test } from 'vitest';
import {
  market,
  nanoseconds,
  ownTable,
  reference,
  START,
  text,
  usualName,
  wideTable,
} from './support/market.ts';
import { fileOf, folderOf, load, refusal } from './support/read.ts';

const states = market(2, 20).map((state) => ({ ...state, trade: 0 }));
const { fingerprint } = await survey([reference(states)]);
const expectMarket = async (table, options) =>
  expect((await survey([fileOf(text(table))], { table: options })).fingerprint).toBe(fingerprint);
const timed = (names, cells) => wideTable(states, names, ({ time }) => cells(time), usualName);
const oneLevel = (...times) =>
  `time,bid,bid_size,ask,ask_size\n${times.map((time) => `${time},1,1,2,1\n`).join('')}`;
const iso = (time) => new Date(time).toISOString();
const newYork = (time) => iso(time - 4 * 3_600_000).slice(0, -1);

describe('levels', () => {
  test.each([
    ['bid_price_1', (side, isPrice, level) => `${side}_${isPrice ? 'price' : 'size'}_${level + 1}`],
    ['bids[0].price', (side, isPrice, level) => `${side}s[${level}].${isPrice ? 'price' : 'amount'}`],
    [
      'L1-BidPrice',
      (side, isPrice, level) => `L${level + 1}-${side.toUpperCase()}${isPrice ? 'Price' : 'Volume'}`,
    ],
    ['bid_px_00', (side, isPrice, level) => `${side}_${isPrice ? 'px' : 'sz'}_0${level}`],
    ['bp1', (side, isPrice, level) => `${side[0]}${isPrice ? 'p' : 'v'}${level + 1}`],
    ['bid, bid2', (side, isPrice, level) => `${side}${isPrice ? '' : ' qty'}${level ? level + 1 : ''}`],
    ['bid, bid1', (side, isPrice, level) => `${side}${isPrice ? '' : ' qty'}${level || ''}`],
  ])('may be named like %s', (_, nameOf) => expectMarket(ownTable(states, nameOf)));

  test('may be mapped by pattern or by list', () => {
    const table = ownTable(
      states,
      (side, isPrice, level) => `${side === 'bid' ? 'buy' : 'sell'}${level}${isPrice ? '' : 'Lots'}`,
    );
    const askSize = table[0].filter((name) => /sell.Lots/.test(name));
    return expectMarket(table, {
      columns: { bidPrice: 'buy{level}', bidSize: 'BUY{level}LOTS', askPrice: 'sell{level}', askSize },
    });
  });

  test('may be padded with zeros', () =>
    expectMarket(ownTable(states).map((row) => row.map((cell) => cell || 0))));

  test('leave other numeric columns as extra ones, whatever their names', async () => {
    const names = ['time', 'bid', 'bid_volume_60', 'Is Open', 'note'];
    const table = wideTable(
      states,
      names,
      ({ time, bids }) => [time, bids[0][0] / 100, time % 2 ? '' : 1.5, 'True', 'x'],
      usualName,
    );
    await expectMarket(table);
    const path = fileOf(text(table));
    expect((await inspect([path])).files[0].extraColumns).toEqual(['bid', 'bid_volume_60', 'Is Open']);
    const { value } = await (await survey([path], { extraColumns: ['bid_volume_60', 'Is Open'] }))
      .chunks()
      .next();
    expect([...value.extra]).toEqual(states.flatMap(({ time }) => [time % 2 ? Number.NaN : 1.5, 1]));
  });
});

describe('times', () => {
  test.each([
    ['seconds', ['ts'], (time) => [time / 1000]],
    ['microseconds', ['timestamp'], (time) => [time * 1000]],
    ['nanoseconds', ['time_ns'], (time) => [nanoseconds(time)]],
    ['an unnamed index', [''], (time) => [`${newYork(time)}-04:00`]],
    ['UTC by their name', ['time_utc'], (time) => [iso(time).slice(0, -1)]],
    ['local', ['datetime'], (time) => [newYork(time)], { timeZone: 'America/New_York' }],
    ['a date and a time', ['Date', 'Time'], (time) => newYork(time).split('T'), { timeZone: '-04:00' }],
    [
      'a count from midnight',
      ['date', 'time'],
      (time) => [20240703, time % 86_400_000],
      { timeZone: 'UTC', timeUnit: 'ms' },
    ],
    ['digits alone', ['time'], (time) => [iso(time).replace(/\D/g, '')], { timeZone: 'UTC' }],
    ['as kdb+ writes them', ['time'], (time) => [iso(time).replaceAll('-', '.').replace('T', 'D')]],
    ['mapped', ['time', 'seen'], (time) => [time - 5, time], { columns: { time: 'seen' } }],
  ])('may be %s', (_, names, cells, options) => expectMarket(timed(names, cells), options));

  test('beside a receive time, a plain time is the exchange time', async () => {
    const { snapshots } = await load(
      fileOf(text(timed(['timestamp', 'local_time'], (time) => [time - 5, time]))),
    );
    expect(snapshots[0]).toMatchObject({
      time: nanoseconds(states[0].time),
      exchangeTime: nanoseconds(states[0].time - 5),
    });
  });

  test('in the hour that comes twice follow the row before', async () => {
    const clock = ['00:50', '01:10', '01:35', '01:55', '01:05', '01:30'].map(
      (time) => `2024-11-03 ${time}:00`,
    );
    const { snapshots } = await load(fileOf(oneLevel(...clock)), { table: { timeZone: 'America/New_York' } });
    const first = Date.parse('2024-11-03T04:50Z');
    expect(snapshots.map(({ time }) => time)).toEqual(
      [0, 20, 45, 65, 75, 100].map((minutes) => nanoseconds(first + minutes * 60_000)),
    );
  });
});

test.each([
  ['AAPL_2024-07-03.csv', 'AAPL'],
  ['btc-usd-orderbook-part2.csv', 'BTC-USD'],
  ['000001.SZ_20240703.csv', '000001.SZ'],
  ['MSFT/2024-07-03/book.csv', 'MSFT'],
  ['symbol=ES/date=2024-07-03/part-00000-a1b2.c000.csv', 'ES'],
  ['deribit_book_snapshot_5_2024-07-03_ETH-PERPETUAL.csv', 'ETH-PERPETUAL'],
  ['mine.csv', 'X', { table: { symbol: 'x' } }],
  ['mine.csv', 'Y', { symbols: ['Y'] }],
])('%s holds %s', async (name, symbol, options) => {
  expect((await survey([folderOf({ [name]: oneLevel(START) })], options)).books).toMatchObject([{ symbol }]);
});

test('the folders of a partitioned table give its venue, symbol and date', async () => {
  const folder = folderOf({
    'exchange=kraken/symbol=BTC%2FUSD/date=2024-07-03/0.csv': oneLevel('13:30:00Z'),
  });
  expect(await survey([folder])).toMatchObject({
    books: [{ symbol: 'BTC/USD', venue: 'kraken' }],
    firstTime: nanoseconds(START),
  });
});

test('inspect tells how a table was understood', async () => {
  expect((await inspect([fileOf(oneLevel(START))])).files[0].notes).toEqual([
    'Columns: time "time", bidPrice "bid", bidSize "bid_size", askPrice "ask", askSize "ask_size"',
    'First row: 2024-07-03T13:30:00.000000000Z, bid 1, ask 2',
  ]);
});

test('a selected symbol chooses among files that name several', async () => {
  const data = await survey([folderOf({ 'A.csv': oneLevel(START), 'B.csv': oneLevel(START + 1) })], {
    symbols: ['B'],
  });
  expect(data).toMatchObject({ snapshots: 1, firstTime: nanoseconds(START + 1) });
});

const renamed = (from, to) => text(ownTable(states)).replace(from, to);
const york = { timeZone: 'America/New_York' };
const twoStocks = Array.from(
  { length: 20 },
  (_, row) => `${START + row},${'PQ'[row % 2]},${10 + 50 * (row % 2)},1,${11 + 50 * (row % 2)},1\n`,
);

test.each([
  [
    'no zone',
    oneLevel('2024-07-03 09:30:00'),
    /line 2: time "2024-07-03 09:30:00" has no time zone.*--time-zone/,
  ],
  ['an abbreviated zone', oneLevel(START), /time zone "CST" is not known/, { timeZone: 'CST' }],
  ['a time that comes twice', oneLevel('2024-11-03 01:30:00'), /comes twice in America\/New_York/, york],
  ['a time that is skipped', oneLevel('2024-03-10 02:30:00'), /does not exist in America\/New_York/, york],
  ['no date', oneLevel('09:30:00'), /has no date/],
  ['no unit', oneLevel(34200.5), /--time-unit/],
  [
    'a wrong unit',
    oneLevel(START),
    /looks like milliseconds since 1970, not microseconds/,
    { timeUnit: 'us' },
  ],
  ['a change of unit', oneLevel(START, START * 1000), /line 3: .* read like the first row's/],
  [
    'two times',
    text(timed(['time', 'timestamp'], (time) => [time, time])),
    /each of the columns "time", "timestamp"/,
  ],
  ['no time', renamed('time', 'when'), /--column time=NAME/],
  [
    'a mapped column that is absent',
    oneLevel(START),
    /no column "seen", which was named for time/,
    { columns: { time: 'seen' } },
  ],
  ['no sizes', `time,bid,ask\n${START},1,2\n`, /named like the bids' sizes/],
  ['a skipped number', renamed('bid2,bid_size2', 'bid20,bid_size20'), /"bid3" may not be a level/],
  [
    'numbers that are not levels',
    renamed('bid1,bid_size1,ask1,ask_size1,bid2', 'bid2,bid_size1,ask1,ask_size1,bid1'),
    /"bid2" is not below "bid1"/,
  ],
  [
    'two kinds of size',
    renamed('ask_size10', 'ask_qty1'),
    /each of "ask_size{level}" and "ask_qty{level}"|each of "ask_qty{level}"/,
  ],
  [
    'unnamed instruments',
    `time,name,bid,bid_size,ask,ask_size\n${twoStocks.join('')}`,
    /--column symbol=name/,
  ],
  [
    'two contracts under one symbol',
    `symbol,time,expiry,bid,bid_size,ask,ask_size\n${twoStocks.map((row) => `ES,${row}`.replace(',P', ',9').replace(',Q', ',12')).join('')}`,
    /--column venue=expiry/,
  ],
  [
    'a row per level',
    `time,level,bid,bid_size,ask,ask_size\n${[1, 2, 3].map((level) => `${START + 1},${level},${9 - level},1,${9 + level},1\n`).join('')}`,
    /one row per level/,
  ],
  [
    'clocks in two zones',
    text(timed(['timestamp', 'local_time'], (time) => [time, time - 4 * 3_600_000])),
    /240 minutes apart/,
  ],
  [
    'an unsigned volume',
    text(wideTable(market(1, 60), ['time', 'volume'], ({ time }) => [time, 5], usualName)),
    /"volume" is never negative/,
    { columns: { tradeVolume: 'volume' } },
  ],
  ['bars', `time,open,high,low,close,volume\n${START},1,2,3,4,5\n`, /looks like bars/],
  [
    "Binance's bands",
    'timestamp,percentage,depth,notional\n2024-07-03 00:00:08,-5,1.5,9.5\n',
    /Binance's bookDepth/,
  ],
  ['other numbers', 'a,b,c,d,e\n1,2,3,4,5\n', /the columns "a", "b", "c", "d", "e".*--column bidPrice=/],
  ['JSON', '{"bids": [[1, 2]], "asks": [[3, 4]]}\n', /looks like JSON/],
])('a file with %s is told so, and not that it may be LOBSTER', async (_, contents, cause, table) => {
  const name = _ === 'JSON' ? 'data' : 'X_2024-07-03_orderbook_10.csv';
  const message = await refusal(fileOf(contents, name), { table });
  expect(message).toMatch(cause);
  expect(message).not.toContain('LOBSTER');
});
