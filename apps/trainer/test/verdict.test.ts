import { expect, test } from 'vitest';
import { configSchema } from '../src/config/schema.ts';
import { reachVerdict } from '../src/evaluate/verdict.ts';
import { FLAT } from '../src/stats/performance.ts';

function run({ seed = 1, net = 50, blocks = 30, netDeviation = 5, unfilled = 0, flat = false } = {}) {
  const totals = { net, gross: net + 10, spreadCost: 10, trades: 80, units: 100, turnover: 1e5, unfilled };
  return { seed, flat, learnedPolicy: { ...FLAT, ...totals, netDeviation, blocks } };
}

const book = (name, survivesCosts, feedDelayMs = null) => ({ name, feedDelayMs, verdict: { survivesCosts } });

function verdict({
  signal = true,
  blocks = 40,
  runs = [run()],
  books = [],
  notes = [],
  settings = {},
  score = {},
}) {
  const horizons = [
    {
      horizon: 10,
      auc: 0.7,
      fillAuc: 0.65,
      baselineAuc: 0.6,
      signal,
      blocks,
      tooShort: blocks < 20,
      ...score,
    },
  ];
  const reached = reachVerdict({ horizons, books, runs, notes }, configSchema.parse(settings));
  return { ...reached, text: [reached.headline, ...reached.details].join(' ') };
}

test.each([
  [
    {},
    true,
    /^There is a signal, and it survives the spread, before fees\..*0.650.*\+50.00.*break-even fee is 0.50 per unit, or 5.00 bp/,
  ],
  [{ settings: { fee: 0.01 } }, true, /^There is a signal, and it survives costs\..*a fee of 0.01/],
  [{ settings: { fee: '0.5bp' } }, true, /a fee of 0.5 bp/],
  [{ runs: [run({ net: 19 })] }, false, /no clear profit.*tell from luck\.$/],
  [{ runs: [run({ net: -5 })] }, false, /no clear profit.*-5.00.*loses to the spread alone/],
  [{ runs: [run({ flat: true })] }, true, /made \+50.00.*saved as flat/],
  [{ runs: [run({ blocks: 19 })] }, false, /too short to tell whether it survives costs.*there are 19/],
  [{ runs: [run({ unfilled: 7 })] }, true, /7 of its orders did not fill/],
  [{ runs: [run({ net: -15 })] }, false, /earns nothing even before costs/],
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
  [
    { runs: [run({ net: -5 })], books: [book('A', true, 80), book('B', false, 0.125)] },
    false,
    /in 1 of 2 books, but not overall.*0.125 ms to 80 ms.*survives costs: A\./,
  ],
  [{ notes: ['A note.'] }, true, /A note\.$/],
])('verdict %#', (findings, survivesCosts, words) => {
  expect(verdict(findings)).toMatchObject({ survivesCosts, text: expect.stringMatching(words) });
});

test('one lucky trial in three does not carry the verdict', () => {
  const runs = [run({ net: 900 }), run({ seed: 2, net: 0 }), run({ seed: 3, net: -4 })];
  expect(verdict({ runs })).toMatchObject({
    survivesCosts: false,
    text: expect.stringMatching(/middle one of 3 trials, which range from -4.00 to \+900.00/),
  });
});

test.each([
  ['a clear profit, and too few blocks for a signal', { signal: false, blocks: 19 }, true],
  ['a signal, and too few blocks for a profit', { runs: [run({ blocks: 19 })] }, true],
  ['enough blocks to find no signal', { signal: false, runs: [run({ blocks: 19 })] }, false],
  ['enough blocks to find no profit', { runs: [run({ net: -5 })] }, false],
])('whether the data is too short, with %s', (_, findings, tooShort) => {
  expect(verdict(findings)).toMatchObject({ survivesCosts: false, tooShort });
});

test('a horizon or a book that is too short is not said to have failed', () => {
  const horizons = [
    { horizon: 10, auc: 0.5, blocks: 40 },
    { horizon: '1s', auc: 0.8, blocks: 10, tooShort: true },
  ];
  const short = (name) => ({ ...book(name, false), verdict: { tooShort: true } });
  const reach = (...books) =>
    reachVerdict({ horizons, books, runs: [run()], notes: [] }, configSchema.parse({}));
  expect(reach()).toMatchObject({
    tooShort: true,
    headline: 'No signal was found, but the data is too short to tell at horizon 1s.',
  });
  expect(reach(short('A'), short('B')).details.at(-1)).toBe(
    'The data is too short to judge any book by itself.',
  );
  expect(reach(short('A'), book('B', false)).details.at(-1)).toMatch(
    /long enough .* too short to judge A\.$/,
  );
});
