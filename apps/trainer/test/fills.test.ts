import { fromRows, survey } from '@warpline/order-book';
import { describeDevices, expectClose } from '@warpline/testing';
import { expect, test } from 'vitest';
import { tradingDaysPerYear } from '../src/dataset/calendar.ts';
import { loadSnapshots } from '../src/dataset/load.ts';
import { findSpans } from '../src/dataset/spans.ts';
import { Backtest } from '../src/evaluate/backtest.ts';
import { OPENING, smallSettings } from './support/markets.ts';

const MILLISECOND = 1_000_000n;

/** A row received at `time` milliseconds, which happened `delay` milliseconds earlier. */
const row = (time, { delay = 0, bids = [[10, 5]], asks = [[11, 5]] } = {}) => ({
  symbol: 'A',
  time: OPENING + BigInt(time) * MILLISECOND,
  exchangeTime: OPENING + BigInt(time - delay) * MILLISECOND,
  bids,
  asks,
});

describeDevices('an order', (device) => {
  async function load(rows, settings, hasEveryEvent = false) {
    const found = await survey([fromRows('rows', () => rows, { hasEveryEvent })]);
    return loadSnapshots(
      device,
      found,
      smallSettings({ data: { warmup: 0 }, forecaster: { window: 1 }, ...settings }),
    );
  }
  const fillsOf = async (...args) => [...(await (await load(...args)).columns.fills.read())];
  const everyTen = (delay) => [0, 10, 20, 30, 40].map((time) => row(time, { delay }));

  test('fills on the book in force where a file holds every event, and else on the next row', async () => {
    expect(await fillsOf(everyTen(0), { latency: 9 }, true)).toEqual([0, 1, 2, 3, ~4]);
    expect(await fillsOf(everyTen(0), { latency: 9 }, false)).toEqual([1, 2, 3, 4, ~4]);
    expect(await fillsOf(everyTen(0), { latency: 10 }, false)).toEqual([1, 2, 3, 4, ~4]);
    expect(await fillsOf(everyTen(0), { latency: 11 }, false)).toEqual([2, 3, 4, ~4, ~4]);
  });

  test('fills by the rule that the settings give, whatever the file', async () => {
    expect(await fillsOf(everyTen(0), { latency: 9, fill: 'in-force' }, false)).toEqual([0, 1, 2, 3, ~4]);
    expect(await fillsOf(everyTen(0), { latency: 9, fill: 'next-row' }, true)).toEqual([1, 2, 3, 4, ~4]);
  });

  test("meets the book that the exchange has by then, so the feed's delay counts", async () => {
    expect(await fillsOf(everyTen(25), { latency: 1 }, true)).toEqual([2, 3, ~4, ~4, ~4]);
    expect(await fillsOf(everyTen(25), { latency: 1 }, false)).toEqual([3, 4, ~4, ~4, ~4]);
    expect((await load(everyTen(25), {})).feedDelays[0]).toBe(25);
    expect((await load(everyTen(0), {})).feedDelays[0]).toBeNull();
  });

  test("never fills before its decision, even if the exchange's clock runs ahead", async () => {
    expect(await fillsOf(everyTen(-25), { latency: 1 }, true)).toEqual([0, 1, 2, 3, ~4]);
    expect(await fillsOf(everyTen(-25), { latency: 1 }, false)).toEqual([1, 2, 3, 4, ~4]);
  });

  test('does not fill on a one-sided book, but does on rows that were received together', async () => {
    const oneSided = [row(0), row(10, { asks: [] }), row(20), row(30)];
    expect((await fillsOf(oneSided, { latency: 5 }, false))[0]).toBe(~0);
    expect((await fillsOf(oneSided, { latency: 15 }, true))[0]).toBe(~0);
    const batched = [row(0), row(20, { delay: 10 }), row(20), row(30)];
    expect((await fillsOf(batched, { latency: 5 }, false))[0]).toBe(1);
    expect((await fillsOf(batched, { latency: 15 }, true))[0]).toBe(1);
  });

  const steps = {
    bids: [
      [10, 0.7],
      [9, 0.35],
      [5, 10],
    ],
    asks: [
      [11, 0.35],
      [14, 0.7],
    ],
  };

  test('walks the book, and is marked where the book holds less than its size', async () => {
    const { columns } = await load([row(0, steps)], { size: 0.7 });
    // Selling two lots and one, then buying one and two. Two lots are more than the asks hold.
    expectClose(await columns.slippage.read(), [
      0.5 + 0.25 * 1 + 0.25 * 5,
      0.5,
      0.5 + 0.5 * 3,
      -(0.5 + 0.75 * 3),
    ]);
  });

  test('that the book cannot hold leaves the position as it was, and is counted', async () => {
    const rows = [0, 10, 20, 30].map((time) => row(time, steps));
    const snapshots = await load(rows, { size: 0.7, latency: 0 });
    const backtest = await Backtest.open(snapshots, findSpans(snapshots, { from: 0n, to: 2n * OPENING }), 1);
    const [{ positions, slippage, unfilled }] = await backtest.run({
      decide: async () => (index) => [-1, 1, -1][index],
    });
    expect([[...positions], unfilled]).toEqual([[-1, -1, -1, 0], 1]);
    expectClose(slippage, [0.5, 0, 0, 2]);
  });

  test('belongs to the trading day of its row', async () => {
    const midnight = Number((86_400n * 10n ** 9n - (OPENING % (86_400n * 10n ** 9n))) / MILLISECOND);
    const { calendar } = await load(
      [-20, -10, 0, 10].map((time) => row(midnight + time)),
      {},
    );
    expect([...calendar.daysAt(0, Int32Array.of(0, 1, 2, 3))]).toEqual([
      20240703, 20240703, 20240704, 20240704,
    ]);
  });
});

test('a year has the days on which the market trades', () => {
  const [friday, saturday, sunday] = [20240705, 20240706, 20240707];
  const from = (format) => [{ format }];
  expect(tradingDaysPerYear([friday], from('lobster'))).toBe(252);
  expect(tradingDaysPerYear([friday, sunday], from('dbn'))).toBe(313);
  expect(tradingDaysPerYear([friday, saturday], from('dbn'))).toBe(365);
  expect(tradingDaysPerYear([friday], from('tardis'))).toBe(365);
});
