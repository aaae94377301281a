import {
  expectBoolean,
  expectInteger,
  expectOptions,
  expectTensor,
  refuse,
  type Tensor,
} from '@warpline/cuda-core';
import { addon } from './addon.ts';

/** `TopK` in native/topk.h. */
interface NativeTopK extends TopKOutputs {
  readonly scores: Tensor<'f32'>;
  readonly k: number;
  readonly sorted: boolean;
}

const select = addon.operation<NativeTopK>('topk');

/** The outputs of `topk`. Give at least one of the three tensors. */
export interface TopKOutputs {
  /** Receives 1 for a winner and 0 for the rest. It has the shape of the scores. */
  readonly mask?: Tensor<'u8'>;
  /** The winners' columns, in the shape of the scores but with a last axis of k. */
  readonly indices?: Tensor<'i32'>;
  /** The winners' scores, in the shape and order of `indices`. */
  readonly values?: Tensor<'f32'>;
  /** Lists the winners best first. By default they come in index order. */
  readonly sorted?: boolean;
}

/**
 * Picks exactly the k highest scores along the last axis. Equal scores go to the lower index, -0 equals +0, and
 * NaN ranks below -Infinity.
 */
export function topk(scores: Tensor<'f32'>, k: number, outputs: TopKOutputs): void {
  const { shape } = expectTensor('topk: scores', scores, { dtype: 'f32' });
  if (shape.length === 0) refuse('topk: scores', 'a tensor with at least one axis', scores);
  expectInteger('topk: k', k, { min: 0, max: shape.at(-1) });
  expectOptions('topk: outputs', outputs, ['mask', 'indices', 'values', 'sorted']);
  const { mask, indices, values, sorted = false } = outputs;
  if (mask === undefined && indices === undefined && values === undefined) {
    refuse('topk: outputs', 'an object with a mask, indices or values', outputs);
  }
  const listShape = shape.with(-1, k);
  if (mask !== undefined) expectTensor('topk: mask', mask, { dtype: 'u8', shape });
  if (indices !== undefined) expectTensor('topk: indices', indices, { dtype: 'i32', shape: listShape });
  if (values !== undefined) expectTensor('topk: values', values, { dtype: 'f32', shape: listShape });
  select({ scores, k, mask, indices, values, sorted: expectBoolean('topk: sorted', sorted) });
}
