import {
  bytesPerElement,
  type Device,
  DTYPES,
  type DType,
  expectChoice,
  expectInteger,
  expectOptions,
  expectShape,
  expectTensor,
  refuse,
  sizeOf,
  Tensor,
} from '@warpline/cuda-core';

/** A field that the data set allocates, to be filled by `writeColumns` or `writeRecords`. */
export interface FieldLayout {
  /** The type of its elements. */
  readonly dtype: DType;
  /** The shape of one row's value. By default, one element. */
  readonly shape?: readonly number[];
  /** Where it lies in a packed record, in bytes. It need not be aligned. */
  readonly offset?: number;
}

/** Fields by name: tensors of shape [rows, ...] to borrow, or layouts to allocate. */
export type Fields = Readonly<Record<string, Tensor | FieldLayout>>;

/** Tensors of shape [series, ...], by name. */
export type Tables = Readonly<Record<string, Tensor>>;

/** A tensor for each field, of that field's dtype. */
export type TensorsOf<F extends Fields> = { readonly [Name in keyof F]: Tensor<F[Name]['dtype']> };

/** @internal */
export function entriesOf<Value>(label: string, record: Readonly<Record<string, Value>>): [string, Value][] {
  const isRecord = typeof record === 'object' && record !== null && !Array.isArray(record);
  if (!isRecord || record instanceof Tensor) refuse(label, 'an object with a key for each field', record);
  return Object.entries(record);
}

/** @internal The shape of one row's value. */
export function rowShapeOf(field: Tensor): readonly number[] {
  return field.shape.slice(1);
}

/** @internal */
export function rowBytesOf({ dtype, shape = [] }: FieldLayout): number {
  return sizeOf(shape) * bytesPerElement(dtype);
}

/** @internal A view of columns has only one stride, so all elements of a row must lie along its last axis. */
export function expectUniformStride(label: string, tensor: Tensor, width: number): void {
  if (tensor.contiguous || tensor.shape.at(-1) === width) return;
  refuse(label, `contiguous, or a view whose last axis holds all ${width} elements of a row`, tensor);
}

/** @internal */
export function expectBorrowed(label: string, value: unknown, device: Device, rows: number): Tensor {
  const tensor = expectTensor(label, value, { device });
  if (tensor.shape[0] !== rows) refuse(label, `of shape [${rows}, ...]`, tensor);
  const width = sizeOf(rowShapeOf(tensor));
  if (width === 0) refuse(label, 'a tensor with at least one element per row', tensor);
  expectUniformStride(label, tensor, width);
  return tensor;
}

/** @internal Returns a copy. */
export function expectLayout(
  label: string,
  value: FieldLayout,
  recordBytes: number | undefined,
): FieldLayout {
  if (ArrayBuffer.isView(value)) refuse(label, 'a tensor, or a layout such as { dtype, shape }', value);
  const { dtype, shape = [], offset } = expectOptions(label, value, ['dtype', 'shape', 'offset']);
  const layout = {
    dtype: expectChoice(`${label}.dtype`, dtype, DTYPES),
    shape: expectShape(`${label}.shape`, shape),
  };
  const bytes = rowBytesOf(layout);
  if (bytes === 0) refuse(`${label}.shape`, 'a shape with at least one element', shape);
  if (offset === undefined) return layout;
  if (recordBytes === undefined) refuse(`${label}.offset`, 'given together with recordBytes', offset);
  if (expectInteger(`${label}.offset`, offset, { min: 0 }) + bytes > recordBytes) {
    refuse(
      `${label}.offset`,
      `small enough that the field's ${bytes} bytes fit in a record of ${recordBytes} bytes`,
      offset,
    );
  }
  return { ...layout, offset };
}
