import { inspect, types } from 'node:util';
import { expectChoice, expectShape, refuse } from './checks.ts';
import { DTYPES, type DType, type DTypeOf, sizeOf, type TypedArray } from './dtype.ts';
import { ArgumentError, CaptureError, DisposedError } from './errors.ts';
import { DeviceEvent, Graph } from './graph.ts';
import { isArrayOf } from './host-data.ts';
import { awaitNative, type Handle, native } from './native.ts';
import { Resource } from './resource.ts';
import { allocate, PinnedTensor, Tensor } from './tensor.ts';

// Work after an await would run outside the capture, once, and silently be missing from the graph.
function synchronous(call: string, callback: () => unknown): () => void {
  if (typeof callback !== 'function') refuse(`${call}: the callback`, 'a function', callback);
  return () => {
    if (types.isAsyncFunction(callback) || types.isPromise(callback())) {
      throw new CaptureError(`${call}: the callback must not be async or return a promise`);
    }
  };
}

/** A GPU or the CPU, with one stream of work. Calls enqueue in order; reads and `synchronize` wait. */
export class Device extends Resource {
  /** Which back end runs its work. */
  readonly kind: 'cuda' | 'cpu';
  /** What `openDevice` takes to choose it again: `cpu` or `cuda:N`. */
  readonly id: 'cpu' | `cuda:${number}`;
  /** The model of the GPU or processor. */
  readonly name: string;
  /** @internal */
  readonly handle: Handle;

  /** @internal */
  constructor(id: Device['id'], name: string, handle: Handle) {
    super();
    if (!handle) throw new ArgumentError('Open a device with openDevice()');
    this.kind = id === 'cpu' ? 'cpu' : 'cuda';
    this.id = id;
    this.name = name;
    this.handle = handle;
  }

  /** The bytes of device memory in use, including those that only graphs or queued work still hold. */
  get liveBytes(): number {
    return native.liveBytes(this.handle);
  }

  /** Whether calls are being recorded, inside `capture` or `fork`. */
  get capturing(): boolean {
    return native.isRecording(this.handle);
  }

  /** The bytes free and in all, counting what other programs use. */
  memory(): { free: number; total: number } {
    return native.memoryInfo(this.handle);
  }

  /** A tensor of zeros. The shape `[]` holds one element. */
  tensor<D extends DType>(dtype: D, shape: readonly number[]): Tensor<D> {
    expectChoice('tensor: dtype', dtype, DTYPES);
    const checked = expectShape('tensor: shape', shape);
    return new Tensor(dtype, checked, allocate(this, dtype, checked, false));
  }

  /** A tensor that holds a copy of a typed array. */
  from<A extends TypedArray<Exclude<DType, 'bf16' | 'f16'>>>(
    data: A,
    shape?: readonly number[],
  ): Tensor<DTypeOf<A>> {
    const dtype = DTYPES.find((candidate) => !candidate.endsWith('16') && isArrayOf(candidate, data));
    if (!dtype) refuse('from: data', 'a typed array of f32, f64, i32, u32, i64, u64 or u8', data);
    if (shape !== undefined && sizeOf(expectShape('from: shape', shape)) !== data.length) {
      refuse('from: shape', `of ${data.length} elements`, shape);
    }
    const tensor = this.tensor(dtype, shape ?? [data.length]);
    tensor.write(data);
    return tensor as Tensor<DTypeOf<A>>;
  }

  /** A tensor of zeros in host memory that the device can use directly. */
  pinned<D extends DType>(dtype: D, shape: readonly number[]): PinnedTensor<D> {
    expectChoice('pinned: dtype', dtype, DTYPES);
    const checked = expectShape('pinned: shape', shape);
    if (sizeOf(checked) > 2 ** 29) refuse('pinned: shape', 'of at most 2^29 elements', shape);
    return new PinnedTensor(dtype, checked, allocate(this, dtype, checked, true));
  }

  /** Records the operations that `record` calls, without running them. It may not wait, allocate or write. */
  capture(record: () => void): Graph {
    return new Graph(this, native.capture(this.handle, synchronous('capture', record)));
  }

  /** Runs each callback's operations on its own stream, then joins them. Throws if two branches would race. */
  fork(...branches: (() => void)[]): void {
    native.fork(this.handle, ...branches.map((branch) => synchronous('fork', branch)));
  }

  /** Marks the present end of the stream. */
  record(): DeviceEvent {
    return new DeviceEvent(this, native.recordEvent(this.handle));
  }

  /** Resolves when all earlier work is done. Rejects with its earliest fault, if it raised any. */
  synchronize(): Promise<void> {
    return awaitNative(this.handle, native.synchronize(this.handle));
  }

  /** As `synchronize`, but blocks the event loop. */
  synchronizeSync(): void {
    native.synchronizeSync(this.handle);
  }

  /** Cancels queued launches and frees everything on the device. Pending reads reject. */
  override dispose(): void {
    native.closeDevice(this.handle);
    super.dispose();
  }

  /** @internal */
  [inspect.custom](): string {
    return `the device ${this.id} (${this.name})`;
  }
}

/** Returns the value if it is an open device. */
export function expectDevice(label: string, value: unknown): Device {
  if (!(value instanceof Device)) return refuse(label, 'a device from openDevice()', value);
  if (value.disposed) throw new DisposedError(`${label} has been disposed`);
  return value;
}
