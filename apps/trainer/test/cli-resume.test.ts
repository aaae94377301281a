import { copyFileSync, cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import {
  CLI,
  expectFailure,
  marketFile,
  resultsOf,
  smallConfig,
  start,
  succeed,
  warpline,
} from './support/cli.ts';
import { scratch } from './support/scratch.ts';

const path = scratch();
const settings = ['--config', smallConfig(path('small.toml')), '--folds', 2, '--trials', 2];
const train = (folder) => ['train', path('day.dbn'), ...settings, '--out', path(folder), '--resume'];
const filesOf = (folder) => readdirSync(path(folder), { recursive: true }).sort();

beforeAll(async () => {
  await marketFile(path('day.dbn'));
  await succeed(...train('unbroken'));
});

/** Trains until a file of the run holds some text, and then sends a signal. */
async function stopAt(folder, file, text, signal) {
  const { child, done } = start(process.execPath, [CLI, ...train(folder)]);
  const reached = () =>
    existsSync(path(folder, file)) && readFileSync(path(folder, file), 'latin1').includes(text);
  while (child.exitCode === null && child.signalCode === null && !reached()) await sleep(1);
  child.kill(signal);
  return done;
}

async function expectResumesAsUnbroken(folder) {
  await succeed('train', '--out', path(folder), '--resume');
  expect(resultsOf(path(folder))).toEqual(resultsOf(path('unbroken')));
  expect(filesOf(folder)).toEqual(filesOf('unbroken'));
  const [resumed, unbroken] = [folder, 'unbroken'].map((run) =>
    readFileSync(path(run, 'fold-1/seed-2/model.safetensors')),
  );
  expect(resumed.equals(unbroken)).toBe(true);
}

test('killed at six points and resumed each time, a run ends as an unbroken one', async () => {
  const points = [
    ['run.json', ''],
    ['fold-0/seed-1/checkpoint.safetensors', ''],
    ['fold-0/seed-1/metrics.jsonl', '"policy"'],
    ['fold-0/seed-2/metrics.jsonl', ''],
    ['fold-0/seed-2/model.safetensors', ''],
    ['fold-1/seed-1/metrics.jsonl', 'validationNet'],
  ];
  let progress = '';
  for (const [file, text] of points) {
    const { signal, stderr } = await stopAt('killed', file, text, 'SIGKILL');
    expect(signal, stderr).toBe('SIGKILL');
    progress += stderr;
  }
  expect(progress).toContain('resuming from its checkpoint');
  await expectResumesAsUnbroken('killed');
});

test('Ctrl-C checkpoints and exits', async () => {
  const { code, stderr } = await stopAt('stopped', 'fold-0/seed-1/metrics.jsonl', '', 'SIGINT');
  expect({ code, stderr }).toEqual({ code: 130, stderr: expect.stringContaining('--resume') });
  expect(filesOf('stopped')).toContain('fold-0/seed-1/checkpoint.safetensors');
  await expectResumesAsUnbroken('stopped');
});

test('writes that fail for want of room stop the run, and lose nothing', async () => {
  // A limit on file size stands in for a full disk: it cuts first run.json short, and then a checkpoint.
  for (const kibibytes of [1, 16]) {
    const limited = [
      '-c',
      `ulimit -f ${kibibytes} && exec "$@"`,
      'bash',
      process.execPath,
      CLI,
      ...train('full'),
    ];
    expectFailure(await start('bash', limited).done, 1, /Make room.*--resume/);
  }
  await expectResumesAsUnbroken('full');
});

test('other settings and other data are refused by name, but moved data is not', async () => {
  const resume = (...args) => warpline('train', ...args, '--out', path('unbroken'), '--resume');
  expectFailure(await resume('--fee', 0.5, '--seed', 4), 2, /seed is 1, not 4; fee is 0, not 0.5/);
  expectFailure(await resume(await marketFile(path('other.dbn'), { seed: 2 })), 2, /other data.*other.dbn/);
  copyFileSync(path('day.dbn'), path('moved.dbn'));
  expect(await resume(path('moved.dbn'))).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('already finished'),
  });
});

test.each([
  ['run.json', '"fee": 0', '"fee": 1'],
  ['fold-0/result.json', '"signal":false', '"signal":true'],
  ['fold-1/seed-2/metrics.jsonl', /[^\n]*\n$/, ''],
])('an edit to %s is refused by name, and the report stays as it was', async (file, before, after) => {
  const folder = path(`edited-${basename(file)}`);
  cpSync(path('unbroken'), folder, { recursive: true });
  writeFileSync(join(folder, file), readFileSync(join(folder, file), 'utf8').replace(before, after));
  expectFailure(await warpline('report', folder), 2, new RegExp(`${file} is damaged`));
  expect(resultsOf(folder)).toEqual(resultsOf(path('unbroken')));
});

test('a fold that is being trained is refused to a second process', async () => {
  const args = [...train('busy'), '--steps', 1_000_000, '--set', 'validation.patience=1000000'];
  const { child, done } = start(process.execPath, [CLI, ...args]);
  try {
    while (child.exitCode === null && !existsSync(path('busy/fold-0/seed-1'))) await sleep(5);
    child.kill('SIGSTOP');
    expectFailure(await warpline(...args), 2, new RegExp(`Fold 0 is being trained by process ${child.pid}`));
  } finally {
    child.kill('SIGKILL');
    await done;
  }
});
