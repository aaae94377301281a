import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';

const folder = mkdtempSync(join(tmpdir(), 'warpline-emulator-'));

beforeAll(() => {
  execFileSync('cmake', ['-S', import.meta.dirname, '-B', folder]);
  execFileSync('cmake', ['--build', folder]);
}, 180_000);

afterAll(() => rmSync(folder, { recursive: true }));

function run(name: string, order = 'forward') {
  const env = { ...process.env, WARPLINE_EMULATOR_ORDER: order };
  return spawnSync(join(folder, 'cases'), [name], { env, cwd: folder, encoding: 'utf8' });
}

describe.each(['forward', 'reverse', 'shuffle'])('in %s order', (order) => {
  test.each([
    ['warp', '15 240 22 5 21 5 7 3 '],
    ['block', `${6 * 32_640 + 15 * 256} 128 `],
    ['cluster', '11 22 33 0 55 66 77 44 '],
    ['unjoined', 'cudaErrorStreamCaptureUnjoined 0 '],
    ['too_many_threads', 'cudaErrorInvalidConfiguration 0 '],
    ['too_much_shared', 'cudaErrorInvalidValue 0 '],
  ])('%s', (name, expected) => {
    const { stdout, stderr } = run(name, order);
    expect(stderr).toBe('');
    expect(stdout.slice(0, expected.length)).toBe(expected);
  });
});

test('the order decides a race between threads', () => {
  expect(run('race').stdout).toMatch(/^263 /);
  expect(run('race', 'reverse').stdout).toMatch(/^0 /);
});

test('the order decides a race between the branches of a graph', () => {
  expect(run('graph').stdout).toMatch(/^12341234 /);
  expect(run('graph', 'reverse').stdout).toMatch(/^13241324 /);
});

test.each([
  ['divergent', /divergent barrier: this thread is at .*cases.cu:\d+/],
  ['deadlocked', /deadlock\n {2}threads from 0 wait at .*cases.cu:\d+ for lanes ffffffff/],
  ['misaligned', /misaligned address .*int4.* needs 16 bytes/],
  ['past_shared', /index 32 is outside 'int \[32\]'/],
  ['long_shift', /shift of 'unsigned int' by 32/],
  ['out_of_bounds', /illegal address/],
])('the %s kernel is stopped and named', (name, message) => {
  const { signal, stderr } = run(name);
  expect(signal).toBe('SIGABRT');
  expect(stderr).toMatch(message);
  expect(stderr).toMatch(new RegExp(`kernel .*${name}`));
});
