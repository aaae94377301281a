import { describeDevices, expectClose, seeded } from '@warpline/testing';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { configSchema } from '../src/config/schema.ts';
import { cutBlocks } from '../src/stats/blocks.ts';
import { calibrate } from '../src/stats/calibration.ts';
import { mean, standardDeviation } from '../src/stats/describe.ts';
import { DirectionScorer } from '../src/stats/direction.ts';
import { estimateAuc, joinBlocks } from '../src/stats/signal.ts';
import { aucsOf, horizonOf, matrixOf } from './support/ranking.ts';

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

/** The same without ties between a rise and a fall, quickly. */
function sortedAuc({ probabilities, moves }) {
  const [ups, downs] = [1, -1].map((sign) => probabilities.filter((_, row) => sign * moves[row] > 0).sort());
  let [below, wins] = [0, 0];
  for (const up of ups) {
    while (downs[below] < up) below++;
    wins += below;
  }
  return wins / (ups.length * downs.length);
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

describeDevices('AUC', (device) => {
  test('equals the count over all pairs, with ties, signed zeros and rows that did not move', async () => {
    const score = fc.constantFrom(-2, -0.5, -0, 0, 1e-30, 0.25, 0.5, 1);
    const rows = fc.array(fc.tuple(score, fc.constantFrom(-1, 0, 0.5, Number.NaN)), {
      maxLength: 60,
      size: 'max',
    });
    const agrees = async (pairs) => {
      const each = book(
        pairs.map(([value]) => value),
        pairs.map(([, move]) => move),
      );
      const [auc] = await aucsOf(device, [each], 1);
      const expected = pairwiseAuc(each);
      if (expected === null) expect(auc).toBeNull();
      else expect(auc).toBeCloseTo(expected, 12);
    };
    await fc.assert(fc.asyncProperty(rows, agrees), { seed: 1, numRuns: 300 });
  });

  test('is taken within books: telling a rising book from a falling one earns nothing', async () => {
    const rising = book([0.9, 0.9, 0.9, 0.9], [1, 1, 1, -1]);
    const falling = book([0.1, 0.1, 0.1, 0.1], [-1, -1, -1, 1]);
    expect(await aucsOf(device, [rising, falling], 1)).toEqual([0.5]);
  });

  test('weighs books by moved rows, and leaves out one that moved only one way', async () => {
    const right = book([1, 1, 1, 0, 0, 0, 5], [1, 1, 1, -1, -1, -1, 0]);
    expect(await aucsOf(device, [right, book([0, 1], [1, -1]), book([0, 1], [1, 1])], 1)).toEqual([0.75]);
  });

  test('reads each horizon from its own column', async () => {
    expect(await aucsOf(device, [book([0.9, 0.9, 0.1, 0.1], [1, -1, -1, 1])], 2)).toEqual([1, 0]);
  });
});

describeDevices('signal', (device) => {
  async function blocksOf(books, horizon = 50) {
    const rows = books.map(({ times, moves }) => ({
      times,
      movedRows: [moves.filter((move) => Math.abs(move) > 0).length],
    }));
    using moves = matrixOf(device, books, 'moves', 1);
    using probabilities = matrixOf(device, books, 'probabilities', 1);
    using scorer = new DirectionScorer(moves, rows, { horizons: [horizon], evidence });
    return (await scorer.measure(probabilities)).together[0];
  }
  const judge = async (...books) => estimateAuc(await blocksOf(books), evidence);

  test("the blocks' bets are those of a running mean over each book's own rows", async () => {
    const books = [market(1, 3500, 0.3), market(2, 3200, 0)];
    const expected = [0, 0, 0];
    const { ends } = cutBlocks(
      books.map((each) => each.times),
      1000,
    );
    for (const [index, { probabilities, moves }] of books.entries()) {
      let total = 0;
      for (const [row, probability] of probabilities.entries()) {
        total += probability;
        expected[ends[index].findIndex((end) => end > row)] +=
          (probability - total / (row + 1)) * Math.sign(moves[row]);
      }
    }
    expectClose((await blocksOf(books, 1)).bets, expected, { absolute: 1e-9 });
  });

  test('the blocks sum to the exact AUC', async () => {
    const each = market(1, 3000, 0.3);
    expect((await judge(each)).auc).toBeCloseTo(pairwiseAuc(each), 10);
  });

  test('the deviation matches a bootstrap that ranks every resample again', async () => {
    const each = market(2, 25_000, 0.2);
    const { uniform } = seeded(9);
    const aucs = Array.from({ length: 400 }, () => {
      const drawn = book(new Float32Array(25_000), new Float32Array(25_000));
      for (let at = 0; at < 25_000; at += 1000) {
        const from = 1000 * Math.floor(25 * uniform());
        for (const key of ['probabilities', 'moves'])
          drawn[key].set(each[key].subarray(from, from + 1000), at);
      }
      return sortedAuc(drawn);
    });
    expect(Math.abs((await judge(each)).aucDeviation / standardDeviation(aucs) - 1)).toBeLessThan(0.12);
  });

  test('sixty markets with no skill give no signal, and vary as much as the deviation says', async () => {
    const estimates = await Promise.all(
      Array.from({ length: 60 }, (_, seed) => judge(market(seed + 1, 25_000, 0))),
    );
    expect(estimates.filter((estimate) => estimate.signal)).toEqual([]);
    const claimed = mean(estimates.map((estimate) => estimate.aucDeviation));
    expect(Math.abs(claimed / standardDeviation(estimates.map((estimate) => estimate.auc)) - 1)).toBeLessThan(
      0.25,
    );
  });

  test('skill is a signal with 20 blocks, and too short to tell with 19', async () => {
    expect(await judge(market(3, 20_000, 0.5))).toMatchObject({ signal: true, blocks: 20 });
    expect(await judge(market(3, 19_999, 0.5))).toMatchObject({
      signal: false,
      tooShort: true,
      blocks: 19,
      aucDeviation: null,
      aucInterval: null,
    });
  });

  test('one symbol on three venues is no more evidence than on one', async () => {
    const each = market(4, 25_000, 0.1);
    expect((await judge(each, each, each)).aucDeviation).toBeCloseTo((await judge(each)).aucDeviation, 10);
  });

  test('folds that are each too short are judged together', async () => {
    const folds = await Promise.all([5, 6, 7].map((seed) => blocksOf([market(seed, 8000, 0.5)])));
    expect(folds.map((fold) => estimateAuc(fold, evidence).signal)).toEqual([false, false, false]);
    expect(estimateAuc(joinBlocks(folds), evidence)).toMatchObject({ signal: true, blocks: 24 });
  });

  test('folds shorter than a block are not a block each', async () => {
    const folds = await Promise.all(
      Array.from({ length: 24 }, (_, seed) => blocksOf([market(seed + 1, 250, 0.5)])),
    );
    expect(estimateAuc(joinBlocks(folds), evidence)).toMatchObject({ tooShort: true, blocks: 6 });
  });

  test('short folds of a random walk flatter the AUC, but give no signal', async () => {
    const folds = await Promise.all(
      Array.from({ length: 100 }, (_, seed) => blocksOf([randomWalk(seed + 1, 1000)])),
    );
    const estimate = estimateAuc(joinBlocks(folds), evidence);
    expect(estimate.auc - 0.5).toBeGreaterThan(4 * estimate.aucDeviation);
    expect(estimate).toMatchObject({ signal: false, unconfirmed: true, tooShort: false });
  });

  test('nor do thin random walks beside a busy one', async () => {
    const thin = Array.from({ length: 60 }, (_, seed) => randomWalk(seed + 2, 600));
    const estimate = await judge(randomWalk(1, 60_000), ...thin);
    expect(estimate.auc).toBeGreaterThan(0.53);
    expect(estimate.signal).toBe(false);
  });

  test('a busy book that never moves lends no blocks to a thin one, and a few stray rows take few away', async () => {
    expect((await judge(randomWalk(1, 60_000, 0), randomWalk(2, 2100))).blocks).toBeLessThanOrEqual(4);
    expect((await judge(randomWalk(1, 60_500), randomWalk(2, 100))).blocks).toBe(60);
  });

  test('skill is a signal however the forecasts are offset', async () => {
    const each = market(3, 20_000, 0.5);
    const probabilities = each.probabilities.map((value) => value + 10);
    expect(await judge({ ...each, probabilities })).toMatchObject({ signal: true, unconfirmed: false });
  });

  test('a block is at least ten horizons long', async () => {
    const each = market(1, 20_000, 0);
    expect((await blocksOf([each], 400)).counts).toHaveLength(5);
  });
});

describeDevices('the rows of a book', (device) => {
  const column = (values) => device.from(Float32Array.from(values), [values.length, 1]);

  test('calibration and the facts of a horizon', async () => {
    expect(
      (await calibrate(column([0.25, 0.25, 0.25, 1, 0.5]), column([1, -1, 0, 2, Number.NaN]), [5]))[0][0],
    ).toEqual([
      { rows: 2, forecast: 0.25, rose: 0.5 },
      { rows: 1, forecast: 1, rose: 1 },
    ]);
    const rows = {
      times: BigInt64Array.of(0n, 1_000_000_000n, 3_000_000_000n, 9_000_000_000n),
      moves: Float32Array.of(0, -2, 4, Number.NaN),
      roundTrips: Float32Array.of(3, 4, 5, 50),
    };
    expect(await horizonOf(device, rows, 1)).toEqual({
      medianSeconds: 2,
      secondsRange: [expect.closeTo(1.1), expect.closeTo(5.6)],
      unchangedShare: 1 / 3,
      moveOverCost: 0.5,
    });
  });

  test('a horizon is measured within each span', async () => {
    const moves = Float32Array.of(1, Number.NaN, 1, 1, Number.NaN);
    const rows = { times: BigInt64Array.of(0n, 2n, 900n, 902n, 904n), moves, roundTrips: moves };
    expect((await horizonOf(device, rows, 1, [2, 5])).secondsRange).toEqual([2e-9, 2e-9]);
  });
});
