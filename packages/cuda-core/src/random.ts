import { createHash } from 'node:crypto';
import { expectInteger, expectNumber, expectOptions, refuse } from './checks.ts';
import { type Device, expectDevice } from './device.ts';
import { type DType, sizeOf } from './dtype.ts';
import { addon } from './native.ts';
import { Resource } from './resource.ts';
import type { Stateful } from './state/stateful.ts';
import { expectAxis, expectTensor, type Tensor } from './tensor.ts';

interface Draw<D extends DType> {
  counter: Tensor<'u64'>;
  target: Tensor<D>;
}

const drawBits = addon.operation<Draw<'u32'> & { firstBlock: Seed }>('Random.bits');
const drawUniform = addon.operation<Draw<'f32'> & { low: number; high: number }>('Random.uniform');
const drawNormal = addon.operation<Draw<'f32'> & { mean: number; deviation: number }>('Random.normal');
const drawIntegers = addon.operation<Draw<IntegerDType> & { low: number; high: number }>('Random.integers');
const drawPermutation = addon.operation<Draw<IndexDType>>('Random.permutation');
const drawShuffle = addon.operation<Draw<DType> & { source: Tensor; length: number; inner: number }>(
  'Random.shuffle',
);

const SAVED_COUNTERS = 64;
const FLOAT_RANGE = { min: -3.4e38, max: 3.4e38 };
const INTEGER_RANGES = {
  i32: { min: -(2 ** 31), max: 2 ** 31 },
  u32: { min: 0, max: 2 ** 32 },
  i64: {},
  u64: { min: 0 },
  u8: { min: 0, max: 256 },
};
type IntegerDType = keyof typeof INTEGER_RANGES;
const INDEX_DTYPES = ['i32', 'u32'] as const;
type IndexDType = (typeof INDEX_DTYPES)[number];

/** A whole number from 0 to 2^64 - 1. */
export type Seed = number | bigint;

const hash64 = (text: string): bigint => createHash('sha256').update(text).digest().readBigUInt64LE();

const unseededCounts = new WeakMap<Device, Map<string | undefined, number>>();

// Counted per purpose, so that adding a buffer to a program does not change its networks' weights.
// Hashed, so that it does not coincide with a small seed that the user chose for another object.
function nextDefaultSeed(device: Device, purpose: string | undefined): bigint {
  const counts = unseededCounts.get(device) ?? new Map<string | undefined, number>();
  const index = counts.get(purpose) ?? 0;
  unseededCounts.set(device, counts.set(purpose, index + 1));
  return hash64(`default seed ${index}`);
}

function expectSeed(seed: Seed): bigint {
  const value = typeof seed === 'bigint' ? seed : BigInt(expectInteger('seed', seed, { min: 0 }));
  if (value !== BigInt.asUintN(64, value)) refuse('seed', 'from 0 to 2^64 - 1', seed);
  return value;
}

/** A Philox4x32-10 generator. It counts its calls on the device, so each run of a graph gets new numbers. */
export class Random extends Resource implements Stateful {
  /** The device whose tensors it fills. */
  readonly device: Device;
  /** The key, then the number of calls so far. Kernels take it as a `wl::RandomState`. */
  readonly counter: Tensor<'u64'>;
  /** Rows in which an operation can keep a copy of `counter`, so that its backward pass repeats its draws. */
  readonly savedCounters: Tensor<'u64'>;

  /**
   * Generators with the same seed and different purposes are independent. Without a seed, each generator gets a
   * stream of its own, which depends only on how many unseeded ones of its purpose the device has had before.
   */
  constructor(device: Device, seed?: Seed, purpose?: string) {
    super();
    this.device = expectDevice('Random: device', device);
    if (purpose !== undefined && typeof purpose !== 'string') refuse('Random: purpose', 'a string', purpose);
    const base = seed === undefined ? nextDefaultSeed(device, purpose) : expectSeed(seed);
    const key = purpose === undefined ? base : base ^ hash64(purpose);
    this.counter = this.own(device.from(new BigUint64Array([key, 0n])));
    this.savedCounters = this.own(device.tensor('u64', [SAVED_COUNTERS, 2]));
  }

  /** Fills with raw bits: four words for each value of Philox's counter, from `firstBlock` on. */
  bits(target: Tensor<'u32'>, firstBlock: Seed = 0): void {
    drawBits({ counter: this.counter, target, firstBlock });
  }

  /** Fills with values from `low` (0) up to, but never, `high` (1). Both back ends draw the same. */
  uniform(target: Tensor<'f32'>, range: { readonly low?: number; readonly high?: number } = {}): void {
    const { low = 0, high = 1 } = expectOptions('Random.uniform: range', range, ['low', 'high']);
    expectNumber('Random.uniform: low', low, FLOAT_RANGE);
    expectNumber('Random.uniform: high', high, { ...FLOAT_RANGE, min: low });
    drawUniform({ counter: this.counter, target, low, high });
  }

  /** Fills with normal values, by default of mean 0 and deviation 1. */
  normal(target: Tensor<'f32'>, options: { readonly mean?: number; readonly deviation?: number } = {}): void {
    const { mean = 0, deviation = 1 } = expectOptions('Random.normal: options', options, [
      'mean',
      'deviation',
    ]);
    expectNumber('Random.normal: mean', mean, FLOAT_RANGE);
    expectNumber('Random.normal: deviation', deviation, { ...FLOAT_RANGE, min: 0 });
    drawNormal({ counter: this.counter, target, mean, deviation });
  }

  /** Fills with whole numbers from `low` (0) up to, but never, `high`, each exactly as likely. */
  integers(target: Tensor<IntegerDType>, range: { readonly low?: number; readonly high: number }): void {
    const dtypes = Object.keys(INTEGER_RANGES) as IntegerDType[];
    const limits = INTEGER_RANGES[expectTensor('Random.integers: target', target, { dtype: dtypes }).dtype];
    const { low = 0, high } = expectOptions('Random.integers: range', range, ['low', 'high']);
    expectInteger('Random.integers: low', low, limits);
    expectInteger('Random.integers: high', high, { ...limits, min: low + 1 });
    drawIntegers({ counter: this.counter, target, low, high });
  }

  /** Fills each row of the last axis with 0 to its length - 1, in a random order of its own. */
  permutation(target: Tensor<IndexDType>): void {
    expectTensor('Random.permutation: target', target, { dtype: INDEX_DTYPES });
    drawPermutation({ counter: this.counter, target });
  }

  /**
   * Copies `source` to `target` in a random order along `axis` (0). Later axes move together, and each index of
   * the earlier ones gets an order of its own: the order that `permutation` would have drawn.
   */
  shuffle<D extends DType>(
    source: Tensor<D>,
    target: Tensor<D>,
    options: { readonly axis?: number } = {},
  ): void {
    const { dtype, shape } = expectTensor('Random.shuffle: source', source);
    expectTensor('Random.shuffle: target', target, { dtype, shape });
    const { axis: given = 0 } = expectOptions('Random.shuffle: options', options, ['axis']);
    const axis = expectAxis('Random.shuffle: axis', given, source);
    drawShuffle({
      counter: this.counter,
      source,
      target,
      length: shape[axis],
      inner: sizeOf(shape.slice(axis + 1)),
    });
  }

  state(): Record<string, Tensor> {
    return { counter: this.counter };
  }
}
