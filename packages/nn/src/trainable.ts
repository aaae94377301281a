import type { Tensor } from '@warpline/cuda-core';

/** A Network, a Variable, or any weights with their gradients. */
export interface Trainable {
  /** The weights, which each step updates in place. */
  readonly weights: Tensor<'f32'>;
  /** One gradient per weight, which each step reads. */
  readonly gradients: Tensor<'f32'>;
  /** If given, the first axis of both tensors has this many members, each of which is optimized on its own. */
  readonly members?: number;
}
