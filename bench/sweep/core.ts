import {
  cast,
  copy,
  fill,
  max,
  maximum,
  mean,
  min,
  Random,
  sum,
  type Tensor,
  variance,
} from '@warpline/cuda-core';
import { expectClose, expectSame } from '@warpline/testing/bench';
import { type Case, type Draws, type Layout, matrixCase, type Operation, operation } from './operation.ts';
import { checked, expectRows, matrix, rowOf, total, uniform, valuesOf } from './tensors.ts';

const DTYPES = ['f32', 'f32', 'f32', 'bf16', 'f16', 'f64', 'i32', 'u8'] as const;
const ROUNDING = { bf16: { relative: 2 ** -8 }, f16: { relative: 2 ** -11 } };

const anyLayout = (draws: Draws): Layout => draws.layout(1, 8192);
const anyTensor = (draws: Draws) => ({ ...anyLayout(draws), dtype: draws.choice(DTYPES) });

function reduction(reduce: typeof sum, reference: (values: Float64Array) => number): Operation {
  return operation(anyTensor, (device, { dtype, ...layout }) => {
    const [source, result] = [uniform(matrix(device, dtype, layout), 0, 100), device.tensor('f64', [1])];
    return checked(
      () => reduce(source, result),
      () => expectClose(result.readSync(), [reference(valuesOf(source))], { relative: 1e-9 }),
    );
  });
}

const sumOf = (values: Float64Array): number => total(values.length, (index) => values[index]);

const meanOf = (values: Float64Array): number => sumOf(values) / values.length;

function varianceOf(values: Float64Array): number {
  const middle = meanOf(values);
  return total(values.length, (index) => (values[index] - middle) ** 2) / (values.length - 1);
}

function alongAxis(
  reduce: (source: Tensor<'f32' | 'bf16' | 'f64'>, result: Tensor, options: { axis: number }) => void,
  reference: (values: Float64Array) => number,
): Operation {
  return operation(
    (draws) => ({
      ...draws.layout(2, 8192),
      dtype: draws.choice(['f32', 'f32', 'f32', 'bf16', 'f64']),
      axis: draws.choice([0, 1]),
    }),
    (device, { dtype, axis, ...layout }) => {
      const source = uniform(matrix(device, dtype, layout), 0, 100);
      const result = device.tensor('f32', [source.shape[1 - axis]]);
      return checked(
        () => reduce(source, result, { axis }),
        () => expectRows(result, (index) => [reference(valuesOf(source.select(1 - axis, index)))]),
      );
    },
  );
}

const countTo = (length: number): Float64Array => new Float64Array(length).map((_, index) => index);

// The mean and the variance must be within six standard errors.
function expectMoments(target: Tensor, mean: number, variance: number): void {
  const values = valuesOf(target);
  const scaled = (index: number): number => (values[index] - mean) / Math.sqrt(variance);
  const moments = [1, 2].map(
    (power) =>
      total(values.length, (index) => (power === 1 ? scaled(index) : scaled(index) ** 2)) / values.length,
  );
  expectClose(moments, [0, 1], { absolute: 6 * Math.sqrt(2 / values.length) });
}

function randomFill<D extends 'f32' | 'i32'>(
  dtype: D,
  draw: (random: Random, target: Tensor<D>) => void,
  mean: number,
  variance: number,
): Operation {
  return operation(anyLayout, (device, layout) => {
    const [random, target] = [new Random(device, 1), matrix(device, dtype, layout)];
    return checked(
      () => draw(random, target),
      () => expectMoments(target, mean, variance),
    );
  });
}

/** The operations of @warpline/cuda-core. */
export const operations: Record<string, Operation> = {
  fill: operation(anyTensor, (device, { dtype, ...layout }) => {
    const target = matrix(device, dtype, layout);
    return checked(
      () => fill(target, 3),
      () => expectRows(target, () => Array(layout.cols).fill(3)),
    );
  }),
  copy: operation(anyTensor, (device, { dtype, ...layout }) => {
    const [source, target] = [uniform(matrix(device, dtype, layout), 0, 100), matrix(device, dtype, layout)];
    return checked(
      () => copy(source, target),
      () => expectRows(target, (row) => rowOf(source, row)),
    );
  }),
  cast: operation(
    (draws) => {
      const other = draws.choice(['bf16', 'f16', 'f64', 'i32', 'u8']);
      const [from, to] = draws.choice([
        ['f32', other],
        [other, 'f32'],
      ]);
      return { ...anyLayout(draws), from, to };
    },
    (device, { from, to, ...layout }) => {
      const [source, target] = [uniform(matrix(device, from, layout), 0, 100), matrix(device, to, layout)];
      const converted = (value: number): number => (to === 'i32' || to === 'u8' ? Math.trunc(value) : value);
      const tolerance = to === 'bf16' || to === 'f16' ? ROUNDING[to] : undefined;
      return checked(
        () => cast(source, target),
        () => expectRows(target, (row) => rowOf(source, row).map(converted), tolerance),
      );
    },
  ),
  maximum: operation(anyTensor, (device, { dtype, ...layout }) => {
    const [a, b, target] = [0, 1, 2].map(() => uniform(matrix(device, dtype, layout), 0, 100));
    const greater = (row: number): Float64Array => {
      const others = rowOf(b, row);
      return rowOf(a, row).map((value, col) => Math.max(value, others[col]));
    };
    return checked(
      () => maximum(a, b, target),
      () => expectRows(target, greater),
    );
  }),
  sum: reduction(sum, sumOf),
  mean: reduction(mean, meanOf),
  max: reduction(max, (values) => values.reduce((a, b) => Math.max(a, b))),
  uniform: randomFill('f32', (random, target) => random.uniform(target), 1 / 2, 1 / 12),
  normal: randomFill('f32', (random, target) => random.normal(target), 0, 1),
  integers: randomFill('i32', (random, target) => random.integers(target, { high: 100 }), 49.5, 9999 / 12),
  meanAlongAxis: alongAxis(mean, meanOf),
  minAlongAxis: alongAxis(min, (values) => values.reduce((a, b) => Math.min(a, b))),
  varianceAlongAxis: alongAxis(variance, varianceOf),
  permutation: operation(
    (draws) => draws.layout(32, 2 ** 20, 1, 1024),
    (device, layout) => {
      const [random, target] = [new Random(device, 1), matrix(device, 'i32', layout)];
      return checked(
        () => random.permutation(target),
        () => expectSame(rowOf(target, layout.rows - 1).sort(), countTo(layout.cols)),
      );
    },
  ),
  shuffle: operation(
    (draws) => draws.layout(1, 1024),
    (device, layout) => {
      const [source, target] = [uniform(matrix(device, 'f32', layout)), matrix(device, 'f32', layout)];
      const [random, order] = [new Random(device, 1), device.tensor('i32', [layout.rows])];
      new Random(device, 1).permutation(order);
      return checked(
        () => random.shuffle(source, target),
        () => expectRows(target, (row) => rowOf(source, rowOf(order, row)[0])),
      );
    },
  ),
};

/** Common and very large shapes. */
export const fixed: Case[] = [
  matrixCase('sum', 2 ** 16, 1024, { dtype: 'f32' }),
  matrixCase('cast', 2 ** 16, 1024, { from: 'f32', to: 'bf16' }),
  matrixCase('normal', 2 ** 16, 1024),
];
