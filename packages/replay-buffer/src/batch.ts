import {
  ArgumentError,
  CaptureError,
  copy,
  type Device,
  expectInteger,
  expectOptions,
  Resource,
  type Tensor,
  type TypedArray,
} from '@warpline/cuda-core';
import { Arena, type Part } from './arena.ts';
import type { Layout } from './layout.ts';
import type { Fields, GatheredType } from './options.ts';
import { expectRows } from './rows.ts';

/** A `Value` if the buffer has the option, and undefined if not. */
export type With<Option, Value> = Option extends undefined ? undefined : Value;

/** Options of `ReplayBuffer.createBatch`. */
export interface BatchOptions<F extends Fields> {
  /** Tensors or views of your own to gather fields into. The batch allocates the rest. */
  readonly into?: { readonly [Name in keyof F]?: Tensor<GatheredType<F, Name>> };
}

/** A batch on the host, from `batch.read()`. Give it to `updatePriorities` whenever the errors are ready. */
export interface BatchRows<F extends Fields = Fields, N = undefined, S = undefined> {
  /** Each field's values, flat, one draw after another. */
  readonly fields: { readonly [Name in keyof F]: TypedArray<GatheredType<F, Name>> };
  /** The slot of each draw. */
  readonly indices: Int32Array;
  /** The importance weight of each draw. */
  readonly weights: Float32Array;
  /** With `nStep`: the discounted sums of rewards. */
  readonly returns: With<N, Float32Array>;
  /** With `nStep`: what to multiply the next state's value by. */
  readonly discounts: With<N, Float32Array>;
  /** With `sequence`: the number of steps in each draw before its episode ends. */
  readonly lengths: With<S, Int32Array>;
  /** With `sequence`: 1 on real steps, and 0 after an episode's end. */
  readonly mask: With<S, Float32Array>;
}

/** Identifies the rows of a batch: its buffer, its slots, and how many rows had been written when it was drawn. */
export interface BatchSource {
  readonly layout: Layout;
  readonly writtenAtDraw: Tensor | TypedArray;
  readonly indices: Tensor | TypedArray;
}

/** The source of every batch, and of every result of `batch.read()`. */
export const batchSources: WeakMap<object, BatchSource> = new WeakMap();

function outputsOf({ nStep, length }: Layout, size: number, axes: number[]): Record<string, Part> {
  const perStep: Part = { dtype: 'f32', shape: axes };
  return {
    writtenAtDraw: { dtype: 'u64', shape: [1] },
    indices: { dtype: 'i32', shape: [size] },
    weights: { dtype: 'f32', shape: [size] },
    ...(nStep && { returns: perStep, discounts: perStep }),
    ...(length && { lengths: { dtype: 'i32', shape: [size] }, mask: perStep }),
  };
}

function targetsOf(
  device: Device,
  { fields }: Layout,
  axes: number[],
  options: BatchOptions<Fields>,
): (Tensor | undefined)[] {
  const { into = {} } = expectOptions('ReplayBuffer.createBatch: options', options, ['into']);
  const label = 'ReplayBuffer.createBatch: into';
  const given = new Map(
    Object.entries(
      expectOptions(
        label,
        into,
        fields.map(({ name }) => name),
      ),
    ),
  );
  const fits = (leading: readonly number[]): boolean => leading.join() === axes.join();
  return fields.map((field) => {
    const target = given.get(field.name);
    return target === undefined
      ? undefined
      : expectRows(`${label}.${field.name}`, target, device, { field: field.gathered, axes, fits });
  });
}

/** The tensors that `sample` and `gather` fill. Their shape is [size, …], or [size, length, …] with sequences. */
export class Batch<F extends Fields = Fields, N = undefined, S = undefined> extends Resource {
  /** The number of draws. */
  readonly size: number;
  /** Each field as [size, ...], or [size, length, ...] with `sequence`. */
  readonly fields: { readonly [Name in keyof F]: Tensor<GatheredType<F, Name>> };
  /** Each draw's slot. */
  readonly indices: Tensor<'i32'>;
  /** Importance weights. All are 1 after a uniform draw or a `gather`. */
  readonly weights: Tensor<'f32'>;
  /** With `nStep`: the discounted sum of up to n rewards. */
  readonly returns: With<N, Tensor<'f32'>>;
  /** With `nStep`: what to multiply the next state's value by. 0 after a termination. */
  readonly discounts: With<N, Tensor<'f32'>>;
  /** With `sequence`: the number of steps up to the episode's end. Later steps are zeros. */
  readonly lengths: With<S, Tensor<'i32'>>;
  /** With `sequence`: 1 for each of those steps, and 0 after them. */
  readonly mask: With<S, Tensor<'f32'>>;
  readonly #layout: Layout;
  readonly #arena: Arena;
  readonly #outputs: string[];
  readonly #targets: (Tensor | undefined)[];

  /** @internal */
  constructor(device: Device, layout: Layout, size: number, options: BatchOptions<Fields>) {
    super();
    if (!layout?.fields)
      throw new ArgumentError('A Batch cannot be constructed directly. Call buffer.createBatch()');
    this.size = expectInteger('ReplayBuffer.createBatch: size', size, { min: 1, below: 2 ** 31 });
    const axes = layout.length ? [size, layout.length] : [size];
    const outputs = outputsOf(layout, size, axes);
    this.#layout = layout;
    this.#outputs = Object.keys(outputs);
    this.#targets = targetsOf(device, layout, axes, options);
    const fields = layout.fields.map(({ gathered: { dtype, shape } }, index) => ({
      dtype,
      shape: this.#targets[index]?.shape ?? [...axes, ...shape],
    }));
    this.#arena = this.own(new Arena(device, [...fields, ...Object.values(outputs)]));
    const { writtenAtDraw, ...named } = this.#name(
      this.#arena.tensors.map((own, index) => this.#targets[index] ?? own),
    );
    const tensors = named as unknown as this;
    this.fields = tensors.fields;
    this.indices = tensors.indices;
    this.weights = tensors.weights;
    this.returns = tensors.returns;
    this.discounts = tensors.discounts;
    this.lengths = tensors.lengths;
    this.mask = tensors.mask;
    batchSources.set(this, { layout, writtenAtDraw, indices: this.indices });
  }

  /** Reads the whole batch in one transfer, once the work enqueued before this call is done. */
  read(): Promise<BatchRows<F, N, S>> {
    return this.#collect('read')
      .read()
      .then((bytes) => this.#rowsOf(bytes));
  }

  /** Like `read`, but blocks the event loop. */
  readSync(): BatchRows<F, N, S> {
    return this.#rowsOf(this.#collect('readSync').readSync());
  }

  #collect(call: string): Tensor<'u8'> {
    const { bytes, tensors } = this.#arena;
    if (bytes.device.capturing)
      throw new CaptureError(`Batch.${call}() cannot be called inside capture() or fork()`);
    for (const [index, target] of this.#targets.entries()) if (target) copy(target, tensors[index]);
    return bytes;
  }

  #rowsOf(bytes: Uint8Array): BatchRows<F, N, S> {
    const { writtenAtDraw, ...named } = this.#name(this.#arena.split(bytes));
    const rows = named as unknown as BatchRows<F, N, S>;
    // A copy, so that the caller may sort the indices or hand the arrays to a worker.
    batchSources.set(rows, {
      layout: this.#layout,
      writtenAtDraw: writtenAtDraw.slice(),
      indices: rows.indices.slice(),
    });
    return rows;
  }

  #name<Item>(items: readonly Item[]): { writtenAtDraw: Item; fields: Record<string, Item> } {
    const { fields } = this.#layout;
    const outputs = Object.fromEntries(
      this.#outputs.map((name, index) => [name, items[fields.length + index]]),
    );
    const named = Object.freeze(Object.fromEntries(fields.map(({ name }, index) => [name, items[index]])));
    return { ...outputs, writtenAtDraw: outputs.writtenAtDraw, fields: named };
  }
}
