import { addon } from './native.ts';
import { expectTensor, type Tensor } from './tensor.ts';

type Reduction = 'sum' | 'mean' | 'max';

interface ReduceArguments {
  source: Tensor;
  result: Tensor;
  reduction: Reduction;
}

const OPERATIONS = {
  sum: addon.operation<ReduceArguments>('sum'),
  mean: addon.operation<ReduceArguments>('mean'),
  max: addon.operation<ReduceArguments>('max'),
};

function reduce(reduction: Reduction, source: Tensor, result: Tensor): void {
  const { device } = expectTensor(`${reduction}: source`, source);
  expectTensor(`${reduction}: result`, result, { size: 1, device });
  OPERATIONS[reduction]({ source, result, reduction });
}

/** Adds all elements into a one-element tensor of any dtype: floats in f64, integers exactly. */
export function sum(source: Tensor, result: Tensor): void {
  reduce('sum', source, result);
}

/** Writes the mean of all elements to a one-element tensor. */
export function mean(source: Tensor, result: Tensor): void {
  reduce('mean', source, result);
}

/** Writes the greatest element to a one-element tensor, or NaN if there is a NaN. */
export function max(source: Tensor, result: Tensor): void {
  reduce('max', source, result);
}
