import {
  type Calendar,
  fromRows,
  inspect,
  type Row,
  RowBatch,
  type SurveyOptions,
  Xorshift128,
} from '@warpline/order-book';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { fileOf, load, refusal } from './support/read.ts';
import { dbn, OPEN, record } from './support/records.ts';

const SECOND = 1_000_000_000n;
const at = (iso: string) => BigInt(Date.parse(iso)) * 1_000_000n;

function row(seconds: number, changes: Partial<Row> = {}): Row {
  return {
    symbol: 'X',
    time: OPEN + BigInt(seconds) * SECOND,
    bids: [[10, 1]],
    asks: [[10.25, 1]],
    ...changes,
  };
}

const source = (rows: Row[], calendar?: Calendar) => fromRows('rows', () => rows, { calendar });
const run = (symbol: string, count: number) =>
  Array.from({ length: count }, (_, index) => row(index, { symbol }));
const lengths = async (rows: Row[], options?: SurveyOptions) =>
  (await load(source(rows), options)).data.series.map(({ snapshots, endedBy }) => `${snapshots} ${endedBy}`);

test('rows of one time become the last book, with the trades summed', async () => {
  const { data, snapshots } = await load(
    source([row(0, { trade: 5 }), row(0, { trade: -2, asks: [] }), row(0, { asks: [[11, 4]] })]),
  );
  expect(snapshots).toMatchObject([{ trade: 3, isTrade: true, asks: Array(10).fill(1) }]);
  expect(data.dropped).toMatchObject({ merged: 2, oneSided: 0 });
});

test('a snapshot is in force until the next book, even a dropped one', async () => {
  const rows = [row(0), row(1, { bids: [] }), row(2, { bids: [[11, 1]] }), row(3), row(4)];
  const { snapshots } = await load(source(rows));
  expect(snapshots.map(({ until }) => until)).toEqual([rows[1].time, rows[4].time, rows[4].time + 1n]);
});

test('levels out of order count as crossed', async () => {
  const { data } = await load(
    source([
      row(0),
      row(1, {
        bids: [
          [9, 1],
          [10, 1],
        ],
      }),
    ]),
  );
  expect(data.dropped.crossed).toBe(1);
});

describe('a series ends', () => {
  test('at 30 minutes, and not a nanosecond sooner', async () => {
    expect(await lengths([row(0), row(0, { time: row(1800).time - 1n })])).toEqual(['2 end']);
    expect(await lengths([row(0), row(1800)])).toEqual(['1 pause', '1 end']);
    expect(await lengths([row(0), row(60)], { pauseMinutes: 1 })).toEqual(['1 pause', '1 end']);
  });

  test('after 30 minutes of dropped rows', async () => {
    expect(await lengths([row(0), row(1000, { asks: [] }), row(2000)])).toEqual(['1 pause', '1 end']);
  });

  test('at a clear, though the book is rebuilt in the same nanosecond', async () => {
    expect(await lengths([row(0), row(1, { event: 'clear', bids: [], asks: [] }), row(1), row(2)])).toEqual([
      '1 clear',
      '2 end',
    ]);
  });

  test('at a halt, which a trade or a new day also lifts', async () => {
    const halted = [row(0), row(1, { event: 'halt' }), row(2)];
    expect(await lengths([...halted, row(3, { trade: 1 }), row(4)])).toEqual(['1 halt', '2 end']);
    expect(await lengths([...halted, row(86_400)])).toEqual(['1 halt', '1 end']);
  });
});

test('short series are dropped and counted, or explained if there are no others', async () => {
  const rows = [row(0), row(1), row(5000), row(5001), row(5002)];
  const { data, snapshots } = await load(source(rows), { minSeriesSnapshots: 3 });
  expect(data.dropped.shortSeries).toBe(2);
  expect(snapshots[0].time).toBe(rows[2].time);
  expect(await refusal(source(rows), { minSeriesSnapshots: 500 })).toMatch(
    /too short.* has 3 snapshots, and 500 are needed/,
  );
});

describe('ticks', () => {
  test('come from every level of every series of the book', async () => {
    const { data } = await load(
      source([
        row(0),
        row(5000, {
          asks: [
            [10.25, 1],
            [10.3, 1],
          ],
        }),
      ]),
    );
    expect(data.series.map(({ tick }) => tick)).toEqual([0.05, 0.05]);
  });

  test('are not misled by float arithmetic', async () => {
    const { data } = await load(source([row(0, { bids: [[0.1 + 0.2, 1]], asks: [[0.1 * 7, 1]] })]));
    expect(data.books[0].tick).toBe(0.1);
  });

  test('stop at the limit for a stub quote deep in the book', async () => {
    const { snapshots } = await load(
      source([
        row(0, {
          asks: [
            [10.0001, 1],
            [199_999.99, 1],
          ],
        }),
      ]),
    );
    expect(snapshots[0].asks.slice(0, 2)).toEqual([1, 2 ** 30 - 1]);
  });

  test('that cannot hold the best quotes leave the book out', async () => {
    expect(await refusal(source([row(0, { asks: [[199_999.9999, 1]] })]))).toMatch(
      /X is left out, .* move by 199990, which is more than 2\^30 ticks of 0.0001/,
    );
  });
});

test.each([
  ['Nasdaq after hours', 2, '2024-01-03T00:30Z', 20240102],
  ['CME at the close', 1, '2024-07-02T21:00Z', 20240702],
  ['CME in the evening', 1, '2024-07-02T22:00Z', 20240703],
  ['CME at that UTC hour in winter', 1, '2024-01-02T22:00Z', 20240102],
  ['CME before it opens on Sunday', 1, '2024-07-07T21:00Z', 20240708],
  ['ICE on Sunday', 57, '2024-07-07T22:00Z', 20240708],
  ['Eurex after midnight', 101, '2024-07-02T23:10Z', 20240703],
])('the trading day of %s', async (_, publisher, time, day) => {
  const earlier = record(0, { publisher, time: at(time) - 7200n * SECOND });
  const { snapshots } = await load(fileOf(dbn([earlier, record(1, { publisher, time: at(time) })])));
  expect(snapshots[1].day).toBe(day);
});

describe('books left out', () => {
  const counts = {
    ESU4: 500,
    ESZ4: 40,
    NQU4: 40,
    'ESU4-ESZ4': 600,
    'UD:1V: GN 25': 50,
    'BRK-B': 9,
    'BTC-USD': 9,
    QUIET: 4,
  };
  const rows = Object.entries(counts).flatMap(([symbol, count]) => run(symbol, count));
  const leftOut = async (options?: SurveyOptions) =>
    (await load(source(rows), options)).data.leftOut.map(
      ({ name, reason, snapshots }) => `${name} ${reason} ${snapshots}`,
    );

  test('are spreads, back months and very quiet books', async () => {
    expect(await leftOut()).toEqual([
      'ESU4-ESZ4 spread 600',
      'ESZ4 thin 40',
      'QUIET thin 4',
      'UD:1V: GN 25 spread 50',
    ]);
    const [file] = (await inspect([source(rows)])).files;
    expect(file.dropped.leftOut).toBe(694);
    expect(file.books.find(({ symbol }) => symbol === 'ESZ4')?.leftOut).toBe('thin');
  });

  test('are kept on request', async () => {
    expect(await leftOut({ keepAllBooks: true })).toEqual([]);
    const { data } = await load(source(rows), { symbols: ['esu4-esz4', 'QUIET'] });
    expect(data.books.map(({ symbol }) => symbol).sort()).toEqual(['ESU4-ESZ4', 'QUIET']);
    expect(data.leftOut).toEqual([]);
  });
});

describe('selection', () => {
  const times = ['2024-07-01T20:00Z', '2024-07-01T23:00Z', '2024-07-02T12:00Z', '2024-07-02T23:00Z'].map(at);
  const chicago = { timeZone: 'America/Chicago', eveningStart: 16.5 };
  const days = source(
    times.map((time) => row(0, { time })),
    chicago,
  );

  test.each([
    [{ from: '2024-07-02', to: '2024-07-02' }, [1, 2]],
    [{ from: '20240703' }, [3]],
    [{ to: '2 July 2024' }, [0, 1, 2]],
    [{ from: '2024-07-01T23:00', to: '2024-07-02 23:00:00' }, [1, 2]],
    [{ from: '2024-07-02T07:00-05:00' }, [2, 3]],
    [{ from: times[1] + 1n, to: `${times[3]}` }, [2]],
  ])('%o', async (options, expected) => {
    const { data, snapshots } = await load(days, options);
    expect(snapshots.map(({ time }) => times.indexOf(time))).toEqual(expected);
    expect(data.dropped.unselected).toBe(4 - expected.length);
  });

  test.each([
    [{ symbols: ['X', 'Y'] }, /no symbol "Y". It has X/],
    [{ from: 'yesterday' }, /"from" value "yesterday" has no date/],
    [{ to: '01/07/2024' }, /day or the month first/],
    [{ from: '2024-07-03', to: '2024-07-02' }, /Make "from" the earlier/],
    [{ from: '2025-01-01' }, /none of the 4 rows/],
  ])('%o is refused', async (options, cause) => expect(await refusal(days, options)).toMatch(cause));
});

describe("a user's own bad row is named", () => {
  test.each([
    [{ time: 5 }, /time must be a bigint/],
    [{ bids: [[Number.NaN, 1]] }, /finite/],
    [{ asks: [[11, -1]] }, /no negative size/],
    [{ asks: [[11, 1e39]] }, /not finite/],
    [{ event: 'open' }, /event must be/],
  ])('%o', async (changes, cause) => {
    const message = await refusal(source([row(0), row(1, changes as Partial<Row>)]));
    expect(message).toMatch(/^rows, row 2: /);
    expect(message).toMatch(cause);
  });

  test('in a batch', async () => {
    const batch = new RowBatch([{ symbol: 'X', venue: '' }]);
    batch.count = 2;
    batch.price[25] = Number.NEGATIVE_INFINITY;
    expect(await refusal({ name: 'mine', format: 'test', batches: () => [batch] })).toMatch(
      /^mine, row 2: .*not finite/,
    );
  });
});

test('random rows form the series that a plain model forms', async () => {
  const step = fc.record({
    symbol: fc.constantFrom('A', 'B'),
    gap: fc.constantFrom(0, 0, 1, 1, 1, 700, 1800),
    bid: fc.integer({ min: -3, max: 3 }),
    spread: fc.constantFrom(1, 1, 1, 2, 0, -1, undefined),
    trade: fc.option(fc.integer({ min: -9, max: 9 }), { nil: undefined }),
  });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 60, size: 'max' }), async (steps) => {
    let seconds = 0;
    const rows = [row(0, { symbol: 'A' })];
    for (const { symbol, gap, bid, spread, trade } of steps) {
      seconds += gap;
      const asks: Row['asks'] = spread === undefined ? [] : [[(bid + spread) / 4, 1]];
      rows.push(row(seconds + 1, { symbol, trade, bids: [[bid / 4, rows.length]], asks }));
    }

    const own = rows.filter(({ symbol }) => symbol === 'A');
    const expected = own
      .filter(({ time }, index) => own[index + 1]?.time !== time)
      .filter(({ bids, asks }) => asks.length > 0 && asks[0][0] >= bids[0][0])
      .map(({ time, bids }, index, kept) => ({
        time,
        bid: bids[0],
        trade: own.filter((other) => other.time === time).reduce((sum, other) => sum + (other.trade ?? 0), 0),
        opens: index === 0 || time - kept[index - 1].time >= 1800n * SECOND,
      }));

    const { data, snapshots } = await load(source(rows), { keepAllBooks: true });
    const actual = snapshots.flatMap(({ series, time, bids, bidSizes, trade }) => {
      const { book, referencePrice, tick, firstTime } = data.series[series];
      const bid = [referencePrice + bids[0] * tick, bidSizes[0]];
      return data.books[book].symbol === 'A' ? [{ time, bid, trade, opens: time === firstTime }] : [];
    });
    expect(actual).toEqual(expected);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test('the size of the batches, and so the shortcut for ordinary rows, changes nothing', async () => {
  const random = new Xorshift128(5);
  const chance = (share) => random.uniform() < share;
  const books = ['A', 'B', 'C'].map((symbol) => ({ symbol, venue: '' }));
  const all = new RowBatch(books, 9000);
  for (let row = 0, time = 1_719_980_600_000_000_001n; row < all.capacity; row++) {
    time += chance(0.05) ? 0n : BigInt(Math.floor(random.uniform() * (chance(0.002) ? 5e13 : 1e9)));
    const bid = 100 + Math.floor(3 * random.uniform()) + (chance(0.001) ? 0.25 : 0);
    all.book[row] = row % 3000 < 1500 ? 0 : Math.floor(3 * random.uniform());
    all.time[row] = time;
    all.exchangeTime[row] = chance(0.1) ? 0n : time + 100n - BigInt(Math.floor(random.uniform() * 9e8));
    all.flags[row] = chance(0.05) ? 1 << Math.floor(5 * random.uniform()) : 0;
    all.event[row] = chance(0.005) ? 2 + Math.floor(3 * random.uniform()) : Number(chance(0.2));
    all.tradeVolume[row] = Math.floor(5 * random.uniform()) - 2;
    all.price.fill(Number.NaN, 20 * row, 20 * row + 20);
    all.price[20 * row] = bid;
    if (!chance(0.01)) all.price[20 * row + 10] = bid + (chance(0.01) ? -1 : 1);
    all.size.fill(1 + (row % 7), 20 * row, 20 * row + 20);
  }
  const inBatchesOf = (size) => ({
    name: 'rows',
    format: 'rows',
    *batches() {
      const batch = new RowBatch(books, size);
      batch.count = size;
      for (let from = 0; from < all.capacity; from += size) {
        for (const name of [
          'book',
          'time',
          'exchangeTime',
          'flags',
          'event',
          'tradeVolume',
          'price',
          'size',
        ]) {
          const width = batch[name].length / size;
          batch[name].set(all[name].subarray(from * width, (from + size) * width));
        }
        yield batch;
      }
    },
  });
  const options = { pauseMinutes: 1, to: all.time[8500], keepAllBooks: true };
  const [single, large] = [await load(inBatchesOf(1), options), await load(inBatchesOf(1000), options)];
  expect(single.data.snapshots).toBeGreaterThan(6000);
  expect(large.snapshots).toEqual(single.snapshots);
  for (const field of ['fingerprint', 'books', 'series', 'dropped'])
    expect(large.data[field]).toEqual(single.data[field]);
});
