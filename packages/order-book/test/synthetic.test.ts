import { InputError, type SyntheticOptions, survey, syntheticMarket } from '@warpline/order-book';
import { expect, test } from 'vitest';

const fingerprint = async (options: SyntheticOptions) =>
  (await survey([syntheticMarket({ rows: 1000, ...options })])).fingerprint;

/** How often the mid moves, and how often a move goes the way that the sizes before it leaned. */
async function measure(options: SyntheticOptions) {
  const data = await survey([syntheticMarket(options)]);
  const counts = { moves: 0, foretold: 0, repeated: 0, wideSpreads: 0, logSize: 0 };
  let lastMove = 0;
  for await (const { count, bidPrice, askPrice, bidSize, askSize } of data.chunks()) {
    for (let at = 0; at < 10 * (count - 1); at += 10) {
      let lean = 0;
      for (let level = at; level < at + 10; level++) lean += bidSize[level] - askSize[level];
      const move = bidPrice[at + 10] - bidPrice[at];
      counts.moves += Math.abs(move);
      counts.foretold += Number(move * lean > 0);
      counts.repeated += Number(move * lastMove > 0);
      counts.wideSpreads += Number(askPrice[at] - bidPrice[at] !== 1);
      counts.logSize += Math.log(bidSize[at]);
      lastMove = move || lastMove;
    }
  }
  return { data, ...counts };
}

test('the planted market has its stated shape, and its sizes predict its moves', async () => {
  const { data, moves, foretold, wideSpreads, logSize } = await measure({});
  expect(data.series).toMatchObject([{ snapshots: 300_000, tick: 0.01 }]);
  expect(wideSpreads).toBe(0);
  expect(moves / 300_000).toBeCloseTo(0.3, 1);
  expect(logSize / 300_000).toBeCloseTo(Math.log(100), 1);
  // The mean gap is 0.1 E[exp(-busy)] = 0.1 √e seconds.
  expect(Number(data.lastTime - data.firstTime) / 300_000e9).toBeCloseTo(0.165, 1);
  expect(foretold / moves).toBeGreaterThan(0.63);
});

test.each([1, 2, 3])('nothing predicts the random walk of seed %i', async (seed) => {
  const { moves, foretold, repeated } = await measure({ kind: 'random-walk', seed });
  for (const hits of [foretold, repeated])
    expect(Math.abs(hits - moves / 2)).toBeLessThan(2 * Math.sqrt(moves));
});

test('a seed gives one market, and another seed another', async () => {
  expect(await fingerprint({ seed: 5 })).toBe(await fingerprint({ seed: 5 }));
  const prints = await Promise.all([0, 1, 2, -1, 2 ** 32].map((seed) => fingerprint({ seed })));
  expect(new Set(prints).size).toBe(5);
});

test.each([{ kind: 'bull' }, { seed: 0.5 }, { rows: 0 }, { rows: Number.NaN }])(
  '%o is refused',
  (options) => {
    expect(() => syntheticMarket(options as SyntheticOptions)).toThrow(InputError);
  },
);
