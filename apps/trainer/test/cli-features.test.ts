import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { expectFailure, marketFile, readJson, smallConfig, succeed, warpline } from './support/cli.ts';
import { scratch } from './support/scratch.ts';

const path = scratch();
const MODEL = path('run', 'fold-0/seed-1/model.safetensors');
const IMBALANCE =
  '(book) => Math.log(book.bidSize.reduce((a, b) => a + b) / book.askSize.reduce((a, b) => a + b))';

function featureFile(name, imbalance) {
  writeFileSync(path(name), `export default { wholeImbalance: ${imbalance}, stuck: () => 3 };\n`);
  return path(name);
}

let trained: { stdout: string; stderr: string };
beforeAll(async () => {
  await marketFile(path('day.dbn'));
  const settings = [
    '--config',
    smallConfig(path('small.toml')),
    '--set',
    'features.use=["pause", "spread"]',
    '--horizons',
    '5,1ns,2s',
  ];
  trained = await succeed(
    'train',
    path('day.dbn'),
    ...settings,
    '--features',
    featureFile('mine.mjs', IMBALANCE),
    '--out',
    path('run'),
  );
});

test("a user's feature carries the signal, and the report says so", () => {
  const { horizons, importance } = readJson(path('run', 'summary.json'));
  expect(horizons).toMatchObject([
    { horizon: 5, signal: true },
    { horizon: '1ns', auc: null },
    { horizon: '2s', signal: true },
  ]);
  expect(importance.features[0]).toMatchObject({
    name: 'wholeImbalance',
    group: 'user',
    deviation: expect.any(Number),
  });
  expect(
    importance.groups.map(({ name, aucLoss }) => [name, aucLoss > 0.1, Math.abs(aucLoss) < 0.03]),
  ).toEqual([
    ['user', true, false],
    ['event', false, true],
  ]);
  expect(trained.stderr).toMatch(/no change in stuck and 1 built-in feature/);
  expect(trained.stdout).toMatch(/wholeImbalance +0\.\d+ +1 of 4.*\n *stuck +0\.0+ +never varies +3\.00/);
  expect(readFileSync(path('run', 'report.html'), 'utf8')).toMatch(
    /<h2>Features<\/h2>.*wholeImbalance.*5% to 95%/s,
  );
});

test('the model names it and holds no code, so it runs only with the same definition', async () => {
  expect(readFileSync(MODEL, 'latin1')).toContain('wholeImbalance');
  expect(readFileSync(MODEL, 'latin1')).not.toMatch(/bidSize|mine\.mjs/);
  const predict = (...flags) => warpline('predict', path('day.dbn'), '--model', MODEL, ...flags);
  const changed = featureFile('changed.mjs', IMBALANCE.replace('a + b', 'a + b + 1'));
  const [missing, other, resumed, reworded] = await Promise.all([
    predict(),
    predict('--features', changed),
    warpline('train', '--resume', '--out', path('run'), '--features', changed),
    predict('--features', featureFile('reworded.mjs', IMBALANCE.replaceAll('a + b', 'b + a'))),
  ]);
  expectFailure(missing, 2, /wholeImbalance and stuck is missing.*\n.*--features/);
  expectFailure(other, 2, /definition of wholeImbalance has changed since the model/);
  expectFailure(resumed, 2, /definition of wholeImbalance has changed since the run/);
  expect(reworded.stderr).toMatch(/Warning: the code of wholeImbalance has changed/);
  expect(reworded.stdout).toMatch(
    /^time,symbol,venue,p_up_5,p_up_1ns,p_up_2s,position\n.*,0\.\d{6},0\.\d{6},-?\d\n$/s,
  );
});

test('the command that it suggests for an unfinished run asks for the features too', async () => {
  cpSync(path('run'), path('unfinished'), { recursive: true });
  rmSync(path('unfinished', 'fold-0/result.json'));
  const { stderr } = await warpline('report', path('unfinished'));
  const [, command] = /"warpline (.*)"/.exec(stderr);
  await succeed(...command.replace('FILE', path('mine.mjs')).split(' '));
});
