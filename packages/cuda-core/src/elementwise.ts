import { toTypedArray } from './host-data.ts';
import { addon } from './native.ts';
import { expectTensor, Tensor } from './tensor.ts';

const fillWithBits = addon.operation<{ target: Tensor; bits: bigint }>('fill');
const fillFromTensor = addon.operation<{ target: Tensor; value: Tensor }>('fill from a tensor');
const runCopy = addon.operation<{ source: Tensor; target: Tensor }>('copy');
const runCast = addon.operation<{ source: Tensor; target: Tensor }>('cast');
const runMaximum = addon.operation<{ a: Tensor; b: Tensor; target: Tensor }>('maximum');

/** Sets every element to a number, or to a one-element tensor's value as it is when the fill runs. */
export function fill(target: Tensor, value: number | bigint | Tensor): void {
  const { dtype, device } = expectTensor('fill: target', target);
  if (value instanceof Tensor) {
    fillFromTensor({ target, value: expectTensor('fill: value', value, { size: 1, device }) });
    return;
  }
  const bits = new BigUint64Array(1);
  new Uint8Array(bits.buffer).set(new Uint8Array(toTypedArray('fill: value', dtype, [value]).buffer));
  fillWithBits({ target, bits: bits[0] });
}

/** Copies `source` into `target`, which has the same dtype and shape. */
export function copy(source: Tensor, target: Tensor): void {
  const { dtype, shape, device } = expectTensor('copy: source', source);
  runCopy({ source, target: expectTensor('copy: target', target, { dtype, shape, device }) });
}

/**
 * Converts `source` into `target`, which has the same shape. To a float it rounds to the nearest, ties to even.
 * To an integer it rounds toward zero and clamps, and NaN becomes 0.
 */
export function cast(source: Tensor, target: Tensor): void {
  const { shape, device } = expectTensor('cast: source', source);
  runCast({ source, target: expectTensor('cast: target', target, { shape, device }) });
}

/** Writes the greater of each pair of elements, or NaN if either is NaN. `target` may be `a` or `b`. */
export function maximum(a: Tensor, b: Tensor, target: Tensor): void {
  const { dtype, shape, device } = expectTensor('maximum: a', a);
  expectTensor('maximum: b', b, { dtype, shape, device });
  runMaximum({ a, b, target: expectTensor('maximum: target', target, { dtype, shape, device }) });
}
