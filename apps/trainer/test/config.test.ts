import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { flagLayer, milliseconds, setting } from '../src/cli/flags.ts';
import { differences } from '../src/config/compare.ts';
import { formatConfig, readConfigFile, resolveConfig } from '../src/config/load.ts';
import { configSchema } from '../src/config/schema.ts';
import { flatten } from '../src/config/table.ts';
import { scratch } from './support/scratch.ts';

const path = scratch();

async function load(toml, ...layers) {
  writeFileSync(path('settings.toml'), toml);
  return resolveConfig([await readConfigFile(path('settings.toml')), ...layers]);
}

test('flags override the file, which overrides the defaults', async () => {
  const toml = 'seed = 5\nfee = 0.5\n[forecaster]\nhidden = 40\nwinners = 9';
  const config = await load(
    toml,
    ...setting('forecaster.winners=7'),
    flagLayer([], { seed: 0, horizons: [9, 3, 9] }),
  );
  expect(config).toMatchObject({
    seed: 0,
    fee: 0.5,
    horizons: [3, 9],
    latency: 1,
    data: { synthetic: 'planted' },
  });
  expect(config.forecaster).toMatchObject({ hidden: 40, winners: 7, width: 32 });
});

test('a resolved config reads back as itself', async () => {
  const config = resolveConfig([
    flagLayer(['a "b".csv'], { symbol: ['X\nY'], steps: 7, from: '2024-07-03' }),
  ]);
  expect(await load(formatConfig(config))).toEqual(config);
});

test('a file saved by an editor on Windows, with a bare date and a relative path, reads', async () => {
  const { data } = await load('\uFEFF[data]\r\nfiles = ["day.csv"]\r\nfrom = 2024-07-03\r\n');
  expect(data).toMatchObject({ files: [path('day.csv')], from: '2024-07-03' });
});

test("files on the command line replace the config's market, and the reverse", async () => {
  const real = await load('data.synthetic = "random-walk"', flagLayer(['/day.csv'], {}));
  expect([real.data.files, real.data.synthetic]).toEqual([['/day.csv'], undefined]);
  const made = await load('data.files = ["day.csv"]', flagLayer([], { synthetic: 'random-walk' }));
  expect(made.data).toMatchObject({ files: [], synthetic: 'random-walk' });
});

test.each([
  ['colour = 1\nshape = 2', /settings.toml: colour, shape: no such setting\./],
  [
    '[policy]\nlearning_rate = 1',
    /policy.learning_rate: no such setting \(did you mean policy.learningRate\?\)/,
  ],
  ['symbol = "A"', /did you mean data.symbols/],
  ['[forcaster]', /forcaster: no such setting/],
  ['seed = "one"', /settings.toml: seed: .*expected number/],
  ['fee = nan', /fee/],
  ['horizons = []', /horizons/],
  ['forecaster.winners = 129', /winners must not exceed hidden/],
  ['split.test = 0.9', /leave rows to train on/],
  ['seed = 1\nfee 2', /settings.toml, line 2/],
  ['data = { files = ["a"], synthetic = "planted" }', /Choose one/],
])('%j is refused by name', async (toml, message) => {
  await expect(load(toml)).rejects.toMatchObject({
    name: 'UsageError',
    message: expect.stringMatching(message),
  });
});

test('a bad value is blamed on the flag that gave it', async () => {
  await expect(load('trials = 2', flagLayer([], { trials: 0 }))).rejects.toThrow(/^--trials: /);
});

test('a fee in basis points has one spelling, and reads back', async () => {
  const fees = ['0.50bp', '.5 BPS', '0bp'].map((fee) => resolveConfig([flagLayer([], { fee })]));
  expect(fees.map(({ fee }) => fee)).toEqual(['0.5bp', '0.5bp', 0]);
  expect((await load(formatConfig(fees[0]))).fee).toBe('0.5bp');
  await expect(load('fee = "20000bp"')).rejects.toThrow(/fee/);
});

test('latencies take units', () => {
  expect(['2', '250us', '0.5 s', '1MS', '300ns'].map(milliseconds)).toEqual([2, 0.25, 500, 1, 0.0003]);
});

test('differences name what changes results, and nothing else', async () => {
  const other = await load('device = "cpu"\ncheckpointSeconds = 1\nsteps = 9\npolicy.gamma = 0.5');
  expect(differences(resolveConfig([]), other)).toEqual([
    'policy.gamma is 0.9, not 0.5',
    'steps is unset, not 9',
  ]);
});

test('the manual names every setting, and its example loads', async () => {
  const manual = readFileSync(new URL('../../../docs/trainer-settings.md', import.meta.url), 'utf8');
  const words = [...flatten(resolveConfig([])).keys()].map((key) => key.split('.').at(-1));
  expect(words.filter((word) => !manual.includes(`\`${word}\``))).toEqual([]);
  expect(await load(/```toml\n(.*?)```/s.exec(manual)[1])).toMatchObject({ folds: 3 });
});

test('settings that are read back are stored as the same text', () => {
  const text = JSON.stringify(configSchema.parse({}));
  expect(JSON.stringify(configSchema.parse(JSON.parse(text)))).toBe(text);
});
