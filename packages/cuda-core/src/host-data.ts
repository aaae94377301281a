import { types } from 'node:util';
import { describeValue } from './checks.ts';
import { arrayClassOf, bytesPerElement, DTYPES, type DType, type TypedArray } from './dtype.ts';
import { ArgumentError } from './errors.ts';
import { native } from './native.ts';

/** Values for a tensor: its own kind of typed array, or plain numbers, which are rounded to a float dtype. */
export type HostData<D extends DType = DType> = TypedArray<D> | readonly (number | bigint | boolean)[];

/** @internal By name, because an array from another realm fails instanceof. */
export function isArrayOf<D extends DType>(dtype: D, value: unknown): value is TypedArray<D> {
  if (!types.isTypedArray(value)) return false;
  const kind = value[Symbol.toStringTag];
  return kind === arrayClassOf(dtype).name || (dtype === 'u8' && kind === 'Uint8ClampedArray');
}

function toInteger(label: string, dtype: DType, value: number | bigint | boolean): bigint {
  const bits = 8 * bytesPerElement(dtype);
  if (typeof value !== 'number' || Number.isSafeInteger(value)) {
    const whole = BigInt(value);
    if (whole === (dtype.startsWith('i') ? BigInt.asIntN : BigInt.asUintN)(bits, whole)) return whole;
  }
  throw new ArgumentError(`${label} holds ${value}, which ${dtype} cannot represent exactly`);
}

function fromNumbers(label: string, dtype: DType, values: readonly unknown[]): TypedArray {
  const wrong = values.findIndex((value) => !['number', 'bigint', 'boolean'].includes(typeof value));
  if (wrong >= 0) {
    throw new ArgumentError(
      `${label} must hold numbers, but item ${wrong} is ${describeValue(values[wrong])}`,
    );
  }
  const numbers = values as readonly (number | bigint | boolean)[];
  if (dtype === 'bf16' || dtype === 'f16') {
    return native.narrow(DTYPES.indexOf(dtype), new Float64Array(numbers.map(Number)));
  }
  const array = new (arrayClassOf(dtype))(numbers.length);
  numbers.forEach((value, index) => {
    const exact = dtype.startsWith('f') ? value : toInteger(label, dtype, value);
    array[index] = dtype === 'i64' || dtype === 'u64' ? BigInt(exact) : Number(exact);
  });
  return array;
}

/**
 * Host data as the typed array of a dtype; one that is already right is not copied. An integer that does not
 * fit is an error, never wrapped. `label` starts the error's message.
 */
export function toTypedArray<D extends DType>(label: string, dtype: D, data: HostData<D>): TypedArray<D> {
  if (isArrayOf(dtype, data)) return data;
  if (Array.isArray(data)) return fromNumbers(label, dtype, data) as TypedArray<D>;
  const expected = `${arrayClassOf(dtype).name} or an array of numbers`;
  throw new ArgumentError(`${label} must be ${expected} for ${dtype}, but is ${describeValue(data)}`);
}
