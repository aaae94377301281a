import { inspect } from 'node:util';
import { expectChoice, expectInteger, expectShape, refuse } from './checks.ts';
import type { Device } from './device.ts';
import { arrayClassOf, bytesPerElement, DTYPES, type DType, sizeOf, type TypedArray } from './dtype.ts';
import { ArgumentError, DisposedError } from './errors.ts';
import { type HostData, isArrayOf, toTypedArray } from './host-data.ts';
import { awaitNative, type Handle, native } from './native.ts';
import type { Owned } from './resource.ts';

/** @internal */
export interface Placement {
  readonly device: Device;
  readonly handle: Handle;
  readonly rowStride: number;
  readonly byteOffset: number;
  /** What `handle` points into. The garbage collector frees it, so a handle needs no native finalizer. */
  readonly memory: ArrayBuffer;
  /** For a view, the tensor that owns the elements, which must not be collected before it. */
  readonly base?: Placement;
}

// CUDA copies from pinned memory when the stream gets there, not at the call.
const pinnedMemory = new WeakSet<ArrayBufferLike>();

const rowsOf = (shape: readonly number[]): number => sizeOf(shape.slice(0, -1));
const colsOf = (shape: readonly number[]): number => shape.at(-1) ?? 1;

/** @internal */
export function allocate(device: Device, dtype: DType, shape: readonly number[], pinned: boolean): Placement {
  const [rows, cols] = [rowsOf(shape), colsOf(shape)];
  const memory = new ArrayBuffer(native.tensorHandleBytes);
  const handle = native.allocate(device.handle, DTYPES.indexOf(dtype), rows, cols, cols, pinned, memory);
  return { device, handle, memory, rowStride: cols, byteOffset: 0 };
}

/** An array in a device's memory. Its last axis is contiguous, and its rows lie one stride apart. */
export class Tensor<D extends DType = DType> implements Owned {
  /** The device that holds its memory. */
  readonly device: Device;
  /** The type of its elements. */
  readonly dtype: D;
  /** The length of each axis. Empty for a scalar. */
  readonly shape: readonly number[];
  /** The number of elements. */
  readonly size: number;
  /** Elements from one row of the last axis to the next. */
  readonly rowStride: number;
  /** @internal */
  readonly handle: Handle;
  /** @internal */
  readonly placement: Placement;

  /** @internal */
  constructor(dtype: D, shape: readonly number[], placement: Placement) {
    if (!placement?.handle) throw new ArgumentError('Make tensors with device.tensor() or device.from()');
    this.device = placement.device;
    this.dtype = dtype;
    this.shape = shape;
    this.size = sizeOf(shape);
    this.rowStride = placement.rowStride;
    this.handle = placement.handle;
    this.placement = placement;
  }

  /** The bytes that its elements take. */
  get byteLength(): number {
    return this.size * bytesPerElement(this.dtype);
  }

  /** False only for a view of some columns. */
  get contiguous(): boolean {
    return this.rowStride === colsOf(this.shape);
  }

  /** Whether it, the tensor that it is a view of, or its device has been disposed. */
  get disposed(): boolean {
    return !native.isLive(this.handle);
  }

  /** Increases whenever work that may write its memory is enqueued, through any view. */
  get revision(): number {
    return native.revision(this.handle);
  }

  /** A view of the same elements in another shape. A view of some columns must keep its last axis. */
  reshape(shape: readonly number[]): Tensor<D> {
    const checked = expectShape('reshape: shape', shape);
    if (sizeOf(checked) !== this.size) refuse('reshape: shape', `of ${this.size} elements`, shape);
    if (this.contiguous) return this.#view(this.dtype, checked, colsOf(checked), 0);
    if (colsOf(checked) !== colsOf(this.shape)) {
      refuse('reshape: shape', `one that ends in ${colsOf(this.shape)}, for a view of columns`, shape);
    }
    return this.#view(this.dtype, checked, this.rowStride, 0);
  }

  /** A view of the first axis from `from` up to, but not including, `to`. */
  rows(from: number, to: number = this.shape[0]): Tensor<D> {
    const [, ...inner] = this.shape;
    const shape = Object.freeze([this.#span('rows', from, to, this.shape[0]), ...inner]);
    const step = inner.length === 0 ? 1 : rowsOf(inner) * this.rowStride;
    return this.#view(this.dtype, shape, this.rowStride, from * step);
  }

  /** A view of the last axis from `from` up to, but not including, `to`. */
  columns(from: number, to: number = colsOf(this.shape)): Tensor<D> {
    const width = this.#span('columns', from, to, this.shape.at(-1));
    return this.#view(this.dtype, Object.freeze([...this.shape.slice(0, -1), width]), this.rowStride, from);
  }

  /**
   * A view at one index of an axis, without that axis. Rows lie one stride apart, so the axis must be the first
   * or one of the last two. The last axis is kept, with a length of 1, unless it is the only one.
   */
  select(axis: number, index: number): Tensor<D> {
    const chosen = expectAxis('select: axis', axis, this);
    expectInteger('select: index', index, { min: 0, below: this.shape[chosen] });
    const [before, after] = [this.shape.slice(0, chosen), this.shape.slice(chosen + 1)];
    const shape = Object.freeze([...before, ...after]);
    if (shape.length === 0) return this.#view(this.dtype, shape, 1, index);
    if (after.length === 0) return this.columns(index, index + 1);
    const step = rowsOf(after) * this.rowStride;
    if (sizeOf(before) === 1) return this.#view(this.dtype, shape, this.rowStride, index * step);
    if (rowsOf(after) !== 1) refuse('select: axis', `the first or one of the last two of ${this}`, axis);
    return this.#view(this.dtype, shape, this.shape[chosen] * step, index * step);
  }

  /** A view of the same bytes as another dtype. The last axis grows or shrinks to fit. */
  reinterpret<To extends DType>(dtype: To): Tensor<To> {
    const bytes = bytesPerElement(expectChoice('reinterpret: dtype', dtype, DTYPES));
    const scale = bytesPerElement(this.dtype) / bytes;
    const [cols, stride] = [colsOf(this.shape) * scale, this.rowStride * scale];
    if (!Number.isInteger(cols) || !Number.isInteger(stride) || this.placement.byteOffset % bytes !== 0) {
      throw new ArgumentError(
        `reinterpret: the rows of ${this} do not start and end on whole ${dtype} elements`,
      );
    }
    const shape = scale === 1 ? this.shape : Object.freeze([...this.shape.slice(0, -1), cols]);
    return this.#view(dtype, shape, stride, 0);
  }

  /** Replaces every element. The data is copied at the call and is written in stream order. */
  write(data: HostData<D>): void {
    const array = toTypedArray('write: data', this.dtype, data);
    if (array.length !== this.size) refuse('write: data', `${this.size} values for ${this}`, array);
    const { buffer, byteOffset, byteLength } = array;
    const isPinned = byteLength > 0 && pinnedMemory.has(buffer);
    native.write(this.handle, isPinned ? new Uint8Array(buffer, byteOffset, byteLength).slice() : array);
  }

  /** The elements, once earlier work is done. Rejects if that work raised a fault. */
  read(into?: TypedArray<D>): Promise<TypedArray<D>> {
    const target = this.#target('read', into);
    return awaitNative(this.device.handle, native.read(this.handle, target)).then(() => target);
  }

  /** As `read`, but blocks the event loop. */
  readSync(into?: TypedArray<D>): TypedArray<D> {
    const target = this.#target('readSync', into);
    native.readSync(this.handle, target);
    return target;
  }

  /** Disposes of a tensor and its views, or of one view. Queued work and graphs keep the memory. */
  dispose(): void {
    native.disposeTensor(this.handle, !this.placement.base);
  }

  /** Calls `dispose()` at the end of a `using` block. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Its dtype and shape, such as `f32[256, 64]`. */
  toString(): string {
    return `${this.dtype}[${this.shape.join(', ')}]`;
  }

  /** @internal */
  [inspect.custom](): string {
    return `a tensor ${this}`;
  }

  #span(call: string, from: number, to: number, length: number | undefined): number {
    if (length === undefined) throw new ArgumentError(`${call}: a scalar has no axes`);
    expectInteger(`${call}: from`, from, { min: 0, max: length });
    return expectInteger(`${call}: to`, to, { min: from, max: length }) - from;
  }

  #view<To extends DType>(dtype: To, shape: readonly number[], stride: number, offset: number): Tensor<To> {
    const [rows, cols] = [rowsOf(shape), colsOf(shape)];
    const rowStride = rows <= 1 || cols === 0 ? cols : stride;
    const byteOffset = this.placement.byteOffset + offset * bytesPerElement(dtype);
    const memory = new ArrayBuffer(native.tensorHandleBytes);
    const handle = native.view(this.handle, DTYPES.indexOf(dtype), rows, cols, rowStride, byteOffset, memory);
    const base = this.placement.base ?? this.placement;
    return new Tensor(dtype, shape, { device: this.device, handle, memory, rowStride, byteOffset, base });
  }

  #target(call: string, into: TypedArray<D> | undefined): TypedArray<D> {
    const ArrayClass = arrayClassOf(this.dtype);
    if (into !== undefined) {
      if (isArrayOf(this.dtype, into) && into.length === this.size) return into;
      refuse(`${call}: into`, `${ArrayClass.name}(${this.size})`, into);
    }
    if (this.byteLength > 2 ** 32) {
      throw new ArgumentError(`${call}: ${this} is over 4 GiB. Read it in parts, with rows(from, to)`);
    }
    return new ArrayClass(this.size);
  }
}

/**
 * A tensor in host memory that the device reads and writes directly, for scalars and metric rings. A kernel
 * touches it when it runs, not when it is enqueued, so order uses of `array` with `device.record()`.
 */
export class PinnedTensor<D extends DType = DType> extends Tensor<D> {
  /** The memory itself. It has no elements once the tensor is disposed. */
  readonly array: TypedArray<D>;

  /** @internal */
  constructor(dtype: D, shape: readonly number[], placement: Placement) {
    super(dtype, shape, placement);
    this.array = new (arrayClassOf(dtype))(native.mapPinned(this.handle));
    pinnedMemory.add(this.array.buffer);
  }
}

/** @internal An axis of a tensor, counted from 0. Negative numbers count back from the last. */
export function expectAxis(label: string, value: unknown, tensor: Tensor): number {
  const axes = tensor.shape.length;
  if (axes === 0) throw new ArgumentError(`${label} cannot apply to ${tensor}, which has no axes`);
  return (expectInteger(label, value, { min: -axes, max: axes - 1 }) + axes) % axes;
}

/** What an operation asks of a tensor. In a shape, `null` is any length. */
export interface TensorExpectation<D extends DType = DType> {
  /** The dtype, or a list of those allowed. */
  readonly dtype?: D | readonly D[];
  /** The length of each axis. */
  readonly shape?: readonly (number | null)[];
  /** The number of elements, in any shape. */
  readonly size?: number;
  /** The device that it must be on. */
  readonly device?: Device;
  /** When true, a view with gaps between its rows is refused. */
  readonly contiguous?: boolean;
}

/** Returns the value if it is a live tensor as expected. The label is the call and argument: 'topk: scores'. */
export function expectTensor<D extends DType = DType>(
  label: string,
  value: unknown,
  { dtype, shape, size, device, contiguous }: TensorExpectation<D> = {},
): Tensor<D> {
  if (!(value instanceof Tensor)) return refuse(label, 'a tensor', value);
  if (value.disposed) throw new DisposedError(`${label} has been disposed`);
  if (device && value.device !== device) {
    const where = `${device.id}, but is on another (${value.device.id})`;
    throw new ArgumentError(`${label} must be on the same device as the rest, ${where}`);
  }
  if (dtype && (typeof dtype === 'string' ? dtype !== value.dtype : !dtype.includes(value.dtype))) {
    refuse(label, [dtype].flat().join(' or '), value);
  }
  const fits = (length: number | null, axis: number): boolean =>
    length === null || length === value.shape[axis];
  if (shape && (shape.length !== value.shape.length || !shape.every(fits))) {
    refuse(label, `of shape [${shape.map((length) => length ?? 'any').join(', ')}]`, value);
  }
  if (size !== undefined && value.size !== size) refuse(label, `of ${size} elements`, value);
  if (contiguous && !value.contiguous) {
    throw new ArgumentError(`${label} must be contiguous, but is a view of some columns`);
  }
  return value;
}
