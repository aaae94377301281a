import { isDeepStrictEqual } from 'node:util';
import {
  ArgumentError,
  fromRows,
  type Row,
  type Survey,
  survey,
  syntheticMarket,
} from '@warpline/order-book';
import { expect, test } from 'vitest';
import { OPEN } from './support/records.ts';

const row = (symbol: string, elapsed: number): Row => ({
  symbol,
  time: OPEN + BigInt(elapsed),
  bids: [[1, 1]],
  asks: [[2, 1]],
});
const rowsOf = (symbol: string, count: number, gap: number) =>
  fromRows(symbol, () => Array.from({ length: count }, (_, index) => row(symbol, index * gap + gap / 2)));

async function countBefore(data: Survey, shares: number[]) {
  const cuts = shares.map((share) => data.timeAt(share));
  const counts = cuts.map(() => 0);
  for await (const { time } of data.chunks()) {
    for (const [index, cut] of cuts.entries()) counts[index] += time.filter((one) => one < cut).length;
  }
  return counts;
}

test('cuts are exact across series on small data', async () => {
  const data = await survey([rowsOf('A', 900, 4), rowsOf('B', 100, 22)]);
  expect(await countBefore(data, [0, 0.001, 0.6, 0.7, 0.999, 1])).toEqual([0, 1, 600, 700, 999, 1000]);
  expect([data.timeAt(0), data.timeAt(1)]).toEqual([data.firstTime, data.lastTime + 1n]);
  expect(() => data.timeAt(60)).toThrow(ArgumentError);
});

test('cuts are within a few rows on large data', async () => {
  const data = await survey([syntheticMarket({ rows: 590_000 }), rowsOf('B', 10_000, 1e6)]);
  const shares = [0.1, 0.6, 0.7, 0.99];
  const counts = await countBefore(data, shares);
  for (const [index, share] of shares.entries())
    expect(Math.abs(counts[index] - share * 600_000)).toBeLessThan(8);
});

test('a survey holds no more memory for four times the rows', async () => {
  const held = async (rows: number) => {
    const data = await survey([syntheticMarket({ rows })]);
    globalThis.gc?.();
    return { data, bytes: process.memoryUsage().heapUsed };
  };
  const small = await held(500_000);
  const large = await held(2_000_000);
  // Both are alive, so the difference is all that the larger holds. Its times alone would be 16 MB.
  expect(large.bytes - small.bytes).toBeLessThan(5e6);
  expect(large.data.snapshots / small.data.snapshots).toBe(4);
});

test('the order of books that start together does not depend on their names', async () => {
  const order = async (long: string, short: string) => {
    const data = await survey([rowsOf(long, 9, 4), rowsOf(short, 5, 4)]);
    return [data.fingerprint, data.series.map(({ snapshots }) => snapshots)];
  };
  expect(await order('A', 'B')).toEqual(await order('B', 'A'));
});

test('the fingerprint sees every field', async () => {
  const changes: Partial<Row>[] = [
    {},
    { time: OPEN + 1n },
    { trade: 0 },
    { trade: 1 },
    { bids: [[1, 2]] },
    { asks: [[3, 1]] },
  ];
  const surveys = changes.map((change) =>
    survey([fromRows('rows', () => [{ ...row('A', 0), ...change }, row('A', 9)])]),
  );
  expect(new Set((await Promise.all(surveys)).map(({ fingerprint }) => fingerprint)).size).toBe(
    changes.length,
  );
});

test.each([
  ['inputs', () => survey('day.dbn' as never)],
  ['inputs', () => survey(new Array(2 ** 32 - 1))],
  ['symbols', () => survey([], { symbols: 'AAPL' as never })],
  ['from', () => survey([], { from: new Date() as never })],
  ['pauseMinutes', () => survey([], { pauseMinutes: 0 })],
  ['each batch of mine', () => survey([{ name: 'mine', format: 'test', batches: () => [{} as never] }])],
  ['timeZone', () => survey([fromRows('rows', () => [row('A', 0)], { calendar: { timeZone: 'Mars' } })])],
])('a wrong argument is named: %s', async (name, call) => {
  await expect(call()).rejects.toMatchObject({
    name: 'ArgumentError',
    message: expect.stringMatching(`^${name} must be`),
  });
});

test('reused chunks hold what new ones do', async () => {
  const data = await survey([syntheticMarket({ rows: 70_000 }), rowsOf('B', 20_000, 1e6)]);
  const kept = [];
  for await (const chunk of data.chunks()) kept.push(chunk);
  const buffers = new Set();
  const chunks = kept.length;
  for await (const chunk of data.chunks({ reuse: true })) {
    expect(isDeepStrictEqual(chunk, kept.shift())).toBe(true);
    buffers.add(chunk.time.buffer);
  }
  expect(kept).toHaveLength(0);
  expect(buffers.size).toBeLessThan(chunks);
});

test('bounds beyond the times that rows can have select everything', async () => {
  const market = syntheticMarket({ rows: 100 });
  expect((await survey([market], { from: '1960-01-01T00:00Z', to: 2n ** 64n + 5n })).snapshots).toBe(100);
  expect((await survey([market], { from: -1n, to: '2999-01-01T00:00Z' })).snapshots).toBe(100);
});
