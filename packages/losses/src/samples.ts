import {
  ArgumentError,
  type DType,
  expectBoolean,
  expectChoice,
  expectNumber,
  expectTensor,
  refuse,
  sizeOf,
  Tensor,
} from '@warpline/cuda-core';
import type { NativeSamples } from './operations.ts';

/** The options of every loss. The last axis of its input holds columns, and the others count samples. */
export interface LossOptions {
  /** Receives the gradient of the loss with respect to the input. It has the input's shape. */
  readonly gradient?: Tensor<'f32'>;
  /** Adds to `gradient`. By default it is overwritten. */
  readonly accumulate?: boolean;
  /** One element, which receives the loss, with `weight` applied. */
  readonly loss?: Tensor<'f32'>;
  /** Multiplies the loss and its gradient. A one-element tensor is read when the call runs. 1 by default. */
  readonly weight?: number | Tensor<'f32'>;
  /** One for each sample, or broadcast as in NumPy if only one axis fits. They multiply the terms of the mean, not its count. */
  readonly sampleWeights?: Tensor<'f32'>;
}

/** The options of a loss whose labels can be masked. */
export interface MaskedLossOptions extends LossOptions {
  /** Whether the mean counts only labels that are not masked (the default), or all, which is quicker. */
  readonly meanOver?: 'labelled' | 'all';
}

/** @internal */
export const LOSS_OPTIONS = ['gradient', 'accumulate', 'loss', 'weight', 'sampleWeights'] as const;

/** @internal */
export const MASKED_LOSS_OPTIONS = [...LOSS_OPTIONS, 'meanOver'] as const;

/** @internal */
export const FLOAT_RANGE = { min: -3.4e38, max: 3.4e38 };

/** @internal A number, or a one-element tensor. */
export function expectFactor(label: string, value: unknown, like: Tensor): number | Tensor {
  if (value instanceof Tensor)
    return expectTensor(label, value, { dtype: 'f32', size: 1, device: like.device });
  return expectNumber(label, value, FLOAT_RANGE);
}

/** @internal Checks a loss's other tensors against its input, and gives them in the form that kernels take. */
export class Samples {
  readonly input: Tensor<'f32'>;
  /** The lengths of the axes that count samples. */
  readonly axes: readonly number[];
  readonly rows: number;
  readonly cols: number;
  readonly #call: string;
  readonly #isVector: boolean;

  /** An element-wise loss reads a vector as one column; any other reads it as one row. */
  constructor(call: string, name: string, input: unknown, kind: 'element-wise' | 'row-wise') {
    this.#call = call;
    this.input = expectTensor(`${call}: ${name}`, input, { dtype: 'f32' });
    const { shape } = this.input;
    this.#isVector = kind === 'element-wise' && shape.length < 2;
    this.axes = this.#isVector ? shape : shape.slice(0, -1);
    this.rows = sizeOf(this.axes);
    this.cols = this.#isVector ? 1 : (shape.at(-1) ?? 0);
    if (this.cols === 0) refuse(`${call}: ${name}`, 'a tensor with at least one column', input);
  }

  /** A tensor of the input's shape. */
  matrix(name: string, value: unknown): Tensor<'f32'> {
    const { shape, device } = this.input;
    return this.#withColumns(expectTensor(`${this.#call}: ${name}`, value, { dtype: 'f32', shape, device }));
  }

  /** A tensor with one element per sample: contiguous, or one column of a wider one. An error also names the `alternative`. */
  column(name: string, value: unknown, dtype: DType | readonly DType[] = 'f32', alternative = ''): Tensor {
    const label = `${this.#call}: ${name}`;
    const tensor = expectTensor(label, value, { dtype, device: this.input.device });
    const lengths = (shape: readonly number[]): string => shape.filter((length) => length !== 1).join();
    if (lengths(tensor.shape) !== lengths(this.axes))
      refuse(label, `of shape [${this.axes.join(', ')}]${alternative}`, value);
    return tensor;
  }

  /** A tensor with the input's columns, whose other axes broadcast over the samples. */
  broadcastMatrix(name: string, value: unknown): { tensor: Tensor; repeat: number } {
    const label = `${this.#call}: ${name}`;
    const tensor = this.#withColumns(expectTensor(label, value, { dtype: 'f32', device: this.input.device }));
    const repeat = this.#repeatOf(label, tensor.shape.slice(0, -1), [this.cols]);
    if (repeat !== undefined && tensor.shape.at(-1) === this.cols) return { tensor, repeat };
    return refuse(
      label,
      `of shape [${this.cols}], or have that last axis and broadcast to ${this.input}`,
      value,
    );
  }

  /** Samples in native/samples.h, for a mean over `count` elements, less those that are masked. */
  describeMasked(options: MaskedLossOptions, count: number): NativeSamples {
    const { meanOver = 'labelled' } = options;
    const countsLabels =
      expectChoice(`${this.#call}: meanOver`, meanOver, ['labelled', 'all']) === 'labelled';
    return { ...this.describe(options, count), countsLabels };
  }

  /** Samples in native/samples.h, for a mean over `count` elements. */
  describe(options: LossOptions, count: number): NativeSamples {
    const { gradient, accumulate = false, loss, weight = 1, sampleWeights } = options;
    if (loss !== undefined) {
      expectTensor(`${this.#call}: loss`, loss, { dtype: 'f32', size: 1, device: this.input.device });
    }
    return {
      input: this.#withColumns(this.input),
      gradient: gradient === undefined ? undefined : this.matrix('gradient', gradient),
      accumulate: expectBoolean(`${this.#call}: accumulate`, accumulate),
      weight: expectFactor(`${this.#call}: weight`, weight, this.input),
      sampleWeights,
      sampleWeightRepeat: sampleWeights === undefined ? 1 : this.#sampleWeightRepeat(sampleWeights),
      loss,
      count,
      countsLabels: false,
    };
  }

  #withColumns(tensor: Tensor<'f32'>): Tensor<'f32'> {
    return this.#isVector ? tensor.reshape([tensor.size, 1]) : tensor;
  }

  #sampleWeightRepeat(value: unknown): number {
    const label = `${this.#call}: sampleWeights`;
    const { shape } = expectTensor(label, value, { dtype: 'f32', device: this.input.device });
    const isColumn = shape.length === this.axes.length + 1 && shape.at(-1) === 1;
    const repeat = this.#repeatOf(label, isColumn ? shape.slice(0, -1) : shape);
    return repeat ?? refuse(label, `of shape [${this.axes.join(', ')}], or broadcast to that shape`, value);
  }

  // How many consecutive samples share an entry. The axes that are not broadcast must be adjacent.
  #repeatOf(label: string, shape: readonly number[], columns: readonly number[] = []): number | undefined {
    const padded = [...this.axes.slice(shape.length).map(() => 1), ...shape].slice(
      -this.axes.length || Infinity,
    );
    if (sizeOf(padded) !== sizeOf(shape)) return undefined;
    const first = padded.findIndex((length) => length !== 1);
    if (first < 0) return 1;
    const end = padded.findLastIndex((length) => length !== 1) + 1;
    const fits = padded.slice(first, end).every((length, axis) => length === this.axes[first + axis]);
    if (!fits) return undefined;
    this.#expectOneAlignment(label, shape, columns);
    return Math.max(1, sizeOf(this.axes.slice(end)));
  }

  // Broadcasting aligns the last axes. Where the lengths also fit earlier ones, the caller may have meant those.
  #expectOneAlignment(label: string, shape: readonly number[], columns: readonly number[]): void {
    const spare = this.axes.length - shape.length;
    const placed = (offset: number): number[] => this.axes.map((_, axis) => shape[axis - offset] ?? 1);
    for (let offset = 0; offset < spare; offset++) {
      if (!placed(offset).every((length, axis) => length === 1 || length === this.axes[axis])) continue;
      const [earlier, last] = [offset, spare].map((at) => `[${[...placed(at), ...columns].join(', ')}]`);
      throw new ArgumentError(
        `${label} could apply to more than one axis of ${this.input}. Reshape it to ${earlier} or ${last}`,
      );
    }
  }
}
