import { copyFileSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { openDevice } from '@warpline/cuda-core';
import { beforeAll, describe, expect, test } from 'vitest';
import type { Summary } from '../src/store/formats.ts';
import { expectFailure, readJson, smallConfig, succeed, warpline } from './support/cli.ts';
import { aucsOf } from './support/ranking.ts';
import { scratch } from './support/scratch.ts';
import { tardisFile } from './support/tardis.ts';

const path = scratch();
const SYMBOLS = ['ABC', '=1+1'];
const day = tardisFile(path('day.csv'), SYMBOLS);
const model = (seed) => path(`run/fold-0/seed-${seed}/model.safetensors`);
const figures = ({ seed, weightsSha256, horizons, policy, learnedPolicy, books }) => ({
  seed,
  weightsSha256,
  horizons,
  policy,
  learnedPolicy,
  books,
});
const lines = (file) => readFileSync(file, 'utf8').trimEnd().split('\n');
let summary: Summary;

beforeAll(async () => {
  await succeed(
    'train',
    day,
    '--config',
    smallConfig(path('small.toml')),
    '--trials',
    2,
    '--out',
    path('run'),
  );
  summary = readJson(path('run/summary.json'));
});

test("books are reported apart, and the policy's total is in basis points", () => {
  const [{ books, learnedPolicy }] = summary.runs;
  expect(books.map(({ symbol, tick }) => [symbol, tick])).toEqual([
    ['ABC', 1],
    ['=1+1', 2],
  ]);
  expect(learnedPolicy.net).toBe(books[0].learnedPolicy.netBp + books[1].learnedPolicy.netBp);
});

test('a book whose signal cannot be judged is too short, however many decisions it has', () => {
  for (const [index, { horizons, verdict }] of summary.books.entries()) {
    expect(summary.runs[0].books[index].learnedPolicy.blocks).toBeGreaterThanOrEqual(20);
    expect([...horizons, verdict].map(({ tooShort }) => tooShort)).toEqual([true, true, true]);
  }
});

describe('evaluate', () => {
  async function evaluate(...files) {
    const { stdout } = await succeed(
      'evaluate',
      ...files,
      '--models-dir',
      path('run'),
      '--output',
      path('scores.json'),
    );
    return { stdout, ...readJson(path('scores.json')) };
  }

  test("reproduces the run's figures", async () => {
    const { runs, horizons, folds } = await evaluate();
    expect(runs.map(figures)).toEqual(summary.runs.map(figures));
    expect([horizons, folds[0].ensemble]).toEqual([summary.horizons, summary.folds[0].ensemble]);
  });

  test('marks the rows that overlap training, and scores the rest apart', async () => {
    const { runs, stdout } = await evaluate(day);
    const [seen, unseen] = [true, false].map((flag) => runs.filter((run) => run.overlapsTraining === flag));
    expect(unseen.map(figures)).toEqual(summary.runs.map(figures));
    expect(seen[0].rows + unseen[0].rows).toBe(2 * (5000 - 50));
    expect(unseen.map((run) => run.part)).toEqual(['test', 'test']);
    expect(stdout).toMatch(/^overlaps training +0 +all .* not a test$/m);
    expect(stdout).toMatch(/^test +0 +ABC +1,500 .* too short$/m);
  });

  test('scores a later day of another symbol, and writes CSV in which its name stays text', async () => {
    const later = tardisFile(path('later.csv'), ['@NEW'], { day: 2, rows: 3000 });
    await succeed('evaluate', later, '--models-dir', path('run'), '--output', path('scores.csv'));
    const [, first, ...rest] = lines(path('scores.csv')).map((line) => line.split(','));
    expect(first.slice(1, 8)).toEqual(['0', '1', 'after training', 'false', "'@NEW", 'venue', '5']);
    expect(Number(first[8])).toBeGreaterThan(0.52);
    expect(rest).toHaveLength(3);
  });

  test('refuses a folder with no model', async () => {
    expectFailure(await warpline('evaluate', '--models-dir', path('nowhere')), 2, /nowhere is not a folder/);
  });
});

describe('predict', () => {
  const predicted = [];
  beforeAll(async () => {
    for (const seed of [1, 2]) {
      copyFileSync(model(seed), path('lone.safetensors'));
      await succeed('predict', day, '--model', path('lone.safetensors'), '--output', path('predicted.csv'));
      predicted.push(lines(path('predicted.csv')));
    }
  });

  test('writes a row for each snapshot, from a model file alone', () => {
    const [head, ...rows] = predicted[0];
    expect(head).toBe('time,symbol,venue,p_up_5,p_up_20,position');
    expect(rows).toHaveLength(10_000);
    expect(rows[0]).toBe('2024-01-01T12:00:00.000000000Z,ABC,venue,,,0');
    expect(rows.at(-1)).toMatch(/^2024-01-01T12:08:19.901000000Z,'=1\+1,venue,0\.\d{6},0\.\d{6},(-1|0|1)$/);
  });

  test("gives the probabilities behind the run's AUC, and their mean gives the ensemble's", async () => {
    const bids = lines(day)
      .filter((line) => line.includes('ABC'))
      .map((line) => Number(line.split(',')[6]));
    const first = 5000 - summary.folds[0].ensemble.books[0].rows;
    const moves = Float32Array.from(bids.slice(first), (bid, row) => bids[first + row + 5] - bid);
    const [one, two] = predicted.map((rows) =>
      Float32Array.from(rows.slice(1 + first, 5001), (row) => row.split(',')[3]),
    );
    using device = openDevice('cpu');
    const auc = async (probabilities) => (await aucsOf(device, [{ probabilities, moves }], 1))[0];
    expect(await auc(one)).toBeCloseTo(summary.runs[0].books[0].horizons[0].auc, 4);
    expect(await auc(one.map((value, row) => (value + two[row]) / 2))).toBeCloseTo(
      summary.folds[0].ensemble.books[0].horizons[0].auc,
      4,
    );
  });

  test('uses only the past: cutting the file short changes no earlier row', async () => {
    writeFileSync(
      path('start.csv'),
      `${lines(day)
        .slice(0, 1 + 2 * 777)
        .join('\n')}\n`,
    );
    const { stdout } = await succeed('predict', path('start.csv'), '--model', model(1));
    const [head, ...rows] = predicted[0];
    expect(stdout.trimEnd().split('\n')).toEqual([head, ...rows.slice(0, 777), ...rows.slice(5000, 5777)]);
  });

  test('will not write over its input', async () => {
    expectFailure(
      await warpline('predict', day, '--model', model(1), '--output', day),
      2,
      /one of this command's inputs/,
    );
    expect(lines(day)).toHaveLength(10_001);
  });

  test.each([
    'summary.json',
    'fold-0/result.json',
    'fold-0/seed-2/metrics.jsonl',
    'fold-0/seed-2/model.safetensors',
  ])("will not write over a run's %s", async (name) => {
    const file = path(`run/${name}`);
    const before = readFileSync(file);
    expectFailure(await warpline('predict', day, '--model', model(1), '--output', file), 2, /would be lost/);
    expect(readFileSync(file)).toEqual(before);
  });

  test.each([
    ['missing', () => path('missing.safetensors')],
    ['not safetensors', () => day],
    ['a checkpoint', () => fileURLToPath(new URL('fixtures/checkpoint-1.safetensors', import.meta.url))],
  ])('refuses a model that is %s', async (_, file) => {
    expectFailure(await warpline('predict', day, '--model', file()), 2, file());
  });
});

test('when the files have moved, evaluate and resume ask for them', async () => {
  renameSync(day, path('moved.csv'));
  const asks = /day.csv, which the run was trained on, is no longer there.\nName its files/;
  expectFailure(await warpline('evaluate', '--models-dir', path('run')), 2, asks);
  expectFailure(await warpline('train', '--resume', '--out', path('run')), 2, asks);
  renameSync(path('moved.csv'), day);
});

test.each([
  [['predict', day, '--models-dir', path('run')], /predict takes --model, not --models-dir/],
  [['evaluate', '--model', path('run')], /evaluate takes --models-dir, not --model\./],
  [['predict', day, '--model', path('run'), '--output', path('p.json')], /CSV or Parquet/],
  [['evaluate', '--models-dir', path('run'), '--trades', path('t.json.gz')], /CSV or Parquet/],
  [['evaluate', '--models-dir', path('run'), '--output', path('s.xlsx')], /JSON or CSV/],
  [['sweep', '--resume'], /^warpline: --resume needs the folder .* --out/],
])('mistake %# gets its remedy', async (command, message) => {
  expectFailure(await warpline(...command), 2, message);
});
