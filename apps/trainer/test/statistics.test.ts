import { seeded } from '@warpline/testing';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { configSchema } from '../src/config/schema.ts';
import { testProfit } from '../src/evaluate/profit-test.ts';
import { aucWithinBooks } from '../src/stats/auc.ts';
import { cutBlocks } from '../src/stats/blocks.ts';
import { calibrate } from '../src/stats/calibration.ts';
import { mean, standardDeviation } from '../src/stats/describe.ts';
import { measureDirection } from '../src/stats/direction.ts';
import { describeHorizon } from '../src/stats/horizon.ts';
import { measurePerformance, traceCurve } from '../src/stats/performance.ts';
import { account, breakEvenFee, breakEvenFeeBp, inCommonUnit } from '../src/stats/pnl.ts';
import { estimateAuc, joinBlocks } from '../src/stats/signal.ts';

const { evidence } = configSchema.parse({});

const times = (count, step = 1, start = 0) =>
  BigInt64Array.from({ length: count }, (_, i) => BigInt(start + i * step));
const book = (scores, moves) => ({
  probabilities: Float32Array.from(scores),
  moves: Float32Array.from(moves),
});

function pairwiseAuc({ probabilities, moves }) {
  const ups = probabilities.filter((_, row) => moves[row] > 0);
  const downs = probabilities.filter((_, row) => moves[row] < 0);
  let wins = 0;
  for (const up of ups) for (const down of downs) wins += up > down ? 1 : up === down ? 0.5 : 0;
  return ups.length && downs.length ? wins / (ups.length * downs.length) : null;
}

/** Slow forecasts and overlapping 50-row moves: neighbouring rows are far from independent. */
function market(seed, rows, skill) {
  const { uniform } = seeded(seed);
  const scores = [];
  const mids = [0];
  let state = 0;
  for (let row = 0; row < rows + 50; row++) {
    state = 0.98 * state + 0.2 * (uniform() - 0.5);
    scores.push(state);
    mids.push(mids[row] + (uniform() < 0.5 + skill * state ? 1 : -1));
  }
  const moves = Array.from({ length: rows }, (_, row) => mids[row + 50] - mids[row]);
  return { ...book(scores.slice(0, rows), moves), times: times(rows) };
}

/** A random walk, with a forecast that it will return to its recent average. Its rows fill one segment of time. */
function randomWalk(seed, rows, chanceOfMove = 1) {
  const { uniform } = seeded(seed);
  const mids = [];
  const scores = [];
  for (let row = 0, mid = 0, average = 0; row < rows; row++) {
    if (uniform() < chanceOfMove) mid += uniform() < 0.5 ? 1 : -1;
    average += (mid - average) / 256;
    mids.push(mid);
    scores.push(average - mid);
  }
  const moves = mids.map((mid, row) => mids[row + 50] - mid);
  return { ...book(scores, moves), times: times(rows, Math.floor(1e9 / rows)) };
}

const blocksOf = (books) =>
  measureDirection(
    books,
    books.map((each) => each.probabilities),
    { horizons: [50], evidence },
  ).together[0];
const judge = (...books) => estimateAuc(blocksOf(books), evidence);

describe('AUC', () => {
  test('equals the count over all pairs, with ties, signed zeros and rows that did not move', () => {
    const score = fc.constantFrom(-2, -0.5, -0, 0, 1e-30, 0.25, 0.5, 1);
    const rows = fc.array(fc.tuple(score, fc.constantFrom(-1, 0, 0.5, Number.NaN)), {
      maxLength: 60,
      size: 'max',
    });
    const agrees = (pairs) => {
      const each = book(
        pairs.map(([value]) => value),
        pairs.map(([, move]) => move),
      );
      const [auc] = aucWithinBooks([each], 1);
      const expected = pairwiseAuc(each);
      if (expected === null) expect(auc).toBeNull();
      else expect(auc).toBeCloseTo(expected, 12);
    };
    fc.assert(fc.property(rows, agrees), { seed: 1, numRuns: 300 });
  });

  test('is taken within books: telling a rising book from a falling one earns nothing', () => {
    const rising = book([0.9, 0.9, 0.9, 0.9], [1, 1, 1, -1]);
    const falling = book([0.1, 0.1, 0.1, 0.1], [-1, -1, -1, 1]);
    expect(aucWithinBooks([rising, falling], 1)).toEqual([0.5]);
  });

  test('weighs books by moved rows, and leaves out one that moved only one way', () => {
    const right = book([1, 1, 1, 0, 0, 0, 5], [1, 1, 1, -1, -1, -1, 0]);
    expect(aucWithinBooks([right, book([0, 1], [1, -1]), book([0, 1], [1, 1])], 1)).toEqual([0.75]);
  });

  test('reads each horizon from its own column', () => {
    expect(aucWithinBooks([book([0.9, 0.9, 0.1, 0.1], [1, -1, -1, 1])], 2)).toEqual([1, 0]);
  });
});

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

describe('signal', () => {
  test('the blocks sum to the exact AUC', () => {
    const each = market(1, 3000, 0.3);
    expect(judge(each).auc).toBeCloseTo(pairwiseAuc(each), 10);
  });

  test('the deviation matches a bootstrap that ranks every resample again', () => {
    const each = market(2, 25_000, 0.2);
    const { uniform } = seeded(9);
    const aucs = Array.from({ length: 400 }, () => {
      const drawn = book(new Float32Array(25_000), new Float32Array(25_000));
      for (let at = 0; at < 25_000; at += 1000) {
        const from = 1000 * Math.floor(25 * uniform());
        for (const key of ['probabilities', 'moves'])
          drawn[key].set(each[key].subarray(from, from + 1000), at);
      }
      return aucWithinBooks([drawn], 1)[0];
    });
    expect(Math.abs(judge(each).aucDeviation / standardDeviation(aucs) - 1)).toBeLessThan(0.12);
  });

  test('sixty markets with no skill give no signal, and vary as much as the deviation says', () => {
    const estimates = Array.from({ length: 60 }, (_, seed) => judge(market(seed + 1, 25_000, 0)));
    expect(estimates.filter((estimate) => estimate.signal)).toEqual([]);
    const claimed = mean(estimates.map((estimate) => estimate.aucDeviation));
    expect(Math.abs(claimed / standardDeviation(estimates.map((estimate) => estimate.auc)) - 1)).toBeLessThan(
      0.25,
    );
  });

  test('skill is a signal with 20 blocks, and too short to tell with 19', () => {
    expect(judge(market(3, 20_000, 0.5))).toMatchObject({ signal: true, blocks: 20 });
    expect(judge(market(3, 19_999, 0.5))).toMatchObject({
      signal: false,
      tooShort: true,
      blocks: 19,
      aucDeviation: null,
      aucInterval: null,
    });
  });

  test('one symbol on three venues is no more evidence than on one', () => {
    const each = market(4, 25_000, 0.1);
    expect(judge(each, each, each).aucDeviation).toBeCloseTo(judge(each).aucDeviation, 10);
  });

  test('folds that are each too short are judged together', () => {
    const folds = [5, 6, 7].map((seed) => blocksOf([market(seed, 8000, 0.5)]));
    expect(folds.map((fold) => estimateAuc(fold, evidence).signal)).toEqual([false, false, false]);
    expect(estimateAuc(joinBlocks(folds), evidence)).toMatchObject({ signal: true, blocks: 24 });
  });

  test('folds shorter than a block are not a block each', () => {
    const folds = Array.from({ length: 24 }, (_, seed) => blocksOf([market(seed + 1, 250, 0.5)]));
    expect(estimateAuc(joinBlocks(folds), evidence)).toMatchObject({ tooShort: true, blocks: 6 });
  });

  test('short folds of a random walk flatter the AUC, but give no signal', () => {
    const folds = Array.from({ length: 100 }, (_, seed) => blocksOf([randomWalk(seed + 1, 1000)]));
    const estimate = estimateAuc(joinBlocks(folds), evidence);
    expect(estimate.auc - 0.5).toBeGreaterThan(4 * estimate.aucDeviation);
    expect(estimate).toMatchObject({ signal: false, unconfirmed: true, tooShort: false });
  });

  test('nor do thin random walks beside a busy one', () => {
    const thin = Array.from({ length: 60 }, (_, seed) => randomWalk(seed + 2, 600));
    const estimate = judge(randomWalk(1, 60_000), ...thin);
    expect(estimate.auc).toBeGreaterThan(0.53);
    expect(estimate.signal).toBe(false);
  });

  test('a busy book that never moves lends no blocks to a thin one, and a few stray rows take few away', () => {
    expect(judge(randomWalk(1, 60_000, 0), randomWalk(2, 2100)).blocks).toBeLessThanOrEqual(4);
    expect(judge(randomWalk(1, 60_500), randomWalk(2, 100)).blocks).toBe(60);
  });

  test('skill is a signal however the forecasts are offset', () => {
    const each = market(3, 20_000, 0.5);
    const probabilities = each.probabilities.map((value) => value + 10);
    expect(judge({ ...each, probabilities })).toMatchObject({ signal: true, unconfirmed: false });
  });

  test('a block is at least ten horizons long', () => {
    const each = market(1, 20_000, 0);
    const { together } = measureDirection([each], [each.probabilities], { horizons: [400], evidence });
    expect(together[0].counts).toHaveLength(5);
  });
});

test('calibration and the facts of a horizon', () => {
  expect(calibrate(book([0.25, 0.25, 0.25, 1, 0.5], [1, -1, 0, 2, Number.NaN]), 1, 0)).toEqual([
    { rows: 2, forecast: 0.25, rose: 0.5 },
    { rows: 1, forecast: 1, rose: 1 },
  ]);
  const rows = {
    times: BigInt64Array.of(0n, 1_000_000_000n, 3_000_000_000n, 9_000_000_000n),
    moves: Float32Array.of(0, -2, 4, Number.NaN),
    roundTrips: Float32Array.of(3, 4, 5, 50),
  };
  expect(describeHorizon(rows, [1], 0)).toEqual({
    medianSeconds: 2,
    secondsRange: [expect.closeTo(1.1), expect.closeTo(5.6)],
    unchangedShare: 1 / 3,
    moveOverCost: 0.5,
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
    const curve = traceCurve(account(backtest, FREE));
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
