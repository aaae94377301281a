// Brings an operation's host values to the device in one transfer.
import { types } from 'node:util';
import {
  ArgumentError,
  arrayClassOf,
  CaptureError,
  type Device,
  type DType,
  expectArray,
  type Owned,
  refuse,
  Tensor,
  type TypedArray,
  toTypedArray,
} from '@warpline/cuda-core';
import { Arena } from './arena.ts';

const MAX_AXES = 18;
const MAX_CACHED_BYTES = 1 << 20;
const MAX_CACHED_BUFFERS = 8;

/** The magnitude from which a number rounds to infinity. */
const OVERFLOW_FROM: Partial<Record<DType, number>> = {
  f32: 2 ** 128 - 2 ** 103,
  bf16: 2 ** 128 - 2 ** 119,
  f16: 65_520,
};

/** Values on the host: a number, a typed array, or arrays of these. */
export type Values = number | bigint | boolean | ArrayLike<number> | ArrayLike<bigint> | readonly Values[];

/** Host values of a known dtype. */
export interface HostValues {
  readonly dtype: DType;
  readonly array: TypedArray;
  /** How they were nested. */
  readonly shape: readonly number[];
}

const isList = (value: unknown): value is ArrayLike<unknown> =>
  Array.isArray(value) || types.isTypedArray(value);

// The lengths of the first list at each depth.
function shapeOf(values: unknown): number[] {
  const shape = [];
  for (let list = values; isList(list) && shape.length < MAX_AXES; list = list[0]) shape.push(list.length);
  return shape;
}

function flatten(label: string, values: unknown, shape: readonly number[]): readonly unknown[] {
  if (shape.length === 0) return [values];
  if (!isList(values) || values.length !== shape[0]) refuse(label, `lists of ${shape[0]} items each`, values);
  const [items, inner] = [
    Array.isArray(values) ? expectArray(label, values, 'numbers') : Array.from(values),
    shape.slice(1),
  ];
  return inner.length === 0 ? items : items.flatMap((item) => flatten(label, item, inner));
}

// Rounding would silently make such a value infinite.
function expectInRange(label: string, dtype: DType, values: readonly unknown[]): void {
  const limit = OVERFLOW_FROM[dtype];
  if (limit === undefined) return;
  for (const value of values) {
    const magnitude = Math.abs(Number(value));
    if (magnitude >= limit && magnitude < Infinity) {
      throw new ArgumentError(`${label} holds ${value}, which is too large for ${dtype}`);
    }
  }
}

/** Floats are rounded. A value that is too large for the dtype, or a fraction for an integer dtype, is an error. */
export function hostValues(label: string, dtype: DType, values: unknown): HostValues {
  if (!isList(values) && !['number', 'bigint', 'boolean'].includes(typeof values)) {
    refuse(label, 'a tensor, a typed array, an array or a number', values);
  }
  const shape = shapeOf(values);
  const kind = types.isTypedArray(values) && values[Symbol.toStringTag].replace('Clamped', '');
  const flat = kind === arrayClassOf(dtype).name ? values : flatten(label, values, shape);
  const array = toTypedArray(label, dtype, flat as TypedArray);
  if (Array.isArray(flat)) expectInRange(label, dtype, flat);
  return { dtype, shape, array };
}

interface StagingBuffer {
  readonly arena: Arena;
  readonly copy: Uint8Array;
  readonly arrays: TypedArray[];
}

/** Caches the staging buffers of small uploads, because a host loop repeats the same few sizes. */
export class Uploads implements Owned {
  readonly #device: Device;
  readonly #cache = new Map<string, StagingBuffer>();

  constructor(device: Device) {
    this.#device = device;
  }

  /** Calls `use` with a tensor for each input, which it may enqueue work on but not keep. */
  withTensors(
    call: string,
    inputs: readonly (Tensor | HostValues)[],
    use: (tensors: Tensor[]) => void,
  ): void {
    const fromHost = inputs.filter((input): input is HostValues => !(input instanceof Tensor));
    if (fromHost.length > 0 && this.#device.capturing) {
      throw new CaptureError(
        `${call} cannot take host values inside capture() or fork(). Pass tensors instead`,
      );
    }
    if (fromHost.length === 0) {
      use(inputs as Tensor[]);
      return;
    }
    const key = fromHost.map(({ dtype, array }) => `${dtype} ${array.length}`).join();
    const staging = this.#cache.get(key) ?? this.#createStaging(fromHost);
    try {
      for (const [index, { array }] of fromHost.entries()) staging.arrays[index].set(array as never);
      staging.arena.bytes.write(staging.copy);
      let next = 0;
      use(inputs.map((input) => (input instanceof Tensor ? input : staging.arena.tensors[next++])));
    } finally {
      this.#cacheOrFree(key, staging);
    }
  }

  dispose(): void {
    for (const { arena } of this.#cache.values()) arena.dispose();
    this.#cache.clear();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #createStaging(fromHost: readonly HostValues[]): StagingBuffer {
    const parts = fromHost.map(({ dtype, array }) => ({ dtype, shape: [array.length] }));
    const arena = new Arena(this.#device, parts);
    const copy = new Uint8Array(arena.bytes.size);
    return { arena, copy, arrays: arena.split(copy) };
  }

  #cacheOrFree(key: string, staging: StagingBuffer): void {
    if (this.#cache.has(key)) return;
    if (staging.copy.length > MAX_CACHED_BYTES) {
      staging.arena.dispose();
      return;
    }
    if (this.#cache.size === MAX_CACHED_BUFFERS) this.dispose();
    this.#cache.set(key, staging);
  }
}
