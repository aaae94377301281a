import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import {
  CLI,
  expectFailure,
  readJson,
  resultsOf,
  smallConfig,
  start,
  succeed,
  warpline,
} from './support/cli.ts';
import { scratch } from './support/scratch.ts';
import { tardisFile } from './support/tardis.ts';

const path = scratch();
const day = tardisFile(path('day.csv'), ['ABC'], { rows: 4000 });
const SHARED = ['--config', smallConfig(path('small.toml')), '--folds', 2, '--steps', 20];
// The settings need two sets of features and two of labels, and four of the eight diverge.
const GRID = [
  'forecaster.learningRate=1e30,0.01',
  'features.use=["pause"],["imbalance"]',
  'policy.interval=3,7',
];
const sweep = (folder, file = day) => [
  'sweep',
  file,
  ...SHARED,
  ...GRID.flatMap((axis) => ['--grid', axis]),
  '--out',
  path(folder),
];
const filesOf = (folder) => readdirSync(path(folder), { recursive: true }).sort();
let [output, summary] = [];

beforeAll(async () => {
  output = await succeed(...sweep('sweep'));
  summary = readJson(path('sweep/summary.json'));
});

test('ranks the settings, and tests only the best', () => {
  const { best, settings } = summary.sweep;
  expect(
    settings.map(({ values, validation }) => (validation ? values['features.use'][0] : 'diverged')),
  ).toEqual([...['imbalance', 'imbalance', 'pause', 'pause'], ...Array(4).fill('diverged')]);
  expect(filesOf('sweep').filter((file) => /result.json|fold-1$/.test(file))).toEqual(
    ['fold-0/result.json', 'fold-1', 'fold-1/result.json'].map((file) => `setting-${best}/${file}`),
  );
  expect(summary.validation).toEqual(settings[0].validation);
  const figure = settings[3].validation.meanAuc.toFixed(4);
  expect(output.stdout).toMatch(
    new RegExp(`^4 +${settings[3].setting} +0.01 +\\["pause"\\] .* ${figure} `, 'm'),
  );
  expect(output.stdout).toContain(summary.verdict.headline);
  expect(readFileSync(path('sweep/report.html'), 'utf8')).toMatch(
    new RegExp(`Settings compared.*<td>${figure}</td>`, 's'),
  );
});

test('a setting gets the weights and the validation figures of a plain run, and the best its whole result', async () => {
  const { best, settings } = summary.sweep;
  // The last to be trained had its features and its labels computed again.
  for (const number of new Set([best, 8])) {
    const folder = path(`plain-${number}`);
    const { stdout } = await succeed(
      'train',
      '--config',
      path(`sweep/setting-${number}/config.toml`),
      '--out',
      folder,
    );
    const { validation, runs } = readJson(folder, 'summary.json');
    expect(validation).toEqual(settings.find(({ setting }) => setting === number).validation);
    expect(validation).toEqual(runs[0].validation);
    expect(stdout).toContain(
      `On fold 0's validation rows the AUC is ${validation.aucs.map((auc) => auc.toFixed(3)).join(' / ')}`,
    );
    const scores = readFileSync(`${folder}/fold-0/seed-1/metrics.jsonl`, 'utf8')
      .trimEnd()
      .split('\n')
      .map(JSON.parse);
    expect(validation.net).toBe(Math.max(...scores.flatMap((row) => row.validationNet ?? [])));
    if (number === best) expect(resultsOf(path(`sweep/setting-${best}`))).toEqual(resultsOf(folder));
  }
});

test('the ranking does not depend on any test row', async () => {
  const other = readFileSync(tardisFile(path('other.csv'), ['ABC'], { rows: 4000, day: 2 }), 'utf8').split(
    '\n',
  );
  const lines = readFileSync(day, 'utf8').split('\n');
  // From the first test row on, the times stay and the books are another market's.
  const mixed = lines.map((line, at) =>
    at > 0.7 * 4000 && line
      ? [...line.split(',').slice(0, 4), ...other[at].split(',').slice(4)].join()
      : line,
  );
  writeFileSync(path('mixed.csv'), mixed.join('\n'));
  await succeed(...sweep('mixed', path('mixed.csv')));
  const changed = readJson(path('mixed/summary.json'));
  expect(changed.sweep).toEqual(summary.sweep);
  expect(changed.horizons[0].auc).not.toBe(summary.horizons[0].auc);
});

test('killed, interrupted and resumed, a sweep ends as an unbroken one', async () => {
  for (const [file, signal] of [
    ['setting-5/fold-0/seed-1', 'SIGKILL'],
    ['setting-6/fold-0/seed-1', 'SIGINT'],
  ]) {
    const { child, done } = start(process.execPath, [CLI, ...sweep('stopped'), '--resume']);
    while (child.exitCode === null && !existsSync(path('stopped', file))) await sleep(1);
    child.kill(signal);
    expect(await done).toMatchObject(signal === 'SIGKILL' ? { signal } : { code: 130 });
  }
  const early = await warpline('train', '--resume', '--out', path('stopped/setting-5'));
  expectFailure(early, 2, /The sweep .* is not finished/);
  const refusal = await warpline('predict', day, '--model', path('stopped'));
  expectFailure(refusal, 2, /is not finished/);
  const { stderr } = await succeed(.../"warpline (.*)"/.exec(refusal.stderr)[1].split(' '));
  expect(stderr).toMatch(/Trying 8 settings, with \d already finished/);
  expect(readJson(path('stopped/summary.json')).sweep).toEqual(summary.sweep);
  const best = `setting-${summary.sweep.best}`;
  expect(resultsOf(path('stopped', best))).toEqual(resultsOf(path('sweep', best)));
});

test('predict, evaluate and report take the sweep for its best run', async () => {
  const best = path(`sweep/setting-${summary.sweep.best}`);
  for (const command of [
    ['predict', day, '--model'],
    ['evaluate', '--models-dir'],
  ])
    expect((await succeed(...command, path('sweep'))).stdout).toBe((await succeed(...command, best)).stdout);
  const page = readFileSync(path('sweep/report.html'), 'utf8');
  rmSync(path('sweep/report.html'));
  expect((await succeed('report', path('sweep'))).stdout).toBe(output.stdout);
  expect(readFileSync(path('sweep/report.html'), 'utf8')).toBe(page);
});

test("with a new day, evaluate keeps the folds' test figures apart from the verdict's", async () => {
  const later = tardisFile(path('later.csv'), ['ABC'], { rows: 1000, day: 2 });
  const flags = ['--models-dir', path('sweep'), '--output', path('scores.json')];
  const pooledRow = ({ stdout }) => /^test +all +all .*/m.exec(stdout)[0].split(/ +/);
  const alone = await succeed('evaluate', ...flags);
  expect(readJson(path('scores.json')).judged).toEqual({ parts: ['test'], rows: 1200 });
  expect(pooledRow(await succeed('evaluate', day, later, ...flags))).toEqual(pooledRow(alone));
  const { test, judged, horizons, folds } = readJson(path('scores.json'));
  expect(test).toEqual({ rows: 1200, horizons: summary.horizons });
  expect(judged).toEqual({ parts: ['after training'], rows: 950 });
  const fresh = folds.find(({ fold, part }) => fold === 1 && part === 'after training');
  expect(horizons[0].auc).toBe(fresh.ensemble.horizons[0].auc);
});

test('a losing setting is refused by name, and stays off the test rows', async () => {
  const { best, settings } = summary.sweep;
  const loser = path(`sweep/setting-${settings[1].setting}`);
  const before = filesOf('sweep');
  for (const command of [
    ['train', '--resume', '--out', loser],
    ['train', '--config', `${loser}/config.toml`, '--fold', 1, '--out', loser],
    ['evaluate', '--models-dir', loser],
    ['evaluate', day, '--models-dir', `${loser}/fold-0`],
    ['predict', day, '--model', loser],
    ['predict', day, '--model', `${loser}/fold-0/seed-1/model.safetensors`],
    ['report', loser],
  ])
    expectFailure(
      await warpline(...command),
      2,
      new RegExp(`lost the sweep .* winner, .*setting-${best}\\.`),
    );
  expect(filesOf('sweep')).toEqual(before);
});

test('its config.toml repeats it', async () => {
  const saved = path('sweep/config.toml');
  expect((await succeed('sweep', '--config', saved, '--print-config')).stdout).toBe(
    readFileSync(saved, 'utf8'),
  );
  const byNet = (await succeed('sweep', '--config', saved, '--rank-by', 'net', '--print-config')).stdout;
  writeFileSync(path('by-net.toml'), byNet);
  expect((await succeed('sweep', '--config', path('by-net.toml'), '--print-config')).stdout).toMatch(
    /^rankBy = "net"/,
  );
  const resumed = await warpline(
    'sweep',
    '--config',
    path('by-net.toml'),
    '--resume',
    '--out',
    path('sweep'),
  );
  expectFailure(resumed, 2, /--rank-by is auc, not net/);
  expectFailure(await warpline('train', '--config', saved), 2, /only "warpline sweep" takes a grid/);
});

test.each([
  ['no --resume', () => sweep('sweep'), /already holds a sweep. Add --resume/],
  ['another grid', () => ['sweep', '--grid', 'policy.interval=3,8', '--resume'], /the grid is .*\[3,7\]/],
  ['another fee', () => ['sweep', '--fee', 1, '--resume'], /fee is 0, not 1/],
  ['another ranking', () => ['sweep', '--rank-by', 'net', '--resume'], /--rank-by is auc, not net/],
  [
    'other data',
    () => ['sweep', tardisFile(path('short.csv'), ['ABC'], { rows: 3000 }), '--resume'],
    /on other data/,
  ],
  [
    'a varied key fixed',
    () => ['sweep', '--set', 'policy.interval=4', '--resume'],
    /--set policy.interval fixes/,
  ],
  ['train', () => ['train', day], /holds a sweep/],
])('its folder refuses %s', async (_, command, message) => {
  const before = filesOf('sweep');
  expectFailure(await warpline(...command(), '--out', path('sweep')), 2, message);
  expect(filesOf('sweep')).toEqual(before);
});
