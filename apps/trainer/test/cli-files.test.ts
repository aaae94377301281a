import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { CLI, expectFailure, smallConfig, start, succeed, warpline } from './support/cli.ts';
import { scratch } from './support/scratch.ts';
import { tardisFile } from './support/tardis.ts';

const path = scratch();
const small = ['--config', smallConfig(path('small.toml'))];
const predict = ['predict', '.', '--model', 'first/fold-0/seed-1/model.safetensors'];
const SYMBOL = 'A\x1b]0;title\x07\x9b2J\u202eB';

/** Runs the command through a shell, in whose script `$@` stands for it. */
const shell = (script, ...args) => start('bash', ['-c', script, 'bash', process.execPath, CLI, ...args]).done;

const home = process.cwd();
afterAll(() => process.chdir(home));

let first: Awaited<ReturnType<typeof succeed>>;
beforeAll(async () => {
  mkdirSync(path('data'));
  process.chdir(path('data'));
  tardisFile(path('data/day.csv'), [SYMBOL, 'OTHER'], { rows: 1500 });
  first = await succeed('train', '.', ...small, '--out', 'first');
});

test('runs and outputs in the folder of data are never read as data', async () => {
  const { stdout } = await succeed(...predict);
  await succeed(...predict, '--output', 'forecasts.csv');
  await succeed(...predict, '--output', 'forecasts.csv.gz');
  expect(await shell('"$@" > redirected.csv', ...predict)).toMatchObject({ code: 0 });
  const read = (name) => readFileSync(path('data', name));
  expect(
    [read('forecasts.csv'), gunzipSync(read('forecasts.csv.gz')), read('redirected.csv')].map(String),
  ).toEqual([stdout, stdout, stdout]);

  for (const name of ['scores.json', 'scores.csv.gz', 'scores.csv.gz'])
    await succeed('evaluate', '--models-dir', 'first', '--output', name);
  expect(String(gunzipSync(read('scores.csv.gz')))).toMatch(/^model,fold,seed,/);
  expect((await succeed('train', '.', ...small)).stderr).toContain(
    'Found 3,000 snapshots of 2 books in 1 file',
  );
  expect((await succeed('train', '--out', 'first', '--resume')).stderr).toContain('already finished');
  expect((await shell('"$@" *', ...predict.toSpliced(1, 1))).stdout).toBe(stdout);
  expect((await succeed('inspect', '.')).stdout).toMatch(/Skipped .*first: a Warpline run/);
});

test.each([
  ['notes.csv', 'time,symbol,note\n'],
  ['notes.json', '{\n  "device": "mine"\n}\n'],
  ['notes.csv.gz', gzipSync('mine\n')],
])("--output does not replace the user's %s", async (name, contents) => {
  writeFileSync(path(name), contents);
  for (const command of [predict, ['evaluate', '--models-dir', 'first']]) {
    expectFailure(await warpline(...command, '--output', path(name)), 2, /not written by Warpline/);
  }
  expect(readFileSync(path(name))).toEqual(Buffer.from(contents));
});

test('no command passes control characters in a symbol on to the terminal', async () => {
  const commands = [
    predict,
    ['inspect', '.'],
    ['inspect', '.', '--json'],
    ['evaluate', '--models-dir', 'first'],
    ['report', 'first'],
  ];
  const results = [first, await warpline('inspect', '.', '--symbol', 'NONE')];
  for (const command of commands) results.push(await succeed(...command));
  for (const { stdout, stderr } of results) {
    expect(stdout + stderr).toMatch(/title/i);
    expect(stdout + stderr).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
  }
});

test('a finished trial leaves no checkpoint', () => {
  expect(readdirSync(path('data/first/fold-0/seed-1')).sort()).toEqual([
    'metrics.jsonl',
    'model.safetensors',
    'outcome.json',
  ]);
});

// The sanitizer reserves more address space than any such limit allows.
test.skipIf(process.env.WARPLINE_VARIANT === 'sanitized')(
  'settings that cannot fit in memory are refused by name, before any file is read',
  async () => {
    const args = [
      'train',
      'missing.csv',
      '--device',
      'cpu',
      '--set',
      'forecaster={ window = 2000, batch = 256 }',
      '--out',
      path('large'),
    ];
    expectFailure(
      await shell('ulimit -d 3000000 && exec "$@"', ...args),
      2,
      /Too large for cpu.*\nLower one of forecaster.window \(2,000\)/,
    );
    expect(existsSync(path('large'))).toBe(false);
  },
);
