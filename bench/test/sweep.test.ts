import { openDevice } from '@warpline/cuda-core';
import { expect, test } from 'vitest';
import { formatSweep } from '../sweep/report.ts';
import { drawCases, OPERATIONS } from '../sweep/workloads.ts';

const count = Object.keys(OPERATIONS).length;

test('a seed always draws the same cases, and another seed draws others', () => {
  expect(drawCases(1, 2 * count, 2 ** 20).slice(0, count)).toEqual(drawCases(1, count, 2 ** 20));
  expect(drawCases(2, count, 2 ** 20)).not.toEqual(drawCases(1, count, 2 ** 20));
});

test.each(drawCases(1, count, 4096))('$operation passes its check', ({ operation, parameters }) => {
  using device = openDevice('cpu', { threads: 1 });
  const prepared = OPERATIONS[operation].prepare(device, parameters);
  expect(() => prepared.check()).not.toThrow();
});

test("the worst speed-up comes first, against the peer's best variant", () => {
  const result = (operation, variants) => ({
    operation,
    parameters: { size: 3 },
    microseconds: 10,
    pytorch: { variants },
  });
  const lines = formatSweep([
    result('quick', { eager: 80 }),
    result('slow', { eager: 9, compiled: 5 }),
  ]).split('\n');
  expect(lines.slice(4, 6)).toEqual([
    '| slow: size 3 | 10 | 5 | 0.50× |',
    '| quick: size 3 | 10 | 80 | 8.00× |',
  ]);
  expect(lines.at(-1)).toBe('Over 2 workloads, the geometric mean is 2.00× PyTorch, and 1 are below 0.95×.');
});
