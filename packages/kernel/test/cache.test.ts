import { readdirSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rowwise } from '@warpline/kernel';
import { describeDevices, temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';

describeDevices('the cache', (device) => {
  function times(factor, cache, dtype = 'f32') {
    const x = device.tensor(dtype, [1]);
    x.write([1]);
    rowwise(({ x }) => ({ x: factor * x }), { cache })({ x }, { x });
    return x.readSync()[0];
  }

  test('gives the program that was compiled under the same key and for the same tensors', () => {
    const folder = temporaryFolder();
    expect(times(2, { folder, key: 'a' })).toBe(2);
    expect(times(3, { folder, key: 'a' })).toBe(2);
    expect(times(4, { folder, key: 'b' })).toBe(4);
    expect(times(5, { folder, key: 'a' }, 'f64')).toBe(5);
  });

  test('is passed over if it is damaged or cannot be written', () => {
    const folder = temporaryFolder();
    times(2, { folder, key: 'a' });
    truncateSync(join(folder, readdirSync(folder)[0]), 100);
    expect(times(3, { folder, key: 'a' })).toBe(3);
    writeFileSync(join(folder, 'file'), '');
    expect(times(4, { folder: join(folder, 'file', 'below'), key: 'a' })).toBe(4);
  });
});
