import type { DecodedArray } from 'hyparquet';
import type { ColumnType } from './footer.ts';

/** Part of a column. An empty cell is NaN, {@link NO_INTEGER} or ''. */
export type Values = Float64Array | BigInt64Array | string[];

/** Stands for an empty cell among 64-bit integers, as it does in pandas' times. */
export const NO_INTEGER = -(2n ** 63n);

/** One page of a column. */
export interface Page {
  /** Decodes the next rows into memory of their own. */
  take(count: number): Values;
}

/** Converts the library's values, in which an empty cell is null. */
export function toValues(storage: ColumnType['storage'], data: DecodedArray): Values {
  if (data instanceof Float64Array || data instanceof BigInt64Array) return data;
  if (data instanceof BigUint64Array) return new BigInt64Array(data.buffer, data.byteOffset, data.length);
  if (!Array.isArray(data)) return new Float64Array(data);
  if (storage === 'text') return data.map((value) => String(value ?? '').trim());
  const values = storage === 'number' ? new Float64Array(data.length) : new BigInt64Array(data.length);
  const empty = storage === 'number' ? Number.NaN : NO_INTEGER;
  for (let index = 0; index < data.length; index++) values[index] = data[index] ?? empty;
  return values;
}

/** Turns 64-bit integers into floats, in place, if they are all small, as sizes are and times are not. */
export function narrow(values: Values): Values {
  if (!(values instanceof BigInt64Array)) return values;
  const halves = new Int32Array(values.buffer);
  for (let low = 0; low < halves.length; low += 2)
    if (halves[low + 1] !== 0 || halves[low] >>> 29 !== 0) return values;
  const numbers = new Float64Array(values.buffer);
  for (let row = 0; row < numbers.length; row++) numbers[row] = halves[2 * row];
  return numbers;
}

/** Undoes {@link narrow}. */
function widen(values: Values): BigInt64Array {
  if (values instanceof BigInt64Array) return values;
  return BigInt64Array.from(values as Float64Array, (value) =>
    Number.isNaN(value) ? NO_INTEGER : BigInt(value),
  );
}

/** Joins consecutive parts of a column, of which only some may have been narrowed. */
export function join(parts: Values[]): Values {
  if (parts.length === 1) return parts[0];
  if (Array.isArray(parts[0])) return (parts as string[][]).flat();
  const isWide = parts.some((part) => part instanceof BigInt64Array);
  const arrays = isWide ? parts.map(widen) : (parts as Float64Array[]);
  const bytes = new Uint8Array(arrays.reduce((sum, { byteLength }) => sum + byteLength, 0));
  let filled = 0;
  for (const { buffer, byteOffset, byteLength } of arrays) {
    bytes.set(new Uint8Array(buffer, byteOffset, byteLength), filled);
    filled += byteLength;
  }
  return isWide ? new BigInt64Array(bytes.buffer) : new Float64Array(bytes.buffer);
}

/** Adds an empty cell at the end. */
export function withEmptyCell(values: Values): Values {
  if (Array.isArray(values)) return [...values, ''];
  return join([
    values,
    values instanceof Float64Array ? Float64Array.of(Number.NaN) : BigInt64Array.of(NO_INTEGER),
  ]);
}

// Each type of array has a loop of its own, which V8 compiles to plain copies.

function lookUpNumbers(dictionary: Float64Array, indices: Int32Array, count: number): Float64Array {
  const values = new Float64Array(count);
  for (let row = 0; row < count; row++) values[row] = dictionary[indices[row]];
  return values;
}

function lookUpIntegers(dictionary: BigInt64Array, indices: Int32Array, count: number): BigInt64Array {
  const values = new BigInt64Array(count);
  for (let row = 0; row < count; row++) values[row] = dictionary[indices[row]];
  return values;
}

function lookUpTexts(dictionary: string[], indices: Int32Array, count: number): string[] {
  const values = new Array<string>(count);
  for (let row = 0; row < count; row++) values[row] = dictionary[indices[row]];
  return values;
}

/** A dictionary's entries at the first `count` indices. */
export function lookUp(dictionary: Values, indices: Int32Array, count: number): Values {
  if (dictionary instanceof Float64Array) return lookUpNumbers(dictionary, indices, count);
  if (dictionary instanceof BigInt64Array) return lookUpIntegers(dictionary, indices, count);
  return lookUpTexts(dictionary, indices, count);
}
