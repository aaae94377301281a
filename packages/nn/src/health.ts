import { ArgumentError, expectNumber, expectOptions, expectTensor, type Tensor } from '@warpline/cuda-core';
import { addon } from './addon.ts';
import type { Shape } from './layer.ts';

/** `CountNonFinite` in native/health.h. */
interface NativeCount {
  readonly values: Tensor<'f32'>;
  readonly outputs: CountOutputs;
}

const runNonFinite = addon.operation<NativeCount>('countNonFinite');
const runDead = addon.operation<NativeCount & { below: number }>('countDead');

/** The outputs of `countNonFinite` and `countDead`. Give at least one. */
export interface CountOutputs {
  /** Receives the number found. It has one element, of any dtype. */
  readonly count?: Tensor;
  /** Receives 1 for each value or unit found, and 0 for the rest. */
  readonly mask?: Tensor<'u8'>;
}

/** Options of `countDead`. */
export interface DeadOptions extends CountOutputs {
  /** A unit is dead if its magnitude is under this in every row. The default is 1e-6. */
  readonly below?: number;
}

function checkOutputs(call: string, { count, mask }: CountOutputs, shape: Shape): CountOutputs {
  if (count === undefined && mask === undefined) throw new ArgumentError(`${call}: give count, mask or both`);
  if (count !== undefined) expectTensor(`${call}: count`, count, { size: 1 });
  if (mask !== undefined) expectTensor(`${call}: mask`, mask, { dtype: 'u8', shape });
  return { count, mask };
}

/** Finds NaNs and infinities. The mask has the shape of `values`. */
export function countNonFinite(values: Tensor<'f32'>, outputs: CountOutputs): void {
  const { shape } = expectTensor('countNonFinite: values', values, { dtype: 'f32' });
  expectOptions('countNonFinite: outputs', outputs, ['count', 'mask']);
  runNonFinite({ values, outputs: checkOutputs('countNonFinite', outputs, shape) });
}

/**
 * Finds the units of a `[..., units]` tensor that are near zero in every row. The mask has shape `[units]`.
 */
export function countDead(values: Tensor<'f32'>, options: DeadOptions): void {
  const { shape } = expectTensor('countDead: values', values, { dtype: 'f32' });
  const { below = 1e-6 } = expectOptions('countDead: options', options, ['below', 'count', 'mask']);
  expectNumber('countDead: below', below, { min: 1e-45 });
  runDead({ values, below, outputs: checkOutputs('countDead', options, shape.slice(-1)) });
}
