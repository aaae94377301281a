// Snapshots as the order-book package gives them, before any feature is computed.
import { bytesPerElement, type Device, type DType, Resource, sizeOf, type Tensor } from '@warpline/cuda-core';
import { LEVELS } from '@warpline/order-book';

/** The dtype of each column, and the shape of one of its rows. */
export type Layout = Readonly<Record<string, readonly [dtype: DType, ...width: number[]]>>;

/** The same fields, each with a new value. */
export function mapFields<Fields extends object, Result>(
  fields: Fields,
  change: (value: Fields[keyof Fields], name: keyof Fields) => Result,
): Record<keyof Fields, Result> {
  const entries = Object.entries(fields).map(([name, value]) => [name, change(value, name as keyof Fields)]);
  return Object.fromEntries(entries);
}

/** The same rows of several tensors. */
export const rowsOf = <Fields extends Record<string, Tensor>>(
  tensors: Fields,
  from: number,
  to: number,
): Record<keyof Fields, Tensor> => mapFields(tensors, (tensor) => tensor.rows(from, to));

const FIXED = {
  bidPrice: ['i32', LEVELS],
  askPrice: ['i32', LEVELS],
  bidSize: ['f32', LEVELS],
  askSize: ['f32', LEVELS],
  time: ['i64'],
  until: ['i64'],
  exchangeTime: ['i64'],
  exchangeUntil: ['i64'],
  tradeVolume: ['f32'],
  isTrade: ['u8'],
} as const satisfies Layout;

/** The name of a column of a chunk that the device needs. */
export type RawName = keyof typeof FIXED | 'extra';

/** A tensor cannot be passed to a kernel without columns, so `extra` has at least one. */
export const rawLayout = (extras: number): Record<RawName, Layout[string]> => ({
  ...FIXED,
  extra: ['f32', Math.max(1, extras)],
});

/** The columns that chunks have values for. */
export const filledNames = (extras: number): RawName[] =>
  [...Object.keys(FIXED), ...(extras > 0 ? ['extra'] : [])] as RawName[];

const ALIGNMENT = 256;

function bytesOf([dtype, ...width]: Layout[string], rows: number): number {
  return Math.ceil((rows * sizeOf(width) * bytesPerElement(dtype)) / ALIGNMENT) * ALIGNMENT;
}

/** The device memory that so many raw snapshots take. */
export function rawBytes(rows: number, extras: number): number {
  return Object.values(rawLayout(extras)).reduce((bytes, column) => bytes + bytesOf(column, rows), 0);
}

/** Raw snapshots on a device, in one allocation. */
export class RawColumns extends Resource {
  readonly tensors: Record<RawName, Tensor>;

  constructor(device: Device, rows: number, extras: number) {
    super();
    const memory = this.own(device.tensor('u8', [rawBytes(rows, extras)]));
    let end = 0;
    this.tensors = mapFields(rawLayout(extras), (column) => {
      const [dtype, ...width] = column;
      const start = end;
      end += bytesOf(column, rows);
      const elements = memory.rows(start, end).reinterpret(dtype);
      return elements.rows(0, rows * sizeOf(width)).reshape([rows, ...width]);
    });
  }
}
