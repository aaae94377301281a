import { createHash } from 'node:crypto';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { InvalidArgumentError } from 'commander';
import { beforeAll, describe, expect, test } from 'vitest';
import { setting } from '../src/cli/flags.ts';
import { resolveConfig } from '../src/config/load.ts';
import { UsageError } from '../src/errors.ts';
import { CLI, marketFile, smallConfig, start } from './support/cli.ts';
import { fileMistakes, flagMistakes, type Mistake, oddSettings, settingMistake } from './support/mistakes.ts';
import { scratch } from './support/scratch.ts';

// Each trial is a process, so only a seeded sample of each kind runs.
const { WARPLINE_MISUSE_TRIALS = '12', WARPLINE_MISUSE_SEED = '1' } = process.env;
const path = scratch();

const runIn = (cwd, args) =>
  start(process.execPath, [CLI, ...args], {
    cwd,
    env: { ...process.env, WARPLINE_DEBUG: '1' },
    timeout: 120_000,
    killSignal: 'SIGKILL',
  }).done;

function sample(mistakes: Mistake[]) {
  const rank = ({ name }) => createHash('sha1').update(`${WARPLINE_MISUSE_SEED} ${name}`).digest('hex');
  return mistakes.toSorted((a, b) => rank(a).localeCompare(rank(b))).slice(0, Number(WARPLINE_MISUSE_TRIALS));
}

function isAllowed(text) {
  try {
    return Boolean(resolveConfig(setting(text)));
  } catch (error) {
    if (error instanceof UsageError || error instanceof InvalidArgumentError) return false;
    throw error;
  }
}

beforeAll(async () => {
  mkdirSync(path('start'));
  smallConfig(path('start/small.toml'));
  await marketFile(path('start/day.dbn'));
  const args = ['train', 'day.dbn', '--config', 'small.toml', '--out', 'run'];
  expect(await runIn(path('start'), args)).toMatchObject({ code: 0 });
});

describe.each([
  ['a setting at an extreme', oddSettings().filter(isAllowed).map(settingMistake)],
  ['an odd flag', flagMistakes()],
  ['a damaged run', fileMistakes()],
])('%s works, or gets a message of its own', (_, mistakes) => {
  test.concurrent.each(sample(mistakes).map((each) => [each.name, each]))('%s', async (_, mistake) => {
    const folder = mkdtempSync(path('trial-'));
    cpSync(path('start'), folder, { recursive: true });
    mistake.prepare?.(folder);
    const { code, signal, stdout, stderr } = await runIn(folder, mistake.args);

    expect(signal, stderr).toBeNull();
    if (code === 0) expect(stdout).not.toMatch(/\b(NaN|undefined|Infinity)\b/);
    else if (code === 1) expect(stderr).toMatch(/^warpline: RunError: /m);
    else expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(/^warpline: /m) });
    expect(readFileSync(join(folder, 'day.dbn')).equals(readFileSync(path('start/day.dbn')))).toBe(true);
    rmSync(folder, { recursive: true });
  });
});
