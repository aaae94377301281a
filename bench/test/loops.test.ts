import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';

test('a loop is timed for each seed, and fails if it has not learned', () => {
  const json = join(temporaryFolder(), 'loops.json');
  const flags = [
    '--device=cpu',
    '--only=dqn',
    '--steps=4000',
    '--seeds=2',
    '--python=false',
    `--json=${json}`,
  ];
  const { status, stdout, stderr } = spawnSync(
    process.execPath,
    ['--import=tsx', 'bench/loops/main.ts', ...flags],
    {
      encoding: 'utf8',
    },
  );
  expect(stdout).toContain('has no JAX');
  expect(stdout).toMatch(/\| DQN.* \| 4,000 \| [\d.]+ \| +\| +\| [\d.]+ \| +\| [\d.]+ \|/);
  expect({ status, stderr }).toEqual({ status: 1, stderr: expect.stringContaining('did not learn') });
  const [{ warpline }] = JSON.parse(readFileSync(json, 'utf8')).results;
  expect(warpline.seconds).toHaveLength(2);
  expect(new Set(warpline.returns).size).toBe(2);
});
