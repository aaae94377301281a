import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openDevice } from '@warpline/cuda-core';
import { temporaryFolder } from '@warpline/testing';
import { measure } from '@warpline/testing/bench';
import { expect, test } from 'vitest';
import { formatResults } from '../results.ts';

test('without PyTorch it says so, and gives a table and JSON', () => {
  const json = join(temporaryFolder(), 'bench.json');
  const flags = ['--only', 'floor/node|javascript/replay', '--python', 'false', '--json', json];
  const output = execFileSync(process.execPath, ['--import=tsx', 'bench/main.ts', ...flags], {
    encoding: 'utf8',
    stdio: 'pipe',
  });
  expect(output).toContain('has no PyTorch');
  expect(output).toMatch(/\| floor: .* \| [\d.]+ \|/);
  const { results } = JSON.parse(readFileSync(json, 'utf8'));
  expect(results.map(({ id }) => id)).toEqual(['floor/node', 'javascript/replay-loop']);
});

test('a wrong result is never timed', async () => {
  using device = openDevice('cpu');
  const prepare = () => ({
    run: () => expect.unreachable(),
    check: () => Promise.reject(new Error('wrong')),
  });
  await expect(measure(device, { id: 'a', title: 'a', prepare })).rejects.toThrow('wrong');
});

test("the table takes the peer's best variant, and compares a hard case with its base case", () => {
  const usual = { id: 'a', title: 'usual', microseconds: 10, deviceBytes: 1 };
  const report = formatResults([
    { ...usual, pytorch: { variants: { eager: 90, compiled: 40 } } },
    { id: 'b', title: 'hard', microseconds: 31, deviceBytes: 1, hardCaseOf: 'a' },
  ]);
  expect(report).toContain('| usual | 10 | 40 | 4.0× |');
  expect(report).toContain('| hard | 31 | 3.10× |');
});

test('a comparison fails on a workload that is slower or missing', () => {
  const folder = temporaryFolder();
  function compare(...runs: Record<string, number>[]) {
    const paths = runs.map((times, index) => {
      const results = Object.entries(times).map(([id, microseconds]) => ({ id, microseconds }));
      const path = join(folder, `${index}.json`);
      writeFileSync(path, JSON.stringify({ device: 'a GPU', results }));
      return path;
    });
    return spawnSync(process.execPath, ['--import=tsx', 'bench/compare.ts', ...paths], { encoding: 'utf8' });
  }
  expect(compare({ a: 10 }, { a: 10.5 })).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('| 1.05× |'),
  });
  expect(compare({ a: 10 }, { a: 12 })).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('**1.20×**'),
  });
  expect(compare({ a: 10 }, {})).toMatchObject({ status: 1, stdout: expect.stringContaining('missing') });
});
