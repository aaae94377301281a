import { inspect, survey } from '@warpline/order-book';
import { seeded } from '@warpline/testing';
import { describe, expect, test } from 'vitest';
import { market, messages, START, tardisUpdates, text } from './support/market.ts';
import { fileOf, folderOf, load, refusal } from './support/read.ts';
import { dbn, record } from './support/records.ts';

const HEADER = 'time,symbol,bid1,bid_size1,ask1,ask_size1,bid2,bid_size2,ask2,ask_size2';
const line = (row, bid1, ask1, bid2 = '', ask2 = '', symbol = 'ABC') =>
  [
    START + 101 * row,
    symbol,
    bid1,
    bid1 === '' ? '' : 1 + row,
    ask1,
    5,
    bid2,
    bid2 === '' ? '' : 6,
    ask2,
    ask2 === '' ? '' : 7,
  ].join();
const quote = (row, cents = 9500 + (row % 50), symbol = 'ABC') =>
  line(row, ...[0, 1, -1, 2].map((ticks) => (cents + ticks) / 100), symbol);
const quotes = (count) => Array.from({ length: count }, (_, row) => quote(row));
const csv = (lines) => `${[HEADER, ...lines].join('\n')}\n`;
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Cuts rows into files of one length. */
const cut = (rows, length, write) =>
  folderOf(
    Object.fromEntries(
      Array.from({ length: Math.ceil(rows.length / length) }, (_, part) => [
        `${1000 + part}.csv`,
        write(rows.slice(part * length, (part + 1) * length)),
      ]),
    ),
  );

async function expectSurveyCounts(folder, options) {
  const { rows, snapshots, dropped, series } = await survey([folder], options);
  const { files, total } = await inspect([folder], options);
  expect(total).toMatchObject({ rows, snapshots, dropped, series: series.length });
  expect(sum(files.map((file) => file.snapshots))).toBe(snapshots);
  for (const file of files) expect(file.snapshots + sum(Object.values(file.dropped))).toBe(file.rows);
  return { files, total };
}

describe('inspect', () => {
  test('follows a series through files that are each too short', async () => {
    const rows = [...quotes(100).with(19, line(19, '', 95)), quote(1e6)];
    const { files, total } = await expectSurveyCounts(cut(rows, 20, csv), { minSeriesSnapshots: 50 });
    expect(files.map(({ snapshots, dropped }) => [snapshots, dropped.oneSided, dropped.shortSeries])).toEqual(
      [[19, 1, 0], ...Array(4).fill([20, 0, 0]), [0, 0, 1]],
    );
    expect(total).toMatchObject({
      files: 6,
      firstTime: `${START}000000`,
      books: [{ series: 1, tick: 0.01 }],
    });
  });

  test.each([7, 40])('counts as a survey does, in files of %i rows', async (length) => {
    const random = seeded(length);
    let at = 0;
    const rows = Array.from({ length: 600 }, () => {
      at += random.below(60) === 0 ? 20_000 : 1 + random.below(2);
      const symbol = ['ABC', 'XYZ'][random.below(2)];
      const odd = [line(at, 96, 95, '', '', symbol), line(at, '', 95, '', '', symbol)];
      return odd[random.below(12)] ?? quote(at, undefined, symbol);
    }).flatMap((row, index) => (index % 13 === 6 ? [row, row.replace(/,5,/, ',9,')] : row));
    const { total } = await expectSurveyCounts(cut(rows, length, csv), { minSeriesSnapshots: 20 });
    for (const reason of ['merged', 'crossed', 'oneSided', 'shortSeries'])
      expect(total.dropped[reason], reason).toBeGreaterThan(0);
  });

  test('counts the rows of an event that spans files under their own', async () => {
    const rows = Array.from({ length: 20 }, (_, row) => record(row, { flags: row % 3 === 0 ? 128 : 0 }));
    const { total } = await expectSurveyCounts(cut(rows, 5, dbn));
    expect(total).toMatchObject({ snapshots: 7, dropped: { merged: 12, unfinishedEvent: 1 } });
  });
});

describe('a price rounded to float32 among clean ones', () => {
  const stray = (row) => line(row, Math.fround(95.48), 95.49);

  test.each([0, 99, 250, 399])('is named with its line, in row %i', async (row) => {
    const folder = cut(quotes(400).with(row, stray(row)), 100, csv);
    const place = `${1000 + Math.floor(row / 100)}.csv, line ${2 + (row % 100)}`;
    const message = await refusal(folder);
    expect(message).toContain(`${place}: the price 95.4800033569336 is off the usual tick of ABC, 0.01,`);
    expect((await inspect([folder])).warnings).toEqual([message]);
  });

  test('is named when another book remains', async () => {
    const rows = quotes(400)
      .with(7, stray(7))
      .flatMap((one, row) => [one, quote(row, 100, 'XYZ')]);
    expect((await survey([fileOf(csv(rows))])).warnings).toEqual([
      expect.stringMatching(/line 16: the price/),
    ]);
  });

  test('is not blamed for a huge quote', async () => {
    const file = fileOf(csv(quotes(400).with(7, line(7, 95, 99_999_999))));
    expect(await refusal(file)).toMatch(/^ABC is left out.*2\^30 ticks of 0.01/);
  });
});

describe('a price of 0', () => {
  test('at all the levels of a side leaves it empty', async () => {
    const rows = quotes(50)
      .with(9, line(9, 0, 95.49, 0, 95.5))
      .with(20, line(20, 95.4, 0, 95.3, 0));
    const { data } = await load(fileOf(csv(rows)));
    expect(data).toMatchObject({ snapshots: 48, dropped: { oneSided: 2 }, warnings: [] });
  });

  test('in a lone bid, far from the others, is kept and pointed out', async () => {
    const { data } = await load(
      fileOf(
        csv(
          quotes(50)
            .with(9, line(9, 0, 95.49))
            .with(30, line(30, 0, 95.4)),
        ),
      ),
    );
    expect(data.snapshots).toBe(50);
    expect(data.warnings).toEqual([
      expect.stringMatching(/line 11: the best bid of ABC is 0 .* 1 more, .* 95\./),
    ]);
  });

  test.each([-3, 0])('is a plain quote among prices from %i ticks up', async (lowest) => {
    const rows = Array.from({ length: 50 }, (_, row) => quote(row, lowest + (row % 7)));
    const { data } = await load(fileOf(csv([...rows, line(50, 0, 0.01)])));
    expect(data).toMatchObject({ snapshots: 51, warnings: [] });
  });
});

describe('a time that runs backwards', () => {
  test('is placed by its line, far into a file with empty lines and repeated headers', async () => {
    const lines = quotes(3000).with(2900, quote(1)).toSpliced(100, 0, '', HEADER, '');
    expect(await refusal(fileOf(csv(lines)))).toMatch(/, line 2905: time runs backwards/);
  });

  test('is placed by its line among files that threads read', async () => {
    const folder = cut(quotes(800).with(795, quote(791)), 10, csv);
    expect(await refusal(folder)).toMatch(/1079.csv, line 7: time runs backwards/);
  });

  test("is placed by its line in LOBSTER's messages", async () => {
    const name = (half) => `X_2012-06-21_34200000_57600000_${half}_1.csv`;
    const folder = folderOf({
      [name('message')]: '34202.000000123,1,1,3,50000,1\n\n34201.000000457,1,2,3,50000,1\n',
      [name('orderbook')]: '50100,1,50000,3\n50100,1,50000,6\n',
    });
    expect(await refusal(folder)).toMatch(/message_1.csv, line 3: time runs backwards/);
  });

  test('says what is counted among level updates', async () => {
    const states = market(1, 20);
    const file = fileOf(text(tardisUpdates(messages(states.with(10, { ...states[10], time: START })))));
    expect(await refusal(file)).toMatch(/row \d+ \(not counting headers and empty lines\): time runs/);
  });
});
