import { arrayClassOf, sizeOf } from '@warpline/cuda-core';
import { rowwise } from '@warpline/kernel';

/** A tensor of a dtype that holds plain numbers, from an array that may be nested. */
export function tensorOf(device, values, dtype = 'f32') {
  const shape = [];
  for (let part = values; typeof part === 'object'; part = part[0]) shape.push(part.length);
  const flat = ArrayBuffer.isView(values) ? values : [values].flat(Infinity);
  const tensor = device.tensor(dtype, shape);
  tensor.write(arrayClassOf(dtype).from(flat, /64$/.test(dtype) && dtype !== 'f64' ? BigInt : Number));
  return tensor;
}

export const read = (tensor) => Array.from(tensor.readSync());

/** Applies a function of a row's inputs, which returns a number or nested arrays, and reads the results. */
export function apply(device, compute, inputs, { shape = [], dtype = 'f32', ...options } = {}) {
  const rows = Object.values(inputs).find((input) => input.shape).shape[0];
  const y = device.tensor(dtype, [rows, ...shape]);
  rowwise((row) => ({ y: compute(row) }), options)(inputs, { y });
  return read(y);
}

/** Splits a flat array into rows of a shape. */
export function rowsOf(flat, shape) {
  const size = sizeOf(shape);
  const row = (index) => Array.from(flat.slice(index * size, (index + 1) * size));
  return Array.from({ length: flat.length / size }, (_, index) =>
    shape.length === 0 ? flat[index] : rowsOf(row(index), shape.slice(1)),
  );
}
