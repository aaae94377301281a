import { seeded } from '@warpline/testing';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { configSchema } from '../src/config/schema.ts';
import { testProfit } from '../src/evaluate/profit-test.ts';
import { cutBlocks } from '../src/stats/blocks.ts';
import { CurveTracer } from '../src/stats/curve.ts';
import { PerformanceMeter } from '../src/stats/performance.ts';
import { account, breakEvenFee, breakEvenFeeBp, inCommonUnit } from '../src/stats/pnl.ts';

const { evidence } = configSchema.parse({});

const times = (count, step = 1, start = 0) =>
  BigInt64Array.from({ length: count }, (_, i) => BigInt(start + i * step));

function measurePerformance(ledgers, rules) {
  const meter = new PerformanceMeter(
    cutBlocks(
      ledgers.map(({ decisions }) => decisions.times),
      rules.blockDecisions,
    ),
  );
  meter.add(ledgers);
  return meter.result(rules);
}

describe('blocks', () => {
  test('hold the given rows, and a remainder joins the last', () => {
    expect(cutBlocks([times(3500)], 1000).ends).toEqual([[1000, 2000, 3500]]);
    expect(cutBlocks([times(10)], 1000).ends).toEqual([[10]]);
    expect(cutBlocks([times(0)], 1000).count).toBe(0);
  });

  test('are not multiplied by venues, nor lost to a thin book, nor to books that follow each other', () => {
    const venues = [0, 1, 2].map((venue) => times(30_500, 3, venue));
    expect(cutBlocks(venues, 1000).count).toBe(30);
    expect(cutBlocks([times(30_500), times(30, 1000)], 1000).count).toBe(30);
    expect(cutBlocks([times(15_000), times(15_000, 1, 20_000)], 1000).count).toBe(30);
  });

  test('cut all books at the same instants', () => {
    const books = [times(5000, 2), times(1400, 7)];
    const { ends } = cutBlocks(books, 500);
    for (let block = 0; block < ends[0].length - 1; block++) {
      const last = Math.max(...books.map((each, index) => Number(each[ends[index][block] - 1])));
      const next = Math.min(...books.map((each, index) => Number(each[ends[index][block]])));
      expect(last).toBeLessThan(next);
    }
  });
});

describe('backtests', () => {
  const FREE = { fee: 0, size: 1 };
  const decisions = (positions, moves, rest = {}) => ({
    tick: 0.25,
    times: times(positions.length, 1e9),
    days: new Int32Array(positions.length).fill(20240102),
    positions: Int8Array.from(positions),
    moves: Float32Array.from(moves),
    daysPerYear: 252,
    prices: new Float64Array(positions.length).fill(100),
    slippage: new Float32Array(positions.length),
    unfilled: 0,
    ...rest,
  });
  const holding = (moves, rest) =>
    decisions(
      moves.map(() => 1),
      moves,
      rest,
    );
  const measure = (...books) =>
    measurePerformance(
      books.map((each) => account(each, FREE)),
      evidence,
    );

  test('the net result is the cash from buying at the ask and selling at the bid', () => {
    const step = fc.tuple(fc.integer({ min: -1, max: 1 }), fc.integer({ min: -9, max: 9 }), fc.nat(4));
    const agrees = (steps) => {
      const all = [...steps, [0, 0, 2]];
      const [positions, moves, spreads] = [0, 1, 2].map((column) => all.map((each) => each[column]));
      const backtest = decisions(positions, moves, {
        slippage: Float32Array.from(spreads, (spread) => spread / 2),
      });
      let [cash, mid] = [0, 400];
      for (const [at, position] of positions.entries()) {
        const bought = position - (positions[at - 1] ?? 0);
        cash -= bought * (mid + (Math.sign(bought) * spreads[at]) / 2) * 0.25 + Math.abs(bought) * 0.125;
        mid += moves[at];
      }
      const { totals, net } = account(backtest, { fee: 0.125, size: 1 });
      expect([totals.net, net.reduce((a, b) => a + b)]).toEqual([cash, cash]);
      expect(account(backtest, { fee: breakEvenFee(totals) ?? 0, size: 1 }).totals.net).toBeCloseTo(0, 9);
      expect(account(backtest, { fee: `${breakEvenFeeBp(totals) ?? 0}bp`, size: 3 }).totals.net).toBeCloseTo(
        0,
        9,
      );
    };
    fc.assert(fc.property(fc.array(step, { maxLength: 40 }), agrees), { seed: 1 });
  });

  test('a turn from long to short is one trade of two units', () => {
    expect(account(decisions([1, 1, -1, 0], [1, 1, 1, 0]), FREE).totals).toMatchObject({
      trades: 3,
      units: 4,
    });
  });

  test("books' drawdown follows time", () => {
    const first = holding([4, -4, -4, 8], { times: times(4, 2) });
    const second = holding([0, 1, -3], { tick: 1, times: times(3, 2, 1) });
    expect(measure(first)).toMatchObject({ net: 1, maxDrawdown: 2 });
    expect(measure(first, second)).toMatchObject({ net: -1, maxDrawdown: 4 });
  });

  test('a thinned curve keeps the final result and the deepest trough', () => {
    const { uniform } = seeded(3);
    const backtest = holding(Array.from({ length: 5003 }, () => Math.round(8 * uniform() - 4)));
    const tracer = new CurveTracer(5003);
    tracer.add(account(backtest, FREE));
    const { curve } = tracer;
    expect(curve.net.length).toBeLessThan(403);
    expect(measure(backtest)).toMatchObject({
      net: curve.net.at(-1),
      maxDrawdown: Math.max(...curve.drawdown),
    });
  });

  test('Sharpe is annualised from twenty days, and by decision from fewer', () => {
    const moves = Array.from({ length: 200 }, (_, at) => (at % 20 < 10 ? 3 : -1));
    const over = (perDay, daysPerYear = 252) =>
      measure(holding(moves, { daysPerYear, days: Int32Array.from(moves, (_, at) => at / perDay) })).sharpe;
    const daily = 0.5 * Math.sqrt(19 / 20);
    expect(over(10)).toEqual({
      basis: 'day',
      days: 20,
      daysPerYear: 252,
      ratio: expect.closeTo(daily, 9),
      annualised: expect.closeTo(daily * Math.sqrt(252), 9),
    });
    expect(over(10, 365).annualised).toBeCloseTo(daily * Math.sqrt(365), 9);
    expect(over(11)).toMatchObject({
      basis: 'decision',
      ratio: expect.closeTo(0.5 * Math.sqrt(199 / 200), 9),
      interval: null,
    });
    expect(measure(decisions([0, 0], [1, 1])).sharpe).toBeNull();
  });

  test("one lucky trade's Sharpe interval reaches zero", () => {
    const { ratio, interval } = measure(
      holding(Array.from({ length: 600 }, (_, at) => (at === 7 ? 9 : 0))),
    ).sharpe;
    expect([ratio > 0, interval[0]]).toEqual([true, 0]);
  });

  test('several books add in basis points of equal value, and one keeps its price units', () => {
    const priced = (price, tick, move) =>
      account(holding([move], { tick, prices: Float64Array.of(price) }), { fee: 0, size: 2 });
    const [cheap, dear] = [priced(0.1, 0.001, 28), priced(60_000, 1, -18)];
    expect(measurePerformance(inCommonUnit([cheap, dear]), evidence)).toMatchObject({
      unit: 'bp',
      net: expect.closeTo(2797, 9),
    });
    expect(measurePerformance(inCommonUnit([dear]), evidence)).toMatchObject({
      unit: 'price',
      net: -36,
      netBp: -3,
    });
  });

  test('the profit test passes a steady profit, but not luck, a short record, fees that eat it, or no trades', () => {
    const { uniform } = seeded(5);
    const steady = Array.from({ length: 400 }, () => 1 + 2 * (uniform() - 0.5));
    const passes = (backtest, fee = 0) =>
      testProfit(
        [{ seed: 1, learnedPolicy: measurePerformance([account(backtest, { fee, size: 1 })], evidence) }],
        evidence,
      ).passed;
    expect(passes(holding(steady))).toBe(true);
    expect(passes(holding(steady.slice(1)))).toBe(false);
    expect(passes(holding(steady), 100)).toBe(false);
    expect(passes(holding(steady.map((_, at) => (at === 7 ? 1000 : 0))))).toBe(false);
    expect(
      passes(
        decisions(
          steady.map(() => 0),
          steady,
        ),
      ),
    ).toBe(false);
  });
});
