import { expectNumber, expectOptions, refuse } from './checks.ts';
import { sizeOf } from './dtype.ts';
import { addon } from './native.ts';
import { expectAxis, expectTensor, type Tensor } from './tensor.ts';

const FLOATS = ['f32', 'f64', 'bf16', 'f16'] as const;

type Reduction = 'sum' | 'mean' | 'min' | 'max' | 'variance';

// Reduce in native/reduce.h.
interface ReduceArguments {
  source: Tensor;
  result: Tensor;
  mean?: Tensor;
  reduction: Reduction;
  length: number;
  inner: number;
  correction: number;
}

/** The options of every reduction. */
export interface ReduceOptions {
  /**
   * The axis to reduce, where -1 is the last. The result has the source's shape, without this axis or with a
   * length of 1 there. By default all elements are reduced, and the result has one element.
   */
  readonly axis?: number;
}

/** The options of `variance`. */
export interface VarianceOptions extends ReduceOptions {
  /** The squared deviations are divided by their count less this. It is 1 by default, as in PyTorch. */
  readonly correction?: number;
  /** Receives the mean, from the same pass over the source. */
  readonly mean?: Tensor;
}

function expectResult(label: string, result: Tensor, source: Tensor, axis?: number): void {
  const { device } = source;
  const { shape } = expectTensor(label, result, { device, size: axis === undefined ? 1 : undefined });
  if (axis === undefined) return;
  const wanted = source.shape.filter((_, index) => index !== axis);
  const lengths = (axes: readonly number[]): string => axes.filter((length) => length !== 1).join();
  if (lengths(shape) !== lengths(wanted)) refuse(label, `of shape [${wanted.join(', ')}]`, result);
}

function reduce(reduction: Reduction, source: Tensor, result: Tensor, options: VarianceOptions): void {
  const isVariance = reduction === 'variance';
  const { shape, size } = expectTensor(`${reduction}: source`, source, isVariance ? { dtype: FLOATS } : {});
  expectOptions(`${reduction}: options`, options, isVariance ? ['axis', 'correction', 'mean'] : ['axis']);
  const { mean, correction = 1 } = options;
  const axis =
    options.axis === undefined ? undefined : expectAxis(`${reduction}: axis`, options.axis, source);
  expectResult(`${reduction}: result`, result, source, axis);
  if (mean !== undefined) expectResult(`${reduction}: mean`, mean, source, axis);
  addon.operation<ReduceArguments>(reduction)({
    source,
    result,
    mean,
    reduction,
    length: axis === undefined ? size : shape[axis],
    inner: axis === undefined ? 1 : sizeOf(shape.slice(axis + 1)),
    correction: expectNumber(`${reduction}: correction`, correction, { min: 0 }),
  });
}

/** Adds all elements, or those along an axis, into a tensor of any dtype: floats in f64, integers exactly. */
export function sum(source: Tensor, result: Tensor, options: ReduceOptions = {}): void {
  reduce('sum', source, result, options);
}

/** Writes the mean of all elements, or the means along an axis. */
export function mean(source: Tensor, result: Tensor, options: ReduceOptions = {}): void {
  reduce('mean', source, result, options);
}

/** Writes the least element, of all or along an axis, or NaN where there is a NaN. */
export function min(source: Tensor, result: Tensor, options: ReduceOptions = {}): void {
  reduce('min', source, result, options);
}

/** Writes the greatest element, of all or along an axis, or NaN where there is a NaN. */
export function max(source: Tensor, result: Tensor, options: ReduceOptions = {}): void {
  reduce('max', source, result, options);
}

/** Writes the variance of all elements, or along an axis. It stays precise where the mean is large. */
export function variance(
  source: Tensor<(typeof FLOATS)[number]>,
  result: Tensor,
  options: VarianceOptions = {},
): void {
  reduce('variance', source, result, options);
}
