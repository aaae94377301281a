// All that a program depends on besides its function. Calls with equal signatures share one program.
import type { DType } from '@warpline/cuda-core';
import type { Buffer, FloatType } from '../ir/ir.ts';

/** A tensor as the function sees it: one of its rows, or all of it. */
export interface TensorType extends Omit<Buffer, 'space' | 'element'> {
  readonly kind: 'tensor';
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** Elements from one run of the last axis to the next. */
  readonly pitch: number;
  /** Whether it is an input that every row sees in full. */
  readonly isShared?: boolean;
  /** The length of its first axis, if that comes with the launch. `shape` then has the most that it can be. */
  readonly length?: NumberType;
}

/** A plain number or boolean. Its value comes with the launch, so a new value needs no new program. */
export interface NumberType {
  readonly kind: 'number';
  readonly type: 'bool' | 'i32' | 'i64' | 'float';
  /** Its position among the launch's numbers. */
  readonly position: number;
}

export interface IndexType {
  readonly kind: 'index';
  readonly source: 'member' | 'lane' | 'step' | 'row';
  /** Where the index runs backwards, the value that it starts from. */
  readonly downFrom?: NumberType;
}

/** A result that is summed over all rows. */
export interface SumType {
  readonly kind: 'sum';
  readonly shape: readonly number[];
  /**
   * Where the sum goes. A short sum is kept in registers and added up by each block: into its tensor if there
   * is only one block, and otherwise into scratch memory. A long one has an array in scratch memory for each
   * lane.
   */
  readonly target: TensorType;
  /** What to multiply it by, if the target is its tensor. */
  readonly scale?: NumberType;
}

export type InputType = TensorType | NumberType | IndexType;
export type OutputType = TensorType | SumType;
export type Fields<Type> = readonly (readonly [name: string, type: Type])[];

export interface RandomType {
  readonly counter: TensorType;
  /** Where to keep the counter for a backward call. */
  readonly saved?: TensorType;
}

export interface Signature {
  readonly float: FloatType;
  readonly inputs: Fields<InputType>;
  readonly outputs: Fields<OutputType>;
  /** For a scan. */
  readonly state?: Fields<TensorType | NumberType>;
  /** The gradients by some of the function's results. */
  readonly seeds?: Fields<TensorType | NumberType>;
  /** Where the gradients by some of its inputs go. */
  readonly gradients?: Fields<OutputType>;
  readonly random?: RandomType;
  /** For a loss, whose function may return a bare number. */
  readonly defaultOutput?: string;
}
