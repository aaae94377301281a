import { describeDevices, isEmulated, seeded } from '@warpline/testing';
import { test } from 'vitest';
import { expectTopK, inputs } from './reference.ts';

describeDevices('topk on large inputs', (device) => {
  test.skipIf(isEmulated).each([
    ['normal', 9000, 128, 32],
    ['half zeros', 600, 2048, 41],
    ['five values', 100, 16_400, 9000],
    ['neighbours', 330, 16_400, 128],
    ['normal', 1, 2 ** 21 + 3, 1024],
    ['ascending', 1, 2 ** 21, 1024],
    ['any bits', 1, 2 ** 21, 1],
    ['neighbours', 2, 500_000, 300_000],
  ])('%s: %i rows of %i, k = %i', (name, rows, cols, k) => {
    const data = inputs[name](seeded(k), rows * cols);
    expectTopK(device, (work) => work(), { data, rows, k, sorted: rows < 100 });
  });
});
