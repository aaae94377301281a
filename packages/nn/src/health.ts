import { ArgumentError, expectNumber, expectOptions, expectTensor, type Tensor } from '@warpline/cuda-core';
import { addon } from './addon.ts';
import type { Shape } from './layer.ts';

const runNonFinite = addon.operation('countNonFinite');
const runDead = addon.operation('countDead');

/** Where a check writes what it finds: either, or both. */
export interface Findings {
  /** One element, of any dtype: how many were found. */
  readonly count?: Tensor;
  /** 1 for each that was found, and 0 for the rest. */
  readonly mask?: Tensor<'u8'>;
}

/** What `countDead` takes. */
export interface DeadOptions extends Findings {
  /** A unit is dead if its magnitude is under this in every row. By default 1e-6. */
  readonly below?: number;
}

function checkFindings(call: string, { count, mask }: Findings, shape: Shape): Findings {
  if (count === undefined && mask === undefined) throw new ArgumentError(`${call}: give count, mask or both`);
  if (count !== undefined) expectTensor(`${call}: count`, count, { size: 1 });
  if (mask !== undefined) expectTensor(`${call}: mask`, mask, { dtype: 'u8', shape });
  return { count, mask };
}

/** Finds NaNs and infinities. The mask has the shape of `values`. */
export function countNonFinite(values: Tensor<'f32'>, findings: Findings): void {
  const { shape } = expectTensor('countNonFinite: values', values, { dtype: 'f32' });
  expectOptions('countNonFinite: findings', findings, ['count', 'mask']);
  runNonFinite({ values, findings: checkFindings('countNonFinite', findings, shape) });
}

/** Finds the units of `[..., units]` that stay near zero on the whole batch. The mask is `[units]`. */
export function countDead(values: Tensor<'f32'>, options: DeadOptions): void {
  const { shape } = expectTensor('countDead: values', values, { dtype: 'f32' });
  const { below = 1e-6 } = expectOptions('countDead: options', options, ['below', 'count', 'mask']);
  expectNumber('countDead: below', below, { min: 1e-45 });
  runDead({ values, below, findings: checkFindings('countDead', options, shape.slice(-1)) });
}
