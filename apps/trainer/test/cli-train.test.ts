import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import type { Summary } from '../src/store/formats.ts';
import {
  CLI,
  expectFailure,
  marketFile,
  readJson,
  resultsOf,
  smallConfig,
  start,
  succeed,
  warpline,
} from './support/cli.ts';
import { scratch } from './support/scratch.ts';

const path = scratch();
const small = ['--config', smallConfig(path('small.toml'))];

describe('two folds of two trials on the planted market', () => {
  const args = ['train', ...small, '--folds', 2, '--trials', 2];
  let output: { stdout: string; stderr: string };
  let summary: Summary;
  beforeAll(async () => {
    output = await succeed(...args, '--out', path('full'));
    summary = readJson(path('full/summary.json'));
  });

  test('find the signal, and say so on stdout with progress on stderr', () => {
    expect(summary.horizons.map(({ horizon, signal }) => [horizon, signal])).toEqual([
      [5, true],
      [20, true],
    ]);
    expect(output.stdout).toContain(summary.verdict.headline);
    expect(output.stdout).toContain('The data is synthetic');
    expect(output.stderr).toContain('Fold 1, seed 2');
  });

  test('report every run, and their spread', () => {
    const { runs, spread } = summary;
    expect(runs.map(({ fold, seed }) => `${fold}/${seed}`)).toEqual(['0/1', '0/2', '1/1', '1/2']);
    expect(new Set(runs.map((run) => run.weightsSha256)).size).toBe(4);
    const aucs = runs.map((run) => run.horizons[0].auc);
    expect(spread.horizons[0].auc).toMatchObject({ min: Math.min(...aucs), max: Math.max(...aucs) });
    for (const { horizons, stepMicroseconds, policy, learnedPolicy } of runs) {
      expect(stepMicroseconds).toBeGreaterThan(0);
      expect(horizons[0].baselineAuc).toBeGreaterThan(0.55);
      expect(policy).toEqual(learnedPolicy);
    }
  });

  test('walk forward, and judge the folds together', () => {
    const [first, second] = summary.folds;
    expect([second.split.validation.to, second.split.test.from]).toEqual([
      first.split.test.to,
      first.split.test.to,
    ]);
    const [a, b] = summary.folds.map((fold) => fold.ensemble.horizons[0]);
    const auc = (a.auc * a.movedRows + b.auc * b.movedRows) / (a.movedRows + b.movedRows);
    expect(summary.horizons[0]).toMatchObject({ auc: expect.closeTo(auc, 9), blocks: a.blocks + b.blocks });
  });

  test('are judged together by evaluate too', async () => {
    const { stdout } = await succeed('evaluate', '--models-dir', path('full'));
    const aucs = summary.horizons.map(({ auc }) => auc.toFixed(3)).join(' / ');
    expect(stdout).toMatch(new RegExp(`^test +all +all +3,600 +${aucs} .* yes / yes$`, 'm'));
  });

  test('log health in both phases of every run', () => {
    const rows = resultsOf(path('full')).metrics.trimEnd().split('\n').map(JSON.parse);
    expect(new Set(rows.map(({ fold, seed, phase }) => `${fold} ${seed} ${phase}`)).size).toBe(8);
    for (const { qGap, deadUnits, health, nonFinite } of rows) {
      expect([qGap >= 0, deadUnits <= 1, health > 0, nonFinite]).toEqual([true, true, true, 0]);
    }
  });

  test('one fold alone, from the saved config, gives the same bits and says that it is partial', async () => {
    const { stdout } = await succeed(
      'train',
      '--config',
      path('full/config.toml'),
      '--fold',
      1,
      '--out',
      path('alone'),
    );
    expect(resultsOf(path('alone')).runs).toEqual(resultsOf(path('full')).runs.slice(2));
    expect(stdout).toContain('fold 0 is not finished');
  });

  test('a trial does not depend on the one before it', async () => {
    await succeed(
      'train',
      ...small,
      '--folds',
      2,
      '--fold',
      0,
      '--seed',
      2,
      '--set',
      'data.syntheticSeed=1',
      '--out',
      path('second'),
    );
    expect(resultsOf(path('second')).runs).toEqual([resultsOf(path('full')).runs[1]]);
  });

  test('are never overwritten', async () => {
    const before = readFileSync(path('full/summary.json'), 'utf8');
    expectFailure(await warpline(...args, '--out', path('full')), 2, /already holds a run.*--resume/);
    expectFailure(await warpline(...args, '--out', path('full'), '--fold', 1), 2, /already holds fold 1/);
    expect(readFileSync(path('full/summary.json'), 'utf8')).toBe(before);
  });
});

test('the random walk has no signal and no profit, in a new folder under runs/', async () => {
  const args = [CLI, 'train', ...small, '--synthetic', 'random-walk'];
  const { stdout, stderr } = await start(process.execPath, args, { cwd: path() }).done;
  expect(stdout, stderr).toMatch(/No signal was found/);
  const [folder] = readdirSync(path('runs'));
  const { verdict, runs } = readJson(path('runs', folder, 'summary.json'));
  expect(verdict.survivesCosts).toBe(false);
  expect(runs[0].policy.net).toBeLessThanOrEqual(4 * runs[0].policy.netDeviation);
});

test('data with too few blocks is called too short', async () => {
  const { stdout } = await succeed(
    'train',
    ...small,
    '--set',
    'evidence.minBlocks=100',
    '--out',
    path('brief'),
  );
  expect(stdout).toMatch(/^5 +0\.\d+ +– .*The data is too short to tell\./ms);
});

test('divergence stops the run, says why, and keeps a model', async () => {
  const wild = ['--set', 'forecaster.learningRate=1e30', '--out', path('wild')];
  expectFailure(await warpline('train', ...small, ...wild), 1, /diverged.*\n.*still untrained/i);
  await succeed('evaluate', '--models-dir', path('wild'));
});

describe('bad usage gets a short message and exit code 2, and leaves no folder', () => {
  beforeAll(async () => {
    writeFileSync(path('empty.csv'), '');
    writeFileSync(path('typo.toml'), 'trails = 3');
    await marketFile(path('short.dbn'), { rows: 300 });
  });

  test.each([
    ['a missing file', [path('missing.dbn')], /missing.dbn/],
    ['an empty file', [path('empty.csv')], /empty.csv.*empty/],
    ['a short file', [path('short.dbn')], /too (short|few)/i],
    ['an unknown flag', ['--epochs', 3], /unknown option '--epochs'/],
    ['a word for a number', ['--steps', 'many'], /--steps.*whole number/],
    ['a negative fee', ['--fee', '-1'], /--fee.*0 or more/],
    ['an absurd fee', ['--fee', '1e300'], /--fee/],
    ['a fee in per cent', ['--fee', '0.1%'], /--fee.*0.5bp/],
    ['a size of nothing', ['--size', 0], /--size/],
    ['a resume with no run and no data', ['--resume'], /holds no run to resume/],
    ['no trials', ['--trials', 0], /--trials/],
    ['an unknown device', ['--device', 'tpu'], /--device.*auto, cpu, cuda/],
    ['a GPU that is not there', ['--device', 'cuda:99'], /cuda:99/],
    ['a fold past the last', ['--folds', 3, '--fold', 3], /folds 0 to 2/],
    ['files and a synthetic market', [path('short.dbn'), '--synthetic', 'planted'], /Choose one/],
    ['an unknown setting', ['--config', path('typo.toml')], /trails: no such setting/],
  ])('%s', async (name, args, message) => {
    expectFailure(await warpline('train', ...args, '--out', path(name)), 2, message);
    expect(existsSync(path(name))).toBe(false);
  });

  test('a working directory that has been deleted', async () => {
    mkdirSync(path('gone'));
    const command = [process.execPath, CLI, 'train', ...small, '--out', './new/run'];
    const args = ['-c', 'rmdir "$PWD" && exec "$@"', 'bash', ...command];
    expectFailure(await start('bash', args, { cwd: path('gone') }).done, 2, /no such file or folder/);
  });

  test("a folder of the user's own is left alone", async () => {
    mkdirSync(path('mine'));
    writeFileSync(path('mine/summary.json'), 'mine');
    expectFailure(await warpline('train', '--out', path('mine'), '--resume'), 2, /not empty/);
    expectFailure(await warpline('report', path('mine')), 2, /holds no run/);
    expect(readdirSync(path('mine'))).toEqual(['summary.json']);
  });
});
