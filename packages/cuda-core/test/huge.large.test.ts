import { copy, fill, sum } from '@warpline/cuda-core';
import { describeDevices, hasRoom } from '@warpline/testing';
import { expect, test } from 'vitest';

describeDevices('huge tensors', (device) => {
  test.runIf(device.kind === 'cuda' && hasRoom(device, 2)).each([
    [2, 2 ** 28 + 35],
    [2 ** 20 + 1, 301],
  ])('element-wise operations reach all of %i rows of %i', (rows, cols) => {
    using whole = device.tensor('u8', [rows, cols]);
    using packed = device.tensor('u8', [rows, cols - 2]);
    fill(whole, 1);
    fill(packed, 3);
    copy(packed, whole.columns(1, cols - 1));
    const total = device.tensor('f64', []);
    sum(whole, total);
    expect(total.readSync()[0]).toBe(rows * (3 * cols - 4));
  });

  test.runIf(device.kind === 'cuda' && hasRoom(device, 9))('more than 2^31 integers add exactly', () => {
    using values = device.tensor('u32', [2 ** 31 + 5]);
    const total = device.tensor('u64', []);
    fill(values, 2 ** 32 - 1);
    sum(values, total);
    expect(total.readSync()[0]).toBe((2n ** 31n + 5n) * (2n ** 32n - 1n));
  });
});
