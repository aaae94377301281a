import { spawn } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { syntheticMarket, writeDbn } from '@warpline/order-book';
import { expect, vi } from 'vitest';

export const CLI = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));

/** Every part of a real run, at a size that takes about a second. */
const SMALL = `
horizons = [5, 20]
steps = 60
checkpointSeconds = 0
data = { syntheticRows = 12000, warmup = 50 }
forecaster = { batch = 32, window = 8, width = 16, hidden = 16, winners = 8, learningRate = 0.01 }
policy = { hidden = 16, interval = 5, validateEvery = 20, learningRate = 0.01 }
replay = { capacity = 1024, batch = 32 }
validation = { every = 20 }
baseline = { batch = 256, steps = 100 }
evidence = { blockRows = 100, blockHorizons = 5, blockDecisions = 5, resamples = 200 }
`;

/** Flags for a policy that stays as random as it starts, and so trades often whatever that costs. */
export const RESTLESS_POLICY = ['--set', 'policy.learningRate=1e-9'];

/** Writes the small settings to a file, and gives its path. */
export function smallConfig(path) {
  writeFileSync(path, SMALL);
  return path;
}

/** Writes a planted market as DBN, and gives its path. */
export async function marketFile(path, options = {}) {
  await writeDbn(path, syntheticMarket({ kind: 'planted', rows: 12_000, ...options }));
  return path;
}

/** Starts a program. `done` gives its exit and its output. */
export function start(program, args, options = {}) {
  const child = spawn(program, args.map(String), { stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  const done = new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => resolve({ code, signal, ...output }));
  });
  return { child, done };
}

/** Runs the built command in a process of its own. */
export function warplineProcess(...args) {
  return start(process.execPath, [CLI, ...args]).done;
}

let previous = Promise.resolve();

/** Runs the built command in this process, which saves starting Node. Commands wait for each other. */
export function warpline(...args) {
  previous = previous.then(() => runHere(args));
  return previous;
}

async function runHere(args) {
  const output = { stdout: '', stderr: '' };
  const spies = Object.keys(output).map((name) =>
    vi.spyOn(process[name], 'write').mockImplementation((text) => {
      output[name] += text;
      return true;
    }),
  );
  try {
    const { run } = await import(new URL('../../dist/run.js', import.meta.url).href);
    return { code: await run(args.map(String), new AbortController().signal), ...output };
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
}

/** Runs the built command, which must succeed. */
export async function succeed(...args) {
  const result = await warpline(...args);
  expect(result.code, result.stderr).toBe(0);
  return result;
}

/** Checks that a command failed with an exit code, and with a short message that matches. */
export function expectFailure({ code, stdout, stderr }, exitCode, pattern) {
  const message = stderr.slice(stderr.indexOf('warpline: ')).trimEnd();
  expect(message, stderr).toMatch(pattern);
  expect(message.split('\n').length, message).toBeLessThanOrEqual(2);
  expect({ code, stdout }).toEqual({ code: exitCode, stdout: '' });
}

export const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));

/** All of a run's results that do not depend on the clock or on where the data lies. */
export function resultsOf(folder) {
  const { data, runs, ...summary } = readJson(folder, 'summary.json');
  return {
    ...summary,
    runs: runs.map(({ stepMicroseconds, ...run }) => run),
    metrics: readFileSync(join(folder, 'metrics.jsonl'), 'utf8'),
  };
}
