// Random tensors, and their values on the host.
import { cast, type Device, type DType, Random, type Tensor } from '@warpline/cuda-core';
import { expectClose, type Tolerance } from '@warpline/testing/bench';
import { sampleRows } from '../../packages/topk/bench/check.ts';
import type { Layout } from './operation.ts';

export function zeros<D extends DType>(
  device: Device,
  dtype: D,
  axes: number[],
  { cols, margin }: Omit<Layout, 'rows'>,
): Tensor<D> {
  return device.tensor(dtype, [...axes, cols + 2 * margin]).columns(margin, margin + cols);
}

export function matrix<D extends DType>(device: Device, dtype: D, layout: Layout): Tensor<D> {
  return zeros(device, dtype, [layout.rows], layout);
}

/** Fills with values from `low` to `high`, and returns the tensor. */
export function uniform<D extends DType>(tensor: Tensor<D>, low = -3, high = 3): Tensor<D> {
  using random = new Random(tensor.device);
  using floats = tensor.device.tensor('f32', tensor.shape);
  random.uniform(floats, { low, high });
  cast(floats, tensor);
  return tensor;
}

export function valuesOf(tensor: Tensor): Float64Array {
  using wide = tensor.device.tensor('f64', tensor.shape);
  cast(tensor, wide);
  return wide.readSync();
}

export const rowOf = (tensor: Tensor, row: number): Float64Array => valuesOf(tensor.rows(row, row + 1));

/** Checks some rows, from the first to the last. */
export function expectRows(
  tensor: Tensor,
  expected: (row: number) => ArrayLike<number>,
  tolerance?: Tolerance,
): void {
  for (const row of sampleRows(tensor.shape[0])) expectClose(rowOf(tensor, row), expected(row), tolerance);
}

export function total(count: number, term: (index: number) => number): number {
  let sum = 0;
  for (let index = 0; index < count; index++) sum += term(index);
  return sum;
}

/** A workload whose check runs it once. */
export function checked(run: () => void, verify: () => void): { run(): void; check(): void } {
  return {
    run,
    check(): void {
      run();
      verify();
    },
  };
}
