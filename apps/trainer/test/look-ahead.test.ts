import { fromRows, survey } from '@warpline/order-book';
import { describeDevices, expectSame } from '@warpline/testing';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { warmupRows } from '../src/config/schema.ts';
import { splitFold } from '../src/dataset/splits.ts';
import { readModelInfo } from '../src/model/file.ts';
import { smallSettings, untidyRows } from './support/markets.ts';
import { openDataSet, requestFor } from './support/trainer.ts';

const config = smallSettings({ fee: '1bp', size: 150, steps: 20 });
const surveyOf = (rows) =>
  survey([fromRows('rows', () => rows)], { openingSnapshots: warmupRows(config) + 1 });
const shifted = (row, by) => ({
  ...row,
  asks: row.asks.map(([price, size]) => [Number((price + by).toFixed(6)), size]),
});
const withStub = (row) => (row.asks.length === 10 ? { ...row, asks: row.asks.with(9, [2_000_000, 1]) } : row);

const ENDINGS = {
  cut: () => [],
  'one finer price': (rows, by) => [shifted(rows[0], by), ...rows.slice(1)],
  'finer prices': (rows, by) => rows.map((row) => shifted(row, by)),
  'another market': (rows) => untidyRows({ seed: 9, rows: 300, start: rows[0].time, tick: 0.05 }),
  'a later day': (rows, by) =>
    rows.map((row) => ({ ...shifted(row, by), time: row.time + 86_400n * 10n ** 9n })),
};

describeDevices('later rows', (device) => {
  async function train(rows) {
    const request = requestFor();
    await (await openDataSet(device, await surveyOf(rows), config)).train(request);
    return request.modelPath;
  }

  async function predict(model, rows) {
    const dataSet = await openDataSet(device, await surveyOf(rows), config);
    using _snapshots = dataSet.snapshots;
    return await dataSet.predict(model);
  }

  test('change no earlier forecast or position, whether they are cut, replaced or priced more finely', async () => {
    const model = await train(untidyRows({ seed: 1, rows: 1500 }));
    const rows = untidyRows({ seed: 2, rows: 400 }).map((row, index) =>
      index % 7 === 0 ? withStub(row) : row,
    );
    const original = await predict(model, rows);
    expect(new Set(original.probabilities).size).toBeGreaterThan(500);

    const keepsThePast = async (kept, ending, by) => {
      const changed = await predict(model, [
        ...rows.slice(0, kept),
        ...ENDINGS[ending](rows.slice(kept), by),
      ]);
      const snapshots = rows.slice(0, kept).filter(({ asks }) => asks.length > 0).length;
      expectSame(
        changed.probabilities.slice(0, 2 * snapshots),
        original.probabilities.slice(0, 2 * snapshots),
      );
      expectSame(changed.positions.slice(0, snapshots), original.positions.slice(0, snapshots));
    };
    const changes = [
      fc.integer({ min: 53, max: 399 }),
      fc.constantFrom(...Object.keys(ENDINGS)),
      fc.constantFrom(0.05, 0.01, 0.001),
    ];
    await fc.assert(fc.asyncProperty(...changes, keepsThePast), { seed: 1, numRuns: 15 });
  });

  test('change no weight, even if the test rows have finer prices', async () => {
    const rows = untidyRows({ seed: 1, rows: 1500 });
    const { from } = splitFold(await surveyOf(rows), config, 0).test;
    const finer = rows.map((row) => (row.time >= from ? shifted(row, 0.001) : row));
    expect((await surveyOf(finer)).books[0].tick).toBe(0.001);
    const [before, after] = [await readModelInfo(await train(rows)), await readModelInfo(await train(finer))];
    expect(after.weightsSha256).toBe(before.weightsSha256);
  });
});
