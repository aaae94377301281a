import { expect, test } from 'vitest';
import { configSchema } from '../src/config/schema.ts';
import { reachVerdict } from '../src/evaluate/verdict.ts';
import { FLAT } from '../src/stats/performance.ts';

function run({ seed = 1, trades = true, net = 50, gateBlocks = 30, netDeviation = 5 } = {}) {
  const learnedPolicy = {
    ...FLAT,
    net,
    gross: net + 10,
    spreadCost: 10,
    trades: 80,
    units: 100,
    netDeviation,
    blocks: 30,
  };
  return { seed, gate: { trades, blocks: gateBlocks }, learnedPolicy, policy: trades ? learnedPolicy : FLAT };
}

function verdict({
  signal = true,
  blocks = 40,
  runs = [run()],
  missingFolds = [],
  settings = {},
  score = {},
}) {
  const horizons = [
    { horizon: 10, auc: 0.7, baselineAuc: 0.6, signal, blocks, tooShort: blocks < 20, ...score },
  ];
  const reached = reachVerdict({ config: configSchema.parse(settings), horizons, runs, missingFolds });
  return { ...reached, text: [reached.headline, ...reached.details].join(' ') };
}

test.each([
  [
    {},
    true,
    /^There is a signal, and it survives the spread, before fees\..*\+50.00.*break-even fee is 0.50 /,
  ],
  [{ settings: { fee: 0.01 } }, true, /^There is a signal, and it survives costs\..*a fee of 0.01/],
  [{ runs: [run({ net: 19 })] }, false, /no clear profit.*tell from luck/],
  [{ runs: [run({ net: -5 })] }, false, /no clear profit.*-5.00.*loses to the spread alone/],
  [{ runs: [run({ trades: false })] }, false, /stays flat, because its profit.*would have made \+50.00/],
  [{ runs: [run({ trades: false, gateBlocks: 19 })] }, false, /too short to tell whether it survives costs/],
  [{ signal: false }, false, /^No signal was found\./],
  [{ signal: false, blocks: 19 }, false, /^The data is too short to tell\..*19 blocks/],
  [
    { signal: false, score: { unconfirmed: true } },
    false,
    /^No signal was found\. No signal is claimed.*flatter/,
  ],
  [
    { signal: false, score: { baselineSignal: true } },
    false,
    /^The forecaster found no signal, but logistic/,
  ],
  [{ runs: [run(), run({ net: 900, netDeviation: null })] }, false, /no clear profit.*tell from luck/],
  [{ missingFolds: [1, 2] }, true, /partial result: folds 1 and 2/],
  [{ settings: { data: { synthetic: 'planted' } } }, true, /The data is synthetic/],
])('verdict %#', (findings, survivesCosts, words) => {
  expect(verdict(findings)).toMatchObject({ survivesCosts, text: expect.stringMatching(words) });
});

test('one lucky trial in three does not carry the verdict', () => {
  const runs = [run({ net: 900 }), run({ seed: 2, trades: false }), run({ seed: 3, net: -4 })];
  expect(verdict({ runs })).toMatchObject({
    survivesCosts: false,
    text: expect.stringMatching(/in 2 of 3 runs.*range from -4.00 to \+900.00/),
  });
});
