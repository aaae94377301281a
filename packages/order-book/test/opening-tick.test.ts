import { fromRows, type Row, survey } from '@warpline/order-book';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { OPEN } from './support/records.ts';

const row = (second: number, bid: number, ask: number): Row => ({
  symbol: 'X',
  time: OPEN + BigInt(second) * 1_000_000_000n,
  bids: [[bid, 1]],
  asks: [[ask, 1]],
});
const quarters = (count: number, start = 0) =>
  Array.from({ length: count }, (_, index) =>
    row(start + index, 100 + (index % 5) / 4, 102 + (index % 3) / 4),
  );
const seriesOf = async (rows: Row[]) =>
  (await survey([fromRows('rows', () => rows)], { openingSnapshots: 30 })).series;

test('the opening tick is the tick of ordinary data', async () => {
  expect(await seriesOf(quarters(50))).toMatchObject([{ tick: 0.25, openingTick: 0.25 }]);
});

test('one stray price does not move it, wherever it is', async () => {
  for (const at of [0, 12, 29, 49]) {
    const rows = quarters(50).with(at, row(at, 100, 102.0001));
    expect(await seriesOf(rows)).toMatchObject([{ tick: 0.0001, openingTick: 0.25 }]);
  }
});

test("it takes in the openings of the book's earlier series, and of no later one", async () => {
  const cents = Array.from({ length: 30 }, (_, index) => row(5000 + index, 100.01, 100.02));
  const series = await seriesOf([...quarters(40), ...cents, ...quarters(40, 10_000)]);
  expect(series.map(({ openingTick }) => openingTick)).toEqual([0.25, 0.01, 0.01]);
});

test('no row after the opening moves it, and it is a multiple of the tick', async () => {
  const prices = fc.array(fc.integer({ min: 1, max: 400 }), { minLength: 30, maxLength: 30 });
  const property = fc.asyncProperty(prices, fc.integer({ min: 1, max: 99_999 }), async (bids, fine) => {
    const opening = bids.map((bid, index) => row(index, bid / 20, (bid + 2) / 20));
    const [before] = await seriesOf(opening);
    const [after] = await seriesOf([...opening, row(30, 0, fine / 100_000)]);
    expect(after.openingTick).toBe(before.openingTick);
    const ratio = after.openingTick / after.tick;
    expect(ratio).toBeCloseTo(Math.max(1, Math.round(ratio)), 6);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});
