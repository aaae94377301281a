import type { DecodedArray } from 'hyparquet';
import type { ColumnType } from './footer.ts';

/** Part of a column. An empty cell is NaN, {@link NO_INTEGER} or ''. */
export type Values = Float64Array | BigInt64Array | string[];

/** Stands for an empty cell among 64-bit integers, as it does in pandas' times. */
export const NO_INTEGER = -(2n ** 63n);

/** Makes room for some values. */
export function allocate(storage: ColumnType['storage'], length: number): Values {
  if (storage === 'text') return new Array<string>(length).fill('');
  return storage === 'number' ? new Float64Array(length) : new BigInt64Array(length);
}

/** Converts the library's values, in which an empty cell is null. */
export function toValues(storage: ColumnType['storage'], data: DecodedArray): Values {
  if (data instanceof Float64Array || data instanceof BigInt64Array) return data;
  if (data instanceof BigUint64Array) return new BigInt64Array(data.buffer, data.byteOffset, data.length);
  if (!Array.isArray(data)) return new Float64Array(data);
  if (storage === 'text') return data.map((value) => String(value ?? '').trim());
  const values = allocate(storage, data.length);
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

function checkIndex(index: number, length: number): void {
  if (!(index >= 0 && index < length)) throw new Error('a value is missing from its dictionary');
}

// Each type of array has a loop of its own, which V8 compiles to plain copies.

function lookUpNumbers(dictionary: Float64Array, indices: Indices, from: number, to: Float64Array): void {
  for (let row = 0; row < to.length; row++) {
    const index = indices[from + row];
    if (index !== null) checkIndex(index, dictionary.length);
    to[row] = index === null ? Number.NaN : dictionary[index];
  }
}

function lookUpIntegers(dictionary: BigInt64Array, indices: Indices, from: number, to: BigInt64Array): void {
  for (let row = 0; row < to.length; row++) {
    const index = indices[from + row];
    if (index === null) to[row] = NO_INTEGER;
    else {
      checkIndex(index, dictionary.length);
      to[row] = dictionary[index];
    }
  }
}

/** Positions in a dictionary, with null for an empty cell. */
export type Indices = ArrayLike<number | null>;

/** One page of a column: its values, or a dictionary of values and each row's position in it. */
export interface Page {
  values: Values;
  indices?: Indices;
  length: number;
}

/** Copies `count` of a page's rows, starting at `from`, to `target` from `start` on. */
export function copyRows(
  { values, indices }: Page,
  from: number,
  count: number,
  target: Values,
  start: number,
): void {
  if (target instanceof Float64Array) {
    const [source, to] = [values as Float64Array, target.subarray(start, start + count)];
    if (indices) lookUpNumbers(source, indices, from, to);
    else to.set(source.subarray(from, from + count));
  } else if (target instanceof BigInt64Array) {
    const [source, to] = [values as BigInt64Array, target.subarray(start, start + count)];
    if (indices) lookUpIntegers(source, indices, from, to);
    else to.set(source.subarray(from, from + count));
  } else {
    for (let row = 0; row < count; row++) {
      const index = indices ? indices[from + row] : from + row;
      if (index === null) continue;
      checkIndex(index, values.length);
      target[start + row] = values[index] as string;
    }
  }
}
