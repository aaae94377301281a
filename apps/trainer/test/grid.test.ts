import { parse } from 'smol-toml';
import { expect, test } from 'vitest';
import { gridAxis } from '../src/cli/flags.ts';
import { chooseRanking, expandGrid, formatSweep, sharedSettings, splitGrid } from '../src/config/grid.ts';
import { comparisonOf } from '../src/report/sweep-words.ts';
import { rankSettings } from '../src/store/ranking.ts';

const layer = (settings) => ({ settings, describe: (key) => `file: ${key}` });
const gridOf = (...flags) => flags.reduce((earlier, text) => gridAxis(text, earlier), {});
const expand = (...flags) => expandGrid([], gridOf(...flags));

test.each([
  ['steps=1,2', [1, 2]],
  [' steps = [1, 2] ', [1, 2]],
  ['features.precision="half","full"', ['half', 'full']],
  ['features.without=[],["clock"]', [[], ['clock']]],
  ['features.without=[[],["clock"]]', [[], ['clock']]],
])('--grid %s', (text, values) => {
  expect(Object.values(gridAxis(text))).toEqual([values]);
});

test('a saved sweep gives the same settings again, with defaults that follow a varied key', () => {
  const grid = gridOf('forecaster.hidden=32,128', 'policy={gamma=0.5,hidden=8},{gamma=0.8}');
  const settings = expandGrid([layer({ fee: '1bp', policy: { hidden: 64 } })], grid);
  expect(
    settings.map(({ config }) => [config.forecaster.winners, config.policy.gamma, config.policy.hidden]),
  ).toEqual([
    [32, 0.5, 8],
    [32, 0.8, 64],
    [64, 0.5, 8],
    [64, 0.8, 64],
  ]);
  const [shared, savedGrid] = splitGrid(
    layer(parse(formatSweep({ shared: sharedSettings(settings), grid, rankBy: 'auc' }))),
  );
  expect(expandGrid([shared], savedGrid)).toEqual(settings);
});

test.each([
  [['data.warmup=1,2'], /cannot vary data.warmup, because it chooses the data/],
  [['split={test=0.1},{test=0.2}'], /cannot vary split.test/],
  [['validation={maxRows=10},{every=5}'], /cannot vary validation.maxRows/],
  [['folds=1,2'], /cannot vary folds/],
  [['horizons=[5],[10]'], /cannot vary horizons/],
  ...['fee', 'size', 'latency'].map((cost) => [[`${cost}=1,2`], /it is a cost/]),
  [['seed=1,2'], /Use --trials/],
  [['evidence.deviations=2,4'], /no effect on the validation scores/],
  [['forecaster.window=16,300'], /different rows.\nAdd --set data.warmup=299/],
  [['hidden=1,2'], /no such setting \(did you mean forecaster.hidden\?\)/],
  [['forecaster.hidden=8,16', 'forecaster.winners=16'], /forecaster.hidden = 8, .*winners must not exceed/],
  [['steps=5,5'], /steps = 5 twice/],
  [['steps=5', 'steps=6'], /An earlier --grid has steps/],
  [['policy.gamma=0.5', 'policy={gamma=0.6}'], /varies policy.gamma twice/],
  [['steps='], /no value for steps/],
  [['steps'], /Write a key and its values/],
  [[], /needs settings to try/],
  [['steps', 'policy.hidden'].map((key) => `${key}=${[...Array(40).keys()]}`), /1,600 settings/],
])('the grid %j is refused', (flags, message) => {
  expect(() => expand(...flags)).toThrow(message);
});

test('windows of any length are compared once the warm-up covers them', () => {
  expect(expandGrid([layer({ data: { warmup: 299 } })], gridOf('forecaster.window=16,300'))).toHaveLength(2);
});

test('settings are ranked by the mean of their trials, then by the other figure, and last if any diverged', () => {
  const record = (aucs, net, diverged = false) => ({
    trials: aucs.map((auc) => ({ aucs: [auc], meanAuc: auc, net })),
    diverged,
  });
  const records = [
    record([0.9], 9, true),
    record([0.5, 0.75], 3),
    record([0.7, 0.7], 1),
    record([0.7, 0.7], 2),
  ];
  const order = (rankBy) =>
    rankSettings({ steps: [1, 2, 3, 4] }, rankBy, records).settings.map(({ setting }) => setting);
  expect([order('auc'), order('net')]).toEqual([
    [4, 3, 2, 1],
    [2, 4, 3, 1],
  ]);
  expect(() => rankSettings({ steps: [1] }, 'auc', records)).toThrow(/diverged with every setting/);
});

const recordOf = (...trials) => ({
  trials: trials.map(([auc, net]) => ({ aucs: [auc], meanAuc: auc, net })),
  diverged: false,
});

test('the AUC never decides among settings of the policy', () => {
  const grid = gridOf('forecaster.hidden=8,16', 'policy.interval=5,20');
  const records = [
    [0.6, 9],
    [0.6001, 8],
    [0.7, 2],
    [0.7003, 1],
  ].map((trial) => recordOf(trial));
  expect(rankSettings(grid, chooseRanking(grid), records).settings.map(({ setting }) => setting)).toEqual([
    3, 4, 1, 2,
  ]);
  for (const axes of [['policy.interval=5,20'], ['replay={batch=8},{batch=16}', 'forecaster.hidden=8']]) {
    expect(chooseRanking(gridOf(...axes))).toBe('net');
    expect(() => chooseRanking(gridOf(...axes), 'auc')).toThrow(/only the policy.*--rank-by net/);
  }
});

test.each([
  ['auc', 'Mean', '0.6000 to 0.7000'],
  ['net', 'Validation net', '-1.00 to +3.00'],
])("ranked by %s, the trials' range is that figure's", (rankBy, figure, range) => {
  const sweep = rankSettings({ steps: [1] }, rankBy, [recordOf([0.6, 3], [0.7, -1])]);
  const { head, rows } = comparisonOf({ sweep, runs: [{ learnedPolicy: { unit: 'price' } }] });
  const column = head.indexOf('Single trials');
  expect([head[column - 1], rows[0][column]]).toEqual([figure, range]);
});
