import { max, mean, sum } from '@warpline/cuda-core';
import { describeRuns, expectClose, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';

describeRuns('reductions', (device, run) => {
  function reduced(reduce, source, dtype = 'f64') {
    const result = device.tensor(dtype, []);
    run(() => reduce(source, result), 2);
    return result.readSync()[0];
  }

  test.each([1, 31, 257, 300_001])('of %i floats', (count) => {
    const values = seeded(count).floats(count);
    const source = device.from(values);
    const total = values.reduce((a, b) => a + b, 0);
    expectClose(
      [sum, mean, max].map((reduce) => reduced(reduce, source)),
      [total, total / count, values.reduce((a, b) => Math.max(a, b))],
      { relative: 1e-12, absolute: 1e-12 },
    );
  });

  test('the max of negative values is negative', () => {
    expect(reduced(max, device.from(new Float32Array([-3, -1, -2])))).toBe(-1);
    expect(reduced(max, device.from(new Int32Array([-3, -1, -2])))).toBe(-1);
  });

  test('a NaN makes the max NaN', () => {
    expect(reduced(max, device.from(new Float32Array([1, NaN, 2])))).toBeNaN();
  });

  test('integers add exactly', () => {
    const values = device.from(new BigUint64Array([2n ** 63n, 1n, 2n]));
    expect(reduced(sum, values, 'u64')).toBe(2n ** 63n + 3n);
    expect(reduced(sum, device.from(new Uint8Array(1000).fill(255)), 'i32')).toBe(255_000);
  });

  test('of some columns', () => {
    expect(reduced(sum, device.from(new Float32Array([1, 2, 4, 8, 16, 32]), [2, 3]).columns(1))).toBe(54);
  });

  test('a view gives the same bits as a copy of it', () => {
    const values = Float64Array.from({ length: 900 * 7 }, seeded(1).normal);
    const view = device.from(values, [900, 7]).columns(1, 4);
    const packed = device.from(view.readSync());
    for (const reduce of [sum, max]) expect(reduced(reduce, view)).toBe(reduced(reduce, packed));
  });

  test('nothing sums to 0, and has no mean', () => {
    expect(reduced(sum, device.tensor('f32', [0]))).toBe(0);
    expect(() => reduced(mean, device.tensor('f32', [0]))).toThrow('mean: source must not be empty');
  });
});
