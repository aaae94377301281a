import { cast, copy, DTYPES, fill, maximum } from '@warpline/cuda-core';
import { describeRuns, expectSame, isEmulated, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';

// A 16-bit float's value, from its definition.
function decode(bits, fractionBits) {
  const top = 2 ** (15 - fractionBits) - 1;
  const exponent = (bits & 0x7fff) >> fractionBits;
  const fraction = (bits % 2 ** fractionBits) / 2 ** fractionBits;
  const sign = bits & 0x8000 ? -1 : 1;
  if (exponent === top) return fraction === 0 ? sign * Infinity : Number.NaN;
  return sign * (exponent === 0 ? fraction : 1 + fraction) * 2 ** (Math.max(exponent, 1) - (top - 1) / 2);
}

describeRuns('element-wise operations', (device, run) => {
  function converted(source, dtype) {
    const target = device.tensor(dtype, source.shape);
    run(() => cast(source, target));
    return target;
  }

  test.each(DTYPES)('fill and copy %s, at odd sizes and through views', async (dtype) => {
    for (const [width, from, to] of [
      [7, 1, 4],
      [64, 16, 48],
      [33, 0, 33],
    ]) {
      const source = device.tensor(dtype, [5, width]);
      const target = device.tensor(dtype, [5, width]);
      run(() => {
        fill(source, 1);
        fill(source.rows(1, 3).columns(from, to), 3);
        copy(source.columns(from, to), target.columns(0, to - from));
      });
      const expected = Array.from({ length: 5 * width }, (_, index) => {
        const row = Math.floor(index / width);
        if (index % width >= to - from) return 0;
        return row === 1 || row === 2 ? 3 : 1;
      });
      expectSame(await converted(target, 'f64').read(), expected);
    }
  });

  test.each(DTYPES)('cast and maximum reach every element of a %s view, and no other', (dtype) => {
    // Enough to give each thread of a GPU several packs.
    const large = device.kind === 'cuda' && !isEmulated ? 300_001 : 9001;
    for (const [rows, width, from, to] of [
      [1, 2051, 0, 2051],
      [1, large, 0, large],
      [3, 1104, 16, 1088],
      [Math.ceil(large / 12), 5, 1, 4],
    ]) {
      const [a, b] = [1, 2].map((seed) => Float32Array.from(seeded(seed).integers(rows * width, 100)));
      const [left, right] = [a, b].map((values) => device.from(values, [rows, width]).columns(from, to));
      const [narrow, other] = [0, 1].map(() => device.tensor(dtype, [rows, width]).columns(from, to));
      const results = device.tensor('f32', [rows, width]);
      run(() => {
        cast(left, narrow);
        cast(right, other);
        maximum(narrow, other, narrow);
        cast(narrow, results.columns(from, to));
      });
      const isInside = (index) => index % width >= from && index % width < to;
      expectSame(
        results.readSync(),
        a.map((value, index) => (isInside(index) ? Math.max(value, b[index]) : 0)),
      );
    }
  });

  test('fill keeps all 64 bits, and refuses what does not fit', async () => {
    const times = device.tensor('u64', [3]);
    run(() => fill(times, 1719980600229734044n));
    expect([...(await times.read())]).toEqual(Array(3).fill(1719980600229734044n));
    expect(() => fill(device.tensor('u8', [1]), 256)).toThrow(/fill: value holds 256/);
  });

  test('fill reads a device scalar when it runs', async () => {
    const [value, target] = [device.tensor('i32', []), device.tensor('f32', [3])];
    run(() => {
      fill(value, 7);
      fill(target, value);
    });
    expectSame(await target.read(), [7, 7, 7]);
  });

  test('bf16 rounds ties to even and keeps NaN', async () => {
    const bits = await converted(
      device.from(new Float32Array([1, 1.00390625, 1.01171875, NaN])),
      'bf16',
    ).read();
    expectSame(bits.subarray(0, 3), [0x3f80, 0x3f80, 0x3f82]);
    expect(decode(bits[3], 7)).toBeNaN();
  });

  test.each([
    ['bf16', 7, 0x7f80],
    ['f16', 10, 0x7c00],
  ])('every %s widens exactly, and every midpoint rounds right', async (dtype, fractionBits, infinity) => {
    const everyValue = Uint16Array.from({ length: 65536 }, (_, bits) => bits);
    const narrow = device.tensor(dtype, [65536]);
    narrow.write(everyValue);
    const values = Array.from(everyValue, (bits) => decode(bits, fractionBits));
    expectSame(await converted(narrow, 'f32').read(), values);

    const lower = everyValue.subarray(0, infinity);
    const midpoint = (bits) =>
      values[bits] +
      (bits + 1 < infinity ? values[bits + 1] - values[bits] : values[bits] - values[bits - 1]) / 2;
    const rounded = (scale) =>
      converted(device.from(Float64Array.from(lower, (bits) => midpoint(bits) * scale)), dtype).read();
    expectSame(
      await rounded(1),
      lower.map((bits) => bits + (bits & 1)),
    );
    expectSame(await rounded(1 - 2 ** -40), lower);
    expectSame(
      await rounded(1 + 2 ** -40),
      lower.map((bits) => bits + 1),
    );
  });

  test('a cast to integers truncates and clamps', async () => {
    const floats = device.from(new Float32Array([1.9, -1.9, NaN, 3e9, -3e9, Infinity]));
    expectSame(await converted(floats, 'i32').read(), [1, -1, 0, 2 ** 31 - 1, -(2 ** 31), 2 ** 31 - 1]);
    expectSame(await converted(floats, 'u8').read(), [1, 0, 0, 255, 0, 255]);
    const huge = device.from(new BigUint64Array([2n ** 64n - 1n, 2n ** 60n + 1n]));
    expect([...(await converted(huge, 'i64').read())]).toEqual([2n ** 63n - 1n, 2n ** 60n + 1n]);
  });

  test('maximum works in place and passes NaN on', async () => {
    const [left, right] = [seeded(1).floats(70_001), seeded(2).floats(70_001)];
    left[5] = right[9] = NaN;
    const [a, b] = [device.from(left), device.from(right)];
    run(() => maximum(a, b, a));
    expectSame(
      await a.read(),
      left.map((value, index) => Math.max(value, right[index])),
    );
  });

  test('an output may not partly overlap an input, but may be other columns', () => {
    const tensor = device.tensor('f32', [4, 6]);
    expect(() => run(() => copy(tensor.rows(0, 2), tensor.rows(1, 3)))).toThrow(/must not share memory/);
    expect(() => run(() => copy(tensor.columns(0, 3), tensor.columns(2, 5)))).toThrow(
      /must not share memory/,
    );
    expect(() => run(() => copy(tensor.columns(0, 3), tensor.columns(3, 6)))).not.toThrow();
  });
});
