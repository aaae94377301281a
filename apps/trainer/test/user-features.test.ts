import { fromRows, survey } from '@warpline/order-book';
import { describeDevices, expectClose } from '@warpline/testing';
import { expect, test } from 'vitest';
import { fitScaling } from '../src/dataset/fitting.ts';
import { loadSnapshots } from '../src/dataset/load.ts';
import { FeatureSet } from '../src/features/feature-set.ts';
import { requireSameFeatures } from '../src/features/user-features.ts';
import {
  mirroredRows,
  OPENING,
  plainSeries,
  smallSettings,
  surveyRows,
  untidyRows,
} from './support/markets.ts';
import { ema } from './support/reference.ts';

const settingsFor = (user) => smallSettings({ features: { use: [], user: Object.keys(user) } });
const setOf = (user) => FeatureSet.of(settingsFor(user).features, user);

describeDevices("a user's features", (device) => {
  const load = async (user, found) => loadSnapshots(device, await found, settingsFor(user), setOf(user));
  const rows = untidyRows({ seed: 1, rows: 300 });

  test('recall the past of their own series, through calls that depend on each other', async () => {
    const user = {
      previous: (book, past) => past.previous(book.bidSize[0]),
      average: (book, past) => past.average(book.bidSize[0], { snapshots: 7 }),
      decayed: (book, past) => past.decayedSum(book.tradeVolume, { seconds: 0.2 }),
      lastButTwo: (book, past) => past.lastWhen(book.isTrade, book.askSize[1], { skip: 2 }),
      waited: (book, past) => past.secondsSince(book.isTrade) + past.snapshotsSince(book.isTrade),
      nested: (book, past) =>
        past.average(past.previous(book.spread - past.average(book.spread, { snapshots: 3 })), {
          snapshots: 5,
        }),
      price: (book) => book.mid * book.tick,
    };
    const both = [...rows, ...untidyRows({ seed: 2, rows: 200, start: OPENING + 10n ** 13n })];
    using snapshots = await load(user, surveyRows(both));
    const expected = (await plainSeries(snapshots.survey)).flatMap((books, series) => {
      const seconds = (from, to) => Number(books[to].time - books[from].time) / 1e9;
      const lag = (values) => values.map((_, row) => values[Math.max(row - 1, 0)]);
      const [sizes, spreads] = [books.map((book) => book.bidSizes[0]), books.map((book) => book.spread)];
      const excess = ema(spreads, 3).map((mean, row) => spreads[row] - mean);
      const [average, nested] = [ema(sizes, 7), ema(lag(excess), 5)];
      return books.map((book, row) => {
        const trades = [...books.keys()].filter((at) => at <= row && books[at].isTrade);
        const decayed = trades.reduce(
          (total, at) => total + books[at].volume * Math.exp(-seconds(at, row) / 0.2),
          0,
        );
        const last = trades.at(-1) ?? 0;
        const price = snapshots.survey.series[series].referencePrice + book.mid * 0.25;
        return [
          lag(sizes)[row],
          average[row],
          decayed,
          books[trades.at(-3)]?.askSizes[1] ?? 0,
          seconds(last, row) + row - last,
          nested[row],
          price,
        ];
      });
    });
    expectClose(await snapshots.features[0].columns(0, 7).read(), expected.flat(), { absolute: 1e-6 });
  });

  test('get their mirror images from their definitions', async () => {
    const user = {
      lopsided: (book, past) =>
        book.bidSize[0] * past.average(book.askAdded[0] + book.tradeVolume, { snapshots: 4 }),
    };
    using own = await load(user, surveyRows(rows));
    using flipped = await load(user, surveyRows(mirroredRows(rows)));
    expectClose(await own.features[0].columns(1, 2).read(), await flipped.features[0].columns(0, 1).read());
  });

  test('read extra columns, which have no mirror image, and may be very small', async () => {
    const user = { funding: (book) => 1e-9 * book.extra['funding rate'] + 0 * book.extra.other };
    const { extraColumns, canMirror } = setOf(user);
    expect([extraColumns, canMirror]).toEqual([['funding rate', 'other'], false]);
    const withExtras = rows
      .filter(({ asks }) => asks.length > 0)
      .map((row, at) => ({ ...row, extra: { other: 1e9, 'funding rate': at % 2 } }));
    const source = fromRows('rows', () => withExtras, { extraColumns: ['other', 'funding rate'] });
    using snapshots = await load(user, survey([source], { extraColumns }));
    expectClose(await snapshots.features[0].rows(0, 4).read(), [0, 1e-9, 0, 1e-9], { absolute: 1e-15 });
    expect([...snapshots.roundedColumns]).toEqual(['other']);
    expectClose((await fitScaling(snapshots, [{ from: 0, to: 100 }])).scale, [2e9]);
  });

  let count = 0;
  const earlier = (past) => past.previous(1);
  const firstAsk = rows[0].asks[0][0] / 0.25;
  test.each([
    [/flawed is not finite: it is Infinity in A at 2024-07-03T/, (book) => 1 / book.index],
    [
      /flawed is not finite: it is NaN in the mirror image of A/,
      (book) => Math.sqrt(book.index === 0 ? book.askPrice[0] - firstAsk : 1),
    ],
    [/flawed is not finite.*\n.*same calls/, (book, past) => (book.spread === 0 ? earlier(past) : 0)],
    [/flawed is not finite/, (book, past) => past.average(0 / book.index, { snapshots: 5 }) > 0],
    [/flawed failed on the data/, (book) => book.bidSize[book.spread === 0 ? book.index + 10 : 0]],
    [/cannot be compiled: Math.random.*\n.*in /, () => Math.random()],
    [/cannot be compiled: .*count/, () => count++],
  ])('are refused on the data with %s', async (message, flawed) => {
    await expect(load({ flawed }, surveyRows(rows))).rejects.toThrow(message);
  });
});

test.each([
  [/book has no `bidsize`. It has .*bidSize/, (book) => book.bidsize[0]],
  [/past has no `next`/, (book, past) => past.next(book.mid)],
  [/must return one number, but returns an array/, (book) => book.bidSize],
  [/must return one number, but returns undefined/, (book) => book.bidSize[10]],
  [/past.average needs a span/, (book, past) => past.average(book.mid)],
  [/past.average takes .*For a time/, (book, past) => past.average(book.mid, { snapshots: 9, seconds: 5 })],
  [/past.previous takes \(value\)/, (book, past) => past.previous(book.mid, 5)],
  [/same calls/, (book, past) => (book.index > 1000 ? past.previous(book.mid) : past.previous(book.spread))],
  [/past.decayedSum needs a time/, (book, past) => past.decayedSum(book.mid, { seconds: 0 })],
  [/can skip 0 to 3/, (book, past) => past.lastWhen(true, book.mid, { skip: -1 })],
  [/same calls/, (book, past) => book.isTrade && past.previous(book.mid)],
  [/same calls/, (book, past) => (book.isTrade ? past.previous(book.mid) : past.previous(book.spread))],
  [/same calls/, (book, past) => past.average(book.mid, { snapshots: 1 + book.spread })],
  [/more than 16 times/, (book, past) => Array.from({ length: 17 }, () => past.previous(book.mid))[0]],
  [/read only/, (book) => book.bidSize.reverse()[0]],
])('a mistake in a feature is reported under its name, with %s', (message, mine) => {
  expect(() => setOf({ mine })).toThrow(/^The feature mine cannot be used: /);
  expect(() => setOf({ mine })).toThrow(message);
});

test('a change to how an extra price is compared with the book shows on the sample book', () => {
  const sampleWith = (offset) =>
    setOf({ basis: ({ extra, tick, mid }) => Math.max(-3, Math.min(3, extra.spot / tick - mid - offset)) })
      .samples;
  expect(() => requireSameFeatures('it', sampleWith(0), sampleWith(2))).toThrow(/basis has changed/);
});

test('the sample book, by which stored models know their features, never changes', () => {
  const everything = (book, past) =>
    past.average(book.mid + book.bidSize[3] + book.askPrice[9] + book.askRemoved[1] + book.tradeVolume, {
      snapshots: 200,
    }) +
    book.time +
    book.timeOfDay +
    book.extra.x +
    past.usual.volatility;
  expect(setOf({ everything }).samples.everything.values.at(-1)).toBeCloseTo(1638301.755168, 5);
});
