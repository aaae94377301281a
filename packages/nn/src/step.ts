// The steps that passes are planned in; see native/program.h.
import type { Activation } from './layers.ts';
import type { PerMember as Matrix } from './members.ts';

/**
 * What a GPU rounds the operands of matrix multiplications to. Weights and sums are always f32. The CPU, and GPUs
 * before sm_80, always use `f32`.
 */
export type Precision = 'tf32' | 'bf16' | 'f32';

/**
 * `output = activation(result of kind + bias + addend) × derivative of backwardActivation at savedOutput`.
 */
export interface Step {
  readonly kind: 'pointwise' | 'dense' | 'filter' | `${'dense' | 'filter'}${'Input' | 'Weight'}Gradient`;
  readonly input: Matrix;
  /** For a weight gradient this is an input: the gradient of the layer's output. */
  readonly output: Matrix;
  readonly addend?: Matrix;
  /** The activation's output or, for GELU and SiLU, its input. */
  readonly savedOutput?: Matrix;
  /** Offsets in the flat weights. */
  readonly weights?: number;
  readonly bias?: number;
  readonly lags?: number;
  readonly activation?: Activation;
  readonly backwardActivation?: Activation;
}

/** The results that are needed outside their program: see `PassPlan.keep` and `PassPlan.save`. */
export interface Readers {
  readonly kept: ReadonlySet<Matrix>;
  readonly saved: ReadonlySet<Matrix>;
}
