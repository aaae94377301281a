import { join } from 'node:path';
import { fromRows, openInputs, type Row, survey, syntheticMarket, writeDbn } from '@warpline/order-book';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { expectSameData, fileOf, folderOf, load, refusal } from './support/read.ts';
import { csv, csvTable, dbn, joinTable, jsonLines, type Mbp10, OPEN, record } from './support/records.ts';

const [LAST, BAD_TIME, BAD_BOOK] = [128, 8, 4];
const SECOND = 1_000_000_000n;
const formats = {
  DBN: (rows: Mbp10[]) => dbn(rows),
  CSV: (rows: Mbp10[]) => csv(rows, 'raw'),
  JSON: jsonLines,
};

const quote = (index: number, changes: Partial<Mbp10> = {}) => record(index, { action: 'A', ...changes });
const buy = (index: number, size: number, changes: Partial<Mbp10> = {}) =>
  record(index, { action: 'T', side: 'B', size, flags: 0, ...changes });
const timeOf = (index: number) => record(index).time;

describe.each(Object.entries(formats))('%s', (_, write) => {
  const read = (rows: Mbp10[]) => load(fileOf(write(rows)));

  test('the rows of an event are one snapshot, at the time of the last', async () => {
    const { data, snapshots } = await read([
      quote(0),
      buy(1, 3),
      buy(2, 4),
      quote(3, { flags: 0 }),
      quote(4),
    ]);
    expect(snapshots).toMatchObject([
      { time: timeOf(0), until: timeOf(4), trade: 0, isTrade: false },
      { time: timeOf(4), trade: 7, isTrade: true },
    ]);
    expect(snapshots[1].bidSizes[0]).toBe(1004);
    expect(data.dropped.merged).toBe(3);
  });

  test('an event that starts at the time of a complete one leaves that one alone', async () => {
    const { snapshots } = await read([quote(0), buy(1, 3, { time: timeOf(0) }), quote(2)]);
    expect(snapshots.map(({ bidSizes, trade }) => [bidSizes[0], trade])).toEqual([
      [1000, 0],
      [1002, 3],
    ]);
  });

  test('an event cut off by the end of the data or by a pause is dropped', async () => {
    const { data, snapshots } = await read([
      quote(0),
      buy(1, 3),
      quote(2, { time: OPEN + 7200n * SECOND }),
      buy(3, 4, { time: OPEN + 7201n * SECOND }),
    ]);
    expect(snapshots.map(({ trade }) => trade)).toEqual([0, 0]);
    expect(data.dropped.unfinishedEvent).toBe(2);
  });

  test('a book that may be wrong is dropped, and ends the one before', async () => {
    const { data, snapshots } = await read([quote(0), quote(1, { flags: LAST | BAD_BOOK }), quote(2)]);
    expect(snapshots).toMatchObject([{ until: timeOf(1) }, { time: timeOf(2) }]);
    expect(data.dropped.badBook).toBe(1);
  });

  test.each([
    ['earlier', { time: OPEN - SECOND }],
    ['far later', { time: OPEN + 600n * SECOND, eventTime: timeOf(1) }],
    ['undefined', { time: 2n ** 64n - 1n, eventTime: OPEN - 5n }],
  ])('a row whose flagged receive time is %s gives its trade to the next', async (_, times) => {
    const { data, snapshots } = await read([
      quote(0),
      buy(1, 3, { ...times, flags: LAST | BAD_TIME }),
      quote(2),
    ]);
    expect(snapshots).toMatchObject([
      { time: timeOf(0), trade: 0 },
      { time: timeOf(2), trade: 3 },
    ]);
    expect(data.dropped.badTime).toBe(1);
  });

  test('flagged receive times that are in order are used', async () => {
    const rows = [0, 1, 2].map((index) => quote(index, { flags: LAST | BAD_TIME }));
    expect((await read(rows)).snapshots).toHaveLength(3);
  });

  test('in a file that never marks an end, every row is an event', async () => {
    const { snapshots } = await read([quote(0, { flags: 0 }), buy(1, 3), quote(2, { flags: 0 })]);
    expect(snapshots.map(({ trade }) => trade)).toEqual([0, 3, 0]);
  });

  test("the exchange's times never fall, never pass the receive times, and may be missing", async () => {
    const given = [OPEN - 50n, OPEN - 90n, 2n ** 64n - 1n, OPEN + SECOND, timeOf(4) - 7n];
    const { data, snapshots } = await read(given.map((eventTime, index) => quote(index, { eventTime })));
    const times = [OPEN - 50n, OPEN - 50n, timeOf(2), timeOf(3), timeOf(4) - 7n];
    expect(snapshots.map(({ exchangeTime }) => exchangeTime)).toEqual(times);
    expect(snapshots.map(({ exchangeUntil }) => exchangeUntil)).toEqual([...times.slice(1), times[4] + 1n]);
    expect(data.series).toMatchObject([{ hasExchangeTimes: true, hasEveryEvent: true }]);
  });
});

test('a CME trade joins the book that follows it, even with no flags column', async () => {
  const table = csvTable([buy(0, 2), quote(1), buy(2, 3), quote(3)].map((row) => ({ ...row, publisher: 1 })));
  const flags = table[0].indexOf('flags');
  const bare = fileOf(joinTable(table.map((cells) => cells.toSpliced(flags, 1))));
  expect((await load(bare)).snapshots.map(({ trade }) => trade)).toEqual([2, 3]);
  await expectSameData(bare, fileOf(joinTable(table)));
});

test('a file that never marks an end is read after one that does', async () => {
  const unmarked = [1, 2, 3, 4].map((index) =>
    quote(index, { flags: 0, time: OPEN + BigInt(2 * index) * SECOND }),
  );
  const { snapshots } = await load([fileOf(dbn([quote(0)])), fileOf(dbn(unmarked))]);
  expect(snapshots.slice(1).map(({ time }) => time)).toEqual(unmarked.slice(1).map(({ time }) => time));
});

test('files that overlap are refused though every time is flagged', async () => {
  const file = (indices: number[]) =>
    fileOf(dbn(indices.map((index) => quote(index, { flags: LAST | BAD_TIME }))));
  expect(await refusal([file([0, 2, 4]), file([1, 3])])).toMatch(/overlaps/);
});

test('cutting the data changes no earlier snapshot, and splitting it changes none', async () => {
  const step = fc.record({
    flags: fc.constantFrom(0, 0, LAST, LAST, LAST | BAD_BOOK),
    action: fc.constantFrom('A', 'T'),
  });
  const property = fc.asyncProperty(
    fc.array(step, { minLength: 1, maxLength: 12 }),
    fc.nat(),
    async (steps, at) => {
      const rows = [quote(0), ...steps.map((changes, index) => record(index + 1, changes))];
      const cut = 1 + (at % steps.length);
      const [whole, head, tail] = [rows, rows.slice(0, cut), rows.slice(cut)].map((part) =>
        fileOf(dbn(part)),
      );
      const known = async (file: string) =>
        (await load(file)).snapshots
          .filter(({ time }) => time < rows[cut].time)
          .map(({ until, exchangeUntil, ...rest }) => rest);
      expect(await known(head)).toEqual(await known(whole));
      await expectSameData([head, tail], whole);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 25 });
});

describe('your own rows', () => {
  const rows = (delay?: bigint): Row[] =>
    [0, 1].map((index) => ({
      symbol: 'X',
      time: timeOf(index),
      exchangeTime: delay && timeOf(index) - delay,
      bids: [[1, 1]],
      asks: [[2, 1]],
    }));

  test('are samples without exchange times, unless they say otherwise', async () => {
    const { data, snapshots } = await load(fromRows('rows', () => rows()));
    expect(data.series).toMatchObject([{ hasExchangeTimes: false, hasEveryEvent: false }]);
    for (const { time, until, exchangeTime, exchangeUntil } of snapshots) {
      expect([exchangeTime, exchangeUntil]).toEqual([time, until]);
    }
    expect((await survey([syntheticMarket({ rows: 9 })])).series[0].hasEveryEvent).toBe(true);
  });

  test('make a series of samples if they are part of it', async () => {
    const [first, second] = rows();
    const data = await survey([
      fromRows('a', () => [first], { hasEveryEvent: true }),
      fromRows('b', () => [second]),
    ]);
    expect(data.series).toMatchObject([{ snapshots: 2, hasEveryEvent: false }]);
  });

  test.each([true, false])(
    'keep their exchange times through writeDbn (hasEveryEvent: %s)',
    async (hasEveryEvent) => {
      const source = fromRows('rows', () => rows(80n), { hasEveryEvent });
      const path = join(folderOf({}), 'copy.dbn');
      await writeDbn(path, source);
      await expectSameData(path, source);
      expect((await load(path)).snapshots[0].exchangeTime).toBe(OPEN - 80n);
    },
  );
});

test('writeDbn keeps the flags', async () => {
  const original = fileOf(
    dbn([quote(0), buy(1, 3), quote(2), quote(3, { flags: LAST | BAD_BOOK }), quote(4)]),
  );
  const path = join(folderOf({}), 'copy.dbn');
  await writeDbn(path, (await openInputs([original])).sources[0]);
  await expectSameData(path, original);
});
