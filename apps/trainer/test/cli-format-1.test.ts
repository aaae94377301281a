// Warpline 0.1 wrote these run folders, from files that the support code makes. They must always open.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { LivePredictor } from '../dist/index.js';
import { formatConfig } from '../src/config/load.ts';
import { readRecord, writeRecord } from '../src/store/records.ts';
import { expectFailure, readJson, succeed, warpline } from './support/cli.ts';
import { cmeFile } from './support/cme.ts';
import { untidyRows } from './support/markets.ts';
import { scratch } from './support/scratch.ts';
import { tardisFile } from './support/tardis.ts';

const path = scratch();
const tardis = tardisFile(path('tardis.csv'), ['ABC', 'XYZ'], { rows: 3000 });
const cme = cmeFile(path('cme.csv'));

/** Unpacks a stored run, and points it at a file of data. */
async function unpack(name, folder, file) {
  mkdirSync(path(folder));
  execFileSync('tar', [
    '-xzf',
    fileURLToPath(new URL(`fixtures/run-1-${name}.tar.gz`, import.meta.url)),
    '-C',
    path(folder),
  ]);
  const manifest = await readRecord(path(folder, 'run.json'));
  manifest.config.data.files = [file];
  await writeRecord(path(folder, 'run.json'), manifest);
  return path(folder);
}

const resume = (folder, ...files) =>
  warpline('train', ...files, '--out', folder, '--resume', '--device', 'cpu');

test('without its data, a finished run reports its stored figures, and says whose they are', async () => {
  const folder = await unpack('finished', 'no-data', path('gone.csv'));
  const before = readJson(folder, 'summary.json');
  const { stdout } = await succeed('report', folder);
  const after = readJson(folder, 'summary.json');
  expect(after.verdict.headline).toBe('By the rules of Warpline 0.1: The data is too short to tell.');
  expect(after.horizons).toMatchObject(before.horizons.map(({ auc }) => ({ auc, aucInterval: null })));
  expect(after.runs[0]).toMatchObject({
    flat: true,
    policy: { trades: 0 },
    learnedPolicy: { net: 58, trades: 122 },
  });
  expect(stdout + readFileSync(`${folder}/report.html`, 'utf8').split('<script')[0]).not.toMatch(
    /NaN|undefined/,
  );
});

test('with its data, it is scored again: the same forecasts, and the corrected fills', async () => {
  const folder = await unpack('finished', 'with-data', tardis);
  const [before, stored] = [readJson(folder, 'summary.json'), readFileSync(`${folder}/fold-0/result.json`)];
  const { stdout } = await succeed('report', folder);
  const after = readJson(folder, 'summary.json');
  expect(stdout).toContain('Warpline 0.1 started this run. Its models are scored under the corrected rules');
  expect(after.horizons).toMatchObject(before.horizons.map(({ auc }) => ({ auc: expect.closeTo(auc, 4) })));
  expect(after.runs[0].weightsSha256).toBe(before.runs[0].weightsSha256);
  // The edge lasts one sample, and an order no longer fills on the sample that prompted it.
  expect(after.books[0].verdict.net + after.books[1].verdict.net).toBeLessThan(0);
  expect(readFileSync(`${folder}/fold-0/result-0.1.json`)).toEqual(stored);
  expect((await resume(folder)).stderr).toContain('already finished');
});

test('the command that started a run resumes it, although defaults have changed since', async () => {
  const folder = await unpack('finished', 'same-command', tardis);
  const { config } = await readRecord(`${folder}/run.json`);
  const { mirror, weightDecay, ...given } = config.forecaster;
  writeFileSync(path('given.toml'), formatConfig({ ...config, forecaster: given, features: {}, loss: {} }));
  expect(await resume(folder, '--config', path('given.toml'))).toMatchObject({ code: 0 });
  expect(readJson(folder, 'summary.json').importance.features).toHaveLength(64);
});

test('a model that was saved as flat stays flat', async () => {
  const folder = await unpack('finished', 'flat', tardis);
  const { stdout } = await succeed('predict', tardis, '--model', `${folder}/fold-0/seed-1/model.safetensors`);
  expect(stdout.match(/\.\d{6},0\n/g)).toHaveLength(2 * (3000 - 50));
  expect((await succeed('predict', tardis, '--model', folder)).stdout).toBe(stdout);
  await succeed('evaluate', '--models-dir', folder, tardis, '--output', path('flat.json'));
  const { runs, verdict } = readJson(path('flat.json'));
  expect([runs[0].part, runs[0].policy.trades, runs[0].learnedPolicy.trades > 0]).toEqual(['test', 0, true]);
  expect(verdict.details.join(' ')).toMatch(/saved as flat.*Warpline 0.1 trained these models/);
});

test('an unfinished run on CME rows resumes, and its false signal goes', async () => {
  const folder = await unpack('unfinished', 'cme', path('gone.csv'));
  expect(readJson(folder, 'fold-0/result.json').ensemble.horizons[0].signal).toBe(true);
  expectFailure(await resume(folder, cmeFile(path('other.csv'), 8999)), 2, /other data/);

  const { code, stderr } = await resume(folder, cme);
  expect({ code, stderr }).toEqual({
    code: 0,
    stderr: expect.stringMatching(/Fold 0: .* again.*seed 2: resuming from/s),
  });
  const { verdict, runs, data, folds } = readJson(folder, 'summary.json');
  expect([verdict.headline, data.snapshots, runs.map((run) => run.flat)]).toEqual([
    'No signal was found.',
    9000,
    [true, true, true, false],
  ]);
  expect(verdict.details.at(-1)).toContain('Warpline 0.1 started this run');
  expect(folds[1].split.test.from >= folds[0].split.test.to).toBe(true);
  expect((await succeed('evaluate', cme, '--models-dir', folder)).stdout).toMatch(
    /^(No signal|The data is too short)/m,
  );
});

test("a fold whose trials two versions trained forecasts with each trial's own scaling", async () => {
  const folder = await unpack('unfinished', 'mixed', cme);
  rmSync(`${folder}/fold-1/seed-2`, { recursive: true });
  await resume(folder);
  expect(readJson(folder, 'summary.json').validation).toBeNull();
  const models = [folder, ...[1, 2].map((seed) => `${folder}/fold-1/seed-${seed}/model.safetensors`)];
  const [lastRows, live] = [[], []];
  for (const model of models) {
    const { stdout } = await succeed('predict', tardis, '--model', model);
    lastRows.push(Number(stdout.trimEnd().split('\n').at(-1).split(',')[3]));
    using predictor = await LivePredictor.load(model);
    const answers = untidyRows({ seed: 1, rows: 80, start: 2n * 10n ** 18n }).map((row) =>
      predictor.predict(row),
    );
    live.push(answers.findLast(({ probabilities }) => probabilities).probabilities[0]);
  }
  for (const [ensemble, one, two] of [lastRows, live]) expect(ensemble).toBeCloseTo((one + two) / 2, 5);
});
