import { openDevice } from '@warpline/cuda-core';
import { describeDevices, expectClose, expectSame } from '@warpline/testing';
import { expect, test } from 'vitest';
import { flagLayer, horizonList } from '../src/cli/flags.ts';
import { resolveConfig } from '../src/config/load.ts';
import { findSpans } from '../src/dataset/spans.ts';
import { splitData } from '../src/dataset/splits.ts';
import { readModelInfo } from '../src/model/file.ts';
import { cutBlocks } from '../src/stats/blocks.ts';
import { requireTrainable } from '../src/train/fold.ts';
import { loadRows, OPENING, plainSeries, smallSettings, surveyRows, untidyRows } from './support/markets.ts';
import { horizonOf } from './support/ranking.ts';
import { referenceLabels } from './support/reference.ts';
import { openDataSet, readBookRows, requestFor } from './support/trainer.ts';

const DAY = 86_400n * 10n ** 9n;
const config = smallSettings({ horizons: ['2s', 5, '40ms'], latency: 0 });
const NANOSECONDS = { '40ms': 40_000_000n, '2s': 2_000_000_000n };

/** How many rows after `row` the one in force at the horizon's end is, or Infinity if these rows do not tell. */
function rowsAhead(books, row, horizon) {
  if (typeof horizon === 'number') return horizon;
  const end = books[row].time + NANOSECONDS[horizon];
  return books.at(-1).time < end ? Infinity : books.findLastIndex(({ time }) => time <= end) - row;
}

describeDevices('horizons in time', (device) => {
  const rows = untidyRows({ seed: 1, rows: 1200 });

  test('are labelled by the book in force when they end', async () => {
    using snapshots = await loadRows(device, rows, config);
    const [[books], sigmas] = [await plainSeries(snapshots.survey), await snapshots.columns.sigmas.read()];
    const labels = books.map((_, row) =>
      config.horizons.map((horizon) => {
        const ahead = rowsAhead(books, row, horizon);
        // A book that is still in force is compared with itself, over the volatility of one snapshot.
        return ahead === 0
          ? referenceLabels([books[row], books[row]], 0, 1, sigmas[row], 0)
          : referenceLabels(books, row, ahead, sigmas[row], 0);
      }),
    );
    expect(books.some((_, row) => rowsAhead(books, row, '40ms') === 0)).toBe(true);
    expectClose(
      await snapshots.columns.labels.read(),
      labels.flatMap((own) => [0, 1, 2, 3, 4].flatMap((group) => own.map((each) => each.labels[group]))),
    );
    expectSame(
      await snapshots.columns.bins.read(),
      labels.flatMap((own) => own.map(({ bin }) => bin)),
    );
  });

  test('reach across no cut, in a score or in training', async () => {
    const dataSet = await openDataSet(device, await surveyRows(rows), config);
    const { train } = splitData(dataSet.snapshots, config, 0);
    const [all] = await plainSeries(dataSet.snapshots.survey);
    const books = all.filter(({ time }) => time < train.to).slice(50);
    const [{ moves }] = await readBookRows(dataSet.snapshots, findSpans(dataSet.snapshots, train), 0);
    expectSame(
      moves,
      books.flatMap(({ mid }, row) =>
        config.horizons.map((horizon) => books[row + rowsAhead(books, row, horizon)]?.mid - mid),
      ),
    );

    // With one score, at the last step, the validation rows choose nothing.
    const unchosen = smallSettings({
      ...config,
      steps: 20,
      validation: { every: 20 },
      policy: { ...config.policy, validateEvery: 20 },
    });
    const hashOf = async (own) => {
      const request = requestFor();
      await (await openDataSet(device, await surveyRows(own), unchosen)).train(request);
      return (await readModelInfo(request.modelPath)).weightsSha256;
    };
    const lift = (levels) => levels.map(([price, size]) => [price + 25, size]);
    const liftedFrom = (cut) =>
      rows.map((row) => (row.time >= cut ? { ...row, bids: lift(row.bids), asks: lift(row.asks) } : row));
    const original = await hashOf(rows);
    expect(await hashOf(liftedFrom(train.to))).toBe(original);
    expect(await hashOf(liftedFrom(train.to - 10n ** 9n))).not.toBe(original);
  });

  test('that outlast a part of the data are refused', async () => {
    const long = smallSettings({ horizons: ['5s'] });
    using snapshots = await loadRows(device, rows, long);
    expect(() => requireTrainable(snapshots, splitData(snapshots, long, 0), long)).toThrow(
      /In validation, no series lasts for the horizon 5s/,
    );
  });

  test('and splits by date: each part has the rows of its days', async () => {
    const days = [0n, 1n, 2n, 5n, 6n].flatMap((day) =>
      untidyRows({ seed: 1, rows: 360, start: OPENING + day * DAY }),
    );
    using snapshots = await loadRows(device, days, config);
    const times = (await plainSeries(snapshots.survey)).flat().map(({ time }) => time);
    const inDays = (split) =>
      Object.values(splitData(snapshots, smallSettings({ split }), 0)).flatMap(({ from, to }) =>
        [from, to].map((cut) => (5 * times.filter((time) => time < cut).length) / times.length),
      );
    const [trainDays, testDays] = ['2024-07-04..2024-07-05', '2024-07-09..2024-07-31'];
    expectSame(inDays({ trainDays, validationDays: '2024-07-08', testDays }), [1, 3, 3, 4, 4, 5]);
    expectClose(inDays({ trainDays, testDays }), [1, 3 - 2 / 7, 3 - 2 / 7, 3, 4, 5], { absolute: 0.005 });
    expectClose(inDays({ testDays: '2024-07-08' }), [0, 3 - 3 / 7, 3 - 3 / 7, 3, 3, 4], { absolute: 0.005 });
    expect(() => inDays({ testDays: '2024-07-06..2024-07-07' })).toThrow(
      /no snapshot on 2024-07-06..2024-07-07.*\n.*from 2024-07-03 to 2024-07-09/,
    );
  });
});

test('horizons have one spelling and one order', () => {
  const horizonsOf = (text) => resolveConfig([flagLayer([], { horizons: horizonList(text) })]).horizons;
  expect(horizonsOf('10s,0.1s,30,100MS,1500µs,1000ms,4')).toEqual([4, 30, '1500us', '100ms', '1s', '10s']);
  expect(() => horizonsOf('0ms')).toThrow(/--horizons: expected/);
  expect(() => horizonsOf('1m')).toThrow(/such as 100ms/);
});

test.each([
  [{ trainDays: '2024-07-01' }, /need days to test on/],
  [{ trainDays: '2024-07-01..2024-07-03', testDays: '2024-07-03' }, /must not overlap/],
  [{ testDays: '2024-02-30' }, /--test-days: expected a day/],
  [{ testDays: '2024-07-03..2024-07-01' }, /--test-days: expected a day/],
  [{ testDays: '2024-07-03', folds: 2 }, /one fold/],
])('the days %j are refused', (flags, message) => {
  expect(() => resolveConfig([flagLayer([], flags)])).toThrow(message);
});

test('a block lasts for ten horizons in time, however many rows that takes', () => {
  const times = BigInt64Array.from({ length: 10_000 }, (_, row) => BigInt(row) * 1_000_000n);
  const blocksAt = (horizon) => cutBlocks([times], 100, { horizon, multiple: 10, weights: [1] }).count;
  expect(['5ms', '50ms', '500ms'].map(blocksAt)).toEqual([100, 20, 2]);
});

test('a horizon in snapshots is described by the percentiles of how long it lasts', async () => {
  using device = openDevice('cpu');
  const times = BigInt64Array.from({ length: 102 }, (_, row) => BigInt((row * (row - 1)) / 2) * 10n ** 9n);
  const moves = Float32Array.from(times, (_, row) => (row < 101 ? 1 : Number.NaN));
  expect(await horizonOf(device, { times, moves, roundTrips: moves }, 1)).toMatchObject({
    medianSeconds: 50,
    secondsRange: [5, 95],
  });
});
