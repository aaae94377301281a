import { readdirSync } from 'node:fs';
import { DeviceFault } from '@warpline/cuda-core';
import { rowwise, whole } from '@warpline/kernel';
import { describeDevices, temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';
import { assembleEveryProgram } from './support/assembler.ts';

assembleEveryProgram();

describeDevices('anyLength', (device) => {
  test('one program reads whole tensors of every length, and faults past their ends', async () => {
    const folder = temporaryFolder();
    const lookUp = rowwise(({ table, at }) => ({ found: table[at][1] + 1000 * table.length }), {
      anyLength: true,
      cache: { folder, key: '' },
    });
    const found = device.tensor('i32', [2]);
    const run = (length, last) => {
      const all = Int32Array.from({ length: 3 * length }, (_, at) => at);
      const table = whole(device.from(all, [length, 3]).columns(0, 2));
      lookUp({ table, at: device.from(Int32Array.of(0, last)) }, { found });
      return found.read();
    };
    for (const length of [2, 5, 100])
      expect([...(await run(length, length - 1))]).toEqual([1000 * length + 1, 1003 * length - 2]);
    await expect(run(5, 5)).rejects.toThrow(DeviceFault);
    expect(readdirSync(folder)).toHaveLength(1);
  });
});
