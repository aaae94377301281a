import { cast, DTYPES, max, mean, min, sizeOf, sum, variance } from '@warpline/cuda-core';
import {
  describeDevices,
  describeRuns,
  expectClose,
  expectSame,
  isEmulated,
  seeded,
} from '@warpline/testing';
import { expect, test } from 'vitest';

describeRuns('reductions', (device, run) => {
  function reduced(reduce, source, dtype = 'f64') {
    const result = device.tensor(dtype, []);
    run(() => reduce(source, result), 2);
    return result.readSync()[0];
  }

  test.each([1, 31, 257, 9000, 300_001])('of %i floats', (count) => {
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

  test('signed integers add exactly, whatever their signs', () => {
    const lowest = -(2 ** 31);
    expect(reduced(sum, device.from(Int32Array.of(lowest, lowest, 5, -7)), 'i64')).toBe(-(2n ** 32n) - 2n);
    expect(reduced(sum, device.from(BigInt64Array.of(-(2n ** 63n), -9n, 10n)), 'i64')).toBe(1n - 2n ** 63n);
  });

  test('a mean is the correctly rounded quotient, even of infinity', () => {
    for (const [count, first] of [
      [49, 49],
      [3, 5],
      [187, 1e-3],
      [7, -Infinity],
    ]) {
      const values = device.from(new Float64Array(count).fill(first, 0, 1));
      expect(reduced(mean, values)).toBe(first / count);
    }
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

const total = (values) => values.reduce((a, b) => a + b, 0);
const average = (values) => total(values) / values.length;
const DEFINITIONS = [
  [sum, total],
  [mean, average],
  [min, (values) => values.reduce((a, b) => Math.min(a, b))],
  [max, (values) => values.reduce((a, b) => Math.max(a, b))],
  [
    variance,
    (values, middle = average(values)) => total(values.map((x) => (x - middle) ** 2)) / (values.length - 1),
  ],
];

describeDevices(
  'reductions along an axis',
  (device) => {
    function converted(source, dtype, margin = 0) {
      const cols = source.shape.at(-1);
      const target = device.tensor(dtype, source.shape.with(-1, cols + margin)).columns(margin);
      cast(source, target);
      return target;
    }

    function reduced(reduce, source, options = {}) {
      const { axis } = options;
      const result = device.tensor('f64', axis === undefined ? [] : source.shape.toSpliced(axis, 1));
      reduce(source, result, options);
      return result.readSync();
    }

    function expectDefinitions(dtype, shape, axis, margin) {
      const values = seeded(1)
        .floats(sizeOf(shape))
        .map((value) => 40 * value);
      const source = converted(device.from(values, shape), dtype, margin);
      const stored = converted(source, 'f64').readSync();
      const [length, inner] = [shape.at(axis), sizeOf(shape.slice(axis).slice(1))];
      const slices = Array.from({ length: stored.length / length }, (_, slice) =>
        Array.from(
          { length },
          (_, at) => stored[(Math.floor(slice / inner) * length + at) * inner + (slice % inner)],
        ),
      );
      for (const [reduce, define] of DEFINITIONS) {
        if (reduce === variance && !dtype.includes('f')) continue;
        expectClose(
          reduced(reduce, source, { axis }),
          slices.map((slice) => define(slice)),
          { relative: 1e-11, absolute: 1e-10 },
        );
      }
    }

    test.each([
      [[2100, 3], -1, 0],
      [[isEmulated ? 4101 : 140_001, 2], 1, 0],
      [[isEmulated ? 4101 : 140_001, 5], 1, 1],
      [[isEmulated ? 300 : 8000, 35], 1, 0],
      [[2, isEmulated ? 20_001 : 140_001], 1, 2],
      [[37, 128], 1, 0],
      [[2101, 12], 1, 0],
      [[2, 40_000], 1, 4],
      [[5, 1001], 1, 1],
      [[20_001, 3], 0, 0],
      [[70, 300], 0, 2],
      [[3, 50, 2, 5], 1, 1],
      [[3, 50, 1], 1, 2],
      [[9000, 1], 0, 1],
    ])('of %j along axis %i, with a margin of %i', (...form) => expectDefinitions('f32', ...form));

    test.each(DTYPES)('of %s', (dtype) => {
      expectDefinitions(dtype, [3, 48], 1, 0);
      expectDefinitions(dtype, [5, 15], 1, 0);
      expectDefinitions(dtype, [15, 37], 0, 0);
      if (['u8', 'f16', 'i64'].includes(dtype)) expectDefinitions(dtype, [isEmulated ? 67 : 2101, 131], 1, 0);
      expectDefinitions(dtype, [19, 5], 0, 1);
    });

    test.each(['f32', 'f64', 'bf16', 'f16'])(
      'min and max of %s order zeros and infinities, and keep NaN',
      (dtype) => {
        const rows = [0, -0, -Infinity, Infinity, NaN, -Infinity, Infinity, NaN];
        const source = converted(device.from(Float64Array.from(rows), [4, 2]), dtype);
        expect([...reduced(min, source, { axis: 1 })]).toEqual([-0, -Infinity, NaN, NaN]);
        expect([...reduced(max, source, { axis: 1 })]).toEqual([0, Infinity, NaN, NaN]);
        const negativeNaN = device.from(new Uint8Array(16).fill(255, 8)).reinterpret(dtype);
        expect([...reduced(min, negativeNaN), ...reduced(max, negativeNaN)]).toEqual([NaN, NaN]);
      },
    );

    test('a variance stays precise beside a huge mean, which it also gives', () => {
      const source = device.from(
        Float64Array.of(1, 2, 3, 6, 0, 0, 0, 0).map((value) => 1e14 + value),
        [2, 4],
      );
      const both = device.tensor('f64', [2, 2]);
      variance(source, both.columns(0, 1), { axis: 1, correction: 0, mean: both.columns(1) });
      expectSame(both.readSync(), [3.5, 1e14 + 3, 0, 1e14]);
    });

    test('empty axes, and arguments that do not fit', () => {
      const [empty, source, three] = [[0, 3], [1, 3], [3]].map((shape) => device.tensor('f32', shape));
      expectSame(reduced(sum, empty, { axis: 0 }), [0, 0, 0]);
      expectSame(reduced(max, empty, { axis: 1 }), []);
      expect(() => min(empty, three, { axis: 0 })).toThrow('min: source must not be empty');
      expect(() => variance(source, three, { axis: 0 })).toThrow('pass correction: 0');
      expect(() => mean(source, three, { axis: 1 })).toThrow('mean: result must be of shape [1]');
      expect(() => mean(source, three, { axis: 2 })).toThrow('at least -2 and at most 1, but is 2');
    });
  },
  { portable: true },
);
