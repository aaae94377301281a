import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { inspect } from '@warpline/order-book';
import { zipSync } from 'fflate';
import { describe, expect, test } from 'vitest';
import { expectSameData, fileOf, folderOf, load, refusal } from './support/read.ts';
import { zstdFrame } from './support/records.ts';

const nameOf = (half: string, date = '2012-06-21') => `GOOG_${date}_34200000_57600000_${half}_10.csv`;
const [MESSAGE, BOOK] = [nameOf('message'), nameOf('orderbook')];
const text = (lines: string[]) => `${lines.join('\n')}\n`;

function bookLine(depth: number, size = 100) {
  return Array.from({ length: depth }, (_, level) => [
    5794100 + 100 * level,
    size,
    5794000 - 100 * level,
    7,
  ]).join();
}

function pair(messages: string[], books = messages.map(() => bookLine(2)), date?: string) {
  return folderOf({ [nameOf('message', date)]: text(messages), [nameOf('orderbook', date)]: text(books) });
}

const messages = Array.from({ length: 900 }, (_, row) => {
  const time = `${34200 + row}.${String(1 + row * row * 131).padStart(9, '0')}`;
  return `${time},${1 + (row % 5)},${row},3,5794000,${row % 2 ? 1 : -1}`;
});
const books = messages.map((_, row) => bookLine(10, 100 + row));

test.each([1, 5, 10, 50])('a book of depth %i gives ten levels', async (depth) => {
  const { data, snapshots } = await load(pair(['34200.1,1,1,1,1,1'], [bookLine(depth)]));
  const levels = [...Array(10).keys()];
  expect(data.series).toMatchObject([{ tick: 0.01, referencePrice: 579.4 }]);
  expect(snapshots[0].asks).toEqual(levels.map((level) => 1 + Math.min(level, depth - 1)));
  expect(snapshots[0].bidSizes).toEqual(levels.map((level) => (level < depth ? 7 : 0)));
});

test('empty levels repeat the price above, and an empty side is dropped', async () => {
  const lines = [
    `${bookLine(1)},9999999999,0,-9999999999,0`,
    '9999999999,0,5794000,7,9999999999,0,-9999999999,0',
  ];
  const { data, snapshots } = await load(pair(messages.slice(0, 2), lines));
  expect(snapshots).toMatchObject([{ asks: Array(10).fill(1), bids: Array(10).fill(0) }]);
  expect(data.dropped.oneSided).toBe(1);
});

test.each([
  ['2012-06-21', '34200.015', '2012-06-21T13:30:00Z', 15_000_000n],
  ['2012-01-05', '34200.015105074', '2012-01-05T14:30:00Z', 15_105_074n],
  ['2012-06-21', '34200.004241175999', '2012-06-21T13:30:00Z', 4_241_176n],
  ['2012-06-21', '3.4200015105074E+04', '2012-06-21T13:30:00Z', 15_105_074n],
  ['2012-06-21', '3.4200015E+04', '2012-06-21T13:30:00Z', 15_000_000n],
  ['2012-06-21', '3.420001510507400235e+04', '2012-06-21T13:30:00Z', 15_105_074n],
  ['2012-06-21', '79999.999999999', '2012-06-22T02:13:19Z', 999_999_999n],
  ['2012-06-21', '72000', '2012-06-22T00:00:00Z', 0n],
])('on %s, %s seconds count from midnight in New York', async (date, seconds, utc, nanoseconds) => {
  const { snapshots } = await load(pair([`${seconds},1,1,1,1,1`], undefined, date));
  expect(snapshots[0].time).toBe(BigInt(Date.parse(utc)) * 1_000_000n + nanoseconds);
  expect(snapshots[0].day).toBe(Number(date.replaceAll('-', '')));
});

test.each([
  ['an execution against an ask is a purchase', '2012-06-21', 4, -1, 30],
  ['an execution against a bid is a sale', '2015-06-22', 4, 1, -30],
  ['a hidden execution has a side until July 2014', '2014-07-11', 5, 1, -30],
  ['a hidden execution has none after that', '2014-07-14', 5, 1, 0],
  ['an auction has no side', '2012-06-21', 6, -1, 0],
])('%s', async (_, date, type, direction, trade) => {
  const { snapshots } = await load(pair([`34200,${type},1,30,5794050,${direction}`], undefined, date));
  expect(snapshots).toMatchObject([{ trade, isTrade: true }]);
});

describe('times saved with fewer digits', () => {
  const seconds = Array.from({ length: 200 }, (_, row) => 34_200 + (row >> 1) ** 2 * 0.123456789);
  const saved = (spell: (time: number) => string) => pair(seconds.map((time) => `${spell(time)},1,1,1,1,1`));

  test.each([0, 1, 2, 4, 5])('%i decimals are refused', async (decimals) => {
    expect(await refusal(saved((time) => time.toFixed(decimals)))).toContain('were rounded');
  });

  test.each([2, 6, 8])('E+04 after %i decimals is refused', async (decimals) => {
    const spell = (time: number) => time.toExponential(decimals).replace('e+', 'E+0');
    expect(await refusal(saved(spell))).toMatch(/line 1: .*rounded when the file was saved/);
  });

  test('milliseconds are how LOBSTER gives early years', async () => {
    expect((await load(saved((time) => time.toFixed(3)))).data.snapshots).toBe(100);
  });
});

test('a halt ends the series, and quotes during it are dropped', async () => {
  const events = [
    '1,1,1,1,1',
    '7,0,0,-1,-1',
    '3,1,1,1,1',
    '7,0,0,0,-1',
    '1,2,1,1,1',
    '7,0,0,1,-1',
    '1,3,1,1,1',
  ];
  const { data } = await load(pair(events.map((event, row) => `${34200 + row},${event}`)));
  expect(data.series).toMatchObject([{ snapshots: 1, endedBy: 'halt' }, { snapshots: 2 }]);
  expect(data.dropped.halted).toBe(4);
});

describe('a pair of files', () => {
  const files = { [MESSAGE]: Buffer.from(text(messages)), [BOOK]: Buffer.from(text(books)) };

  test('either one finds the other, and both are read once', async () => {
    const folder = pair(messages, books);
    for (const names of [[MESSAGE], [BOOK], [BOOK, MESSAGE, '.']]) {
      const { data } = await load(names.map((name) => join(folder, name)));
      expect(data.files).toMatchObject([{ format: 'lobster', rows: 900 }]);
      expect(data.paths).toHaveLength(2);
    }
  });

  test('they may be zipped, among other files', async () => {
    const zip = zipSync({
      day: files,
      'LOBSTER_ReadMe.txt': Buffer.from('Hello'),
      __MACOSX: { [MESSAGE]: Buffer.from('x') },
    });
    await expectSameData(fileOf(zip, 'day.zip'), pair(messages, books));
  });

  test('they may be compressed, each its own way', async () => {
    const folder = folderOf({
      [`${MESSAGE}.gz`]: gzipSync(files[MESSAGE]),
      [`${BOOK}.zst`]: zstdFrame(files[BOOK]),
    });
    await expectSameData(join(folder, `${MESSAGE}.gz`), pair(messages, books));
  });

  test('a zip and its unpacked copy are read once', async () => {
    const folder = folderOf({ ...files, 'day.zip': zipSync(files) });
    expect((await load(folder)).data.rows).toBe(900);
    expect((await inspect([folder])).files.filter(({ copyOf }) => copyOf)).toHaveLength(1);
  });

  test('a missing one is named', async () => {
    expect(await refusal(fileOf(files[MESSAGE], MESSAGE))).toContain(`${BOOK} is missing`);
  });

  test('the shorter one is named', async () => {
    expect(await refusal(pair(messages, books.slice(0, -1)))).toMatch(
      /orderbook_10.csv, after row 899: .*cut short/,
    );
    expect(await refusal(pair(messages.slice(0, 3), books))).toMatch(
      /message_10.csv, after row 3: .*cut short/,
    );
  });

  test('a damaged zip is refused', async () => {
    const zip = Buffer.from(zipSync(files, { level: 0 }));
    expect(await refusal(fileOf(zip.subarray(0, -30), 'day.zip'))).toMatch(
      /day.zip: the zip is damaged or cut short/,
    );
    zip.write('8', zip.lastIndexOf(',7\n') + 1);
    expect(await refusal(fileOf(zip, 'day.zip'))).toMatch(/day.zip.*orderbook.*checksum does not match/);
  });
});

describe('files saved by other tools', () => {
  const indexed = (lines: string[]) => [
    `,${lines[0].split(',').map((_, column) => column)}`,
    ...lines.map((line, row) => `${row},${line}`),
  ];
  const byNumpy = (line: string) =>
    line
      .split(',')
      .map((cell) => Number(cell).toExponential(18))
      .join();

  test.each([
    [
      'semicolons and decimal commas',
      (lines) => lines.map((line) => line.replaceAll(',', ';').replace('.', ',')),
    ],
    [
      'a title and a header',
      (lines) => ['GOOG, 21 June 2012', '', lines[0].replace(/[-\d.]+/g, 'name'), ...lines],
    ],
    ["pandas' header and index", indexed],
    [
      'CRLF, a byte-order mark and empty rows',
      (lines) => ['\ufeff', ...lines.map((line) => `${line}\r\n\r`)],
    ],
    ["numpy's exponents", (lines) => lines.map(byNumpy)],
  ] as [string, (lines: string[]) => string[]][])('%s', async (_, save) => {
    await expectSameData(pair(save(messages), save(books)), pair(messages, books));
  });

  const reorder = (header: string, lines: string[], order: number[]) =>
    [header, ...lines].map((line) => order.map((column) => line.split(',')[column]).join());
  const bookHeader = (names: string, first: number) =>
    Array.from({ length: 10 }, (_, level) => names.replaceAll('#', `${level + first}`)).join();

  test.each([
    ['time,type,id,size,price,dir', [0, 1, 2, 4, 3, 5]],
    ['Time (sec),Event Type,Order ID,Qty,Price,Direction', [5, 4, 3, 2, 1, 0]],
    ['when,what,which,volume,px,way', [0, 1, 2, 4, 3, 5]],
  ])('messages in the order of the header %s', (header, order) =>
    expectSameData(pair(reorder(header, messages, order), books), pair(messages, books)),
  );

  test.each([
    ['ask_p_#,ask_s_#,bid_p_#,bid_s_#', 1],
    ['asks[#].price,asks[#].amount,bids[#].price,bids[#].amount', 0],
    ['ASKp#,ASKs#,BIDp#,BIDs#', 1],
    ['ap#,av#,bp#,bv#', 1],
  ])('books in the order of the header %s', (names, first) => {
    const reversed = reorder(bookHeader(names, first), books, [...Array(40).keys()].toReversed());
    return expectSameData(pair(messages, reversed), pair(messages, books));
  });

  test('a header that moves a column and does not name the other is refused', async () => {
    const moved = reorder('time,type,id,menge,price,dir', messages, [0, 1, 2, 4, 3, 5]);
    expect(await refusal(pair(moved, books))).toMatch(/line 1: the header puts the columns in an order/);
  });

  test('names may lack the times of day', () => {
    const short = (half: string) => `GOOG_2012-06-21_${half}_10.csv`;
    const folder = folderOf({ [short('message')]: text(messages), [short('orderbook')]: text(books) });
    return expectSameData(folder, pair(messages, books));
  });

  test('dense times cut to seconds are refused', async () => {
    const dense = messages.map((_, row) => `${34200 + (row >> 2)},1,1,1,1,1`);
    expect(await refusal(pair(dense, books))).toMatch(/times were rounded/);
  });

  test('a seventh column is ignored', async () => {
    const named = messages.map((line, row) => `${line},${row % 2 ? 'null' : 'UBSS'}`);
    await expectSameData(pair(named, books), pair(messages, books));
  });

  test.each([
    [
      'rounded times',
      messages.map((line) => line.replace(/(\.\d{5})\d+/, '$1')),
      books,
      /times were rounded/,
    ],
    [
      'prices in dollars',
      messages,
      books.with(4, '579.41,1,579.4,1,'.repeat(10)),
      /line 5: ask price 1 "579.41"/,
    ],
    [
      'a lost price',
      messages,
      books.with(4, books[4].replace('5794100', 'NaN')),
      /line 5: ask price 1 "NaN"/,
    ],
    ['a short row', messages, books.with(800, bookLine(9)), /line 801: the row has 36 columns where 40/],
    ['an unknown type', messages.with(2, '34202,9,1,1,1,1'), books, /line 3: type "9"/],
    ['a direction of 0', messages.with(2, '34202,4,1,1,1,0'), books, /line 3: direction "0"/],
  ])('%s are refused', async (_, messages, books, cause) => {
    expect(await refusal(pair(messages, books))).toMatch(cause);
  });

  test('a renamed file is asked for its name', async () => {
    expect(await refusal(fileOf(text(messages), 'messages.csv'))).toMatch(
      /LOBSTER's, it needs its original name back/,
    );
  });
});
