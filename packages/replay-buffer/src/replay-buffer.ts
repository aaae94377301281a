import {
  ArgumentError,
  type Device,
  DisposedError,
  expectDevice,
  expectTensor,
  Resource,
  refuse,
  type Setting,
  type Stateful,
  Tensor,
} from '@warpline/cuda-core';
import type { SumTree } from '@warpline/per-tree';
import { Batch, type BatchOptions, type BatchRows, type BatchSource, batchSources } from './batch.ts';
import { type Layout, layoutOf } from './layout.ts';
import {
  runAdd,
  runClear,
  runEndEpisodes,
  runGather,
  runSample,
  runUpdate,
  type Sample,
  type SlotOptions,
} from './operations.ts';
import type { Fields, NStepOptions, ReplayOptions, SequenceOptions } from './options.ts';
import { type UpdateOptions, updateOf } from './priorities.ts';
import { type AddOptions, inputsOf, type Rows } from './rows.ts';
import { rowsHeld, Storage } from './storage.ts';
import { hostValues, Uploads, type Values } from './uploads.ts';

/** A ring of rows with named fields, drawn uniformly or by priority. New rows replace the oldest. */
export class ReplayBuffer<
    F extends Fields = Fields,
    N extends NStepOptions | undefined = undefined,
    S extends SequenceOptions | undefined = undefined,
  >
  extends Resource
  implements Stateful
{
  /** The device that holds the rows. */
  readonly device: Device;
  /** The maximum number of rows, over all environments. */
  readonly capacity: number;
  /** The number of environments, and so of rows in each added step. */
  readonly envs: number;
  /** The stored priorities of a prioritized buffer. Read them with `tree.priorities` or `tree.total()`. */
  readonly tree: SumTree | undefined;
  readonly #layout: Layout;
  readonly #storage: Storage;
  readonly #uploads: Uploads;

  /** Allocates room for every row at once. The buffer starts empty. */
  constructor(device: Device, options: ReplayOptions<F, N, S>) {
    super();
    this.device = expectDevice('ReplayBuffer: device', device);
    this.#layout = layoutOf(options as unknown as ReplayOptions);
    this.capacity = this.#layout.capacity;
    this.envs = this.#layout.envs;
    this.#storage = this.own(new Storage(device, this.#layout, options.seed));
    this.#uploads = this.own(new Uploads(device));
    this.tree = this.#storage.tree;
  }

  /** Allocates the tensors for `size` draws. They are yours to dispose of, and can be refilled. */
  createBatch(size: number, options: BatchOptions<F> = {}): Batch<F, N, S> {
    this.#expectLive('createBatch');
    return new Batch(this.device, this.#layout, size, options);
  }

  /**
   * Adds one row or many, oldest first: [rows, …], or [steps, envs, …] with several environments. They get the
   * largest recent priority, unless `errors` is given. Outside a capture, a field may also be a typed array, an array or a number.
   */
  add(rows: Rows<F>, options: AddOptions = {}): void {
    this.#expectLive('add');
    const { count, inputs } = inputsOf(this.device, this.#layout, rows, options);
    this.#uploads.withTensors('ReplayBuffer.add', inputs, (tensors) => {
      const { ring, priorities, frames, episodes } = this.#storage;
      const { fields, prioritized } = this.#layout;
      const extra = tensors.slice(fields.length);
      const keep = options.keep === undefined ? undefined : extra.shift();
      const errors = prioritized && extra[0] && { values: extra[0], formula: prioritized };
      runAdd({
        ring,
        fields: this.#storage.pair(tensors, 'add'),
        rows: count,
        keep,
        priorities,
        errors,
        frames,
        episodes,
      });
    });
  }

  /**
   * Cuts off every environment's episode at its newest row, as a truncation would. Call it when the environments
   * start afresh, such as after loading a saved buffer, so that no return or sequence joins old rows to new ones.
   */
  endEpisodes(): void {
    this.#expectLive('endEpisodes');
    runEndEpisodes({ ring: this.#storage.ring });
  }

  /** Fills the batch with new draws, their weights and their rows. With nothing to draw, it raises a fault. */
  sample(batch: Batch<F, N, S>): void {
    runSample(this.#sampleArguments('sample', batch, this.#storage.sampling));
  }

  /** Fills the batch with the rows in these slots. A slot that `sample` could not draw raises a fault. */
  gather(batch: Batch<F, N, S>, indices: Tensor<'i32'> | Values): void {
    this.#sourceOf('gather', batch);
    const label = 'ReplayBuffer.gather: indices';
    const { size } = batch;
    const input =
      indices instanceof Tensor
        ? expectTensor(label, indices, { dtype: 'i32', size, device: this.device })
        : hostValues(label, 'i32', indices);
    if (!(input instanceof Tensor) && input.array.length !== size) refuse(label, `${size} slots`, indices);
    this.#uploads.withTensors('ReplayBuffer.gather', [input], ([given]) => {
      runGather(this.#sampleArguments('gather', batch, { given, coversStarts: false }));
    });
  }

  /**
   * Stores `min(|error| + epsilon, 1e6) ^ alpha` for each draw of a batch, or of an earlier `batch.read()`. Rows
   * that have been overwritten since are left alone, and of two errors for one row the later wins.
   */
  updatePriorities(
    batch: Batch<F, N, S> | BatchRows<F, N, S>,
    errors: Tensor<'f32'> | Values,
    options: UpdateOptions = {},
  ): void {
    const source = this.#sourceOf('updatePriorities', batch);
    const priorities = this.#storage.priorities;
    if (!priorities || !this.#layout.prioritized) {
      throw new ArgumentError(
        'ReplayBuffer.updatePriorities needs a buffer made with the prioritized option',
      );
    }
    const formula = this.#layout.prioritized;
    const { inputs, diversity } = updateOf(this.device, source, errors, options);
    this.#uploads.withTensors('ReplayBuffer.updatePriorities', inputs, (tensors) => {
      runUpdate({
        ring: this.#storage.ring,
        priorities,
        writtenAtDraw: tensors[0],
        indices: tensors[1],
        errors: tensors[2],
        formula,
        diversity: diversity && { ...diversity, actions: tensors[3] },
      });
    });
  }

  /** Removes every row, and resets the entry priority and beta's schedule. The random generator is not reset. */
  clear(): void {
    this.#expectLive('clear');
    runClear({ ring: this.#storage.ring, priorities: this.#storage.priorities });
  }

  /** The number of rows held, once earlier work is done. */
  size(): Promise<number> {
    this.#expectLive('size');
    return this.#storage.ring.counters.read().then(rowsHeld);
  }

  /** Like `size`, but blocks the event loop. */
  sizeSync(): number {
    this.#expectLive('sizeSync');
    return rowsHeld(this.#storage.ring.counters.readSync());
  }

  state(): Record<string, Tensor> {
    return { ...this.#storage.state };
  }

  /** The options that a saved buffer must share with this one. Beta and `nStep` may differ. */
  settings(): Record<string, Setting> {
    const { capacity, envs, fields, frames, length = 1, prioritized } = this.#layout;
    return {
      capacity,
      envs,
      dtypes: Object.fromEntries(fields.map(({ name, dtype }) => [name, dtype])),
      prioritized: prioritized
        ? { alpha: prioritized.alpha, epsilon: prioritized.epsilon, sequenceLength: length }
        : false,
      ...(frames && {
        frames: Object.fromEntries(
          fields
            .filter(({ holdsFrames }) => holdsFrames)
            .map(({ name, nextOf = null, stack = 1 }) => [name, { stack, nextOf }]),
        ),
      }),
    };
  }

  afterRestore(): void {
    this.tree?.rebuild();
  }

  #expectLive(call: string): void {
    if (this.disposed) throw new DisposedError(`ReplayBuffer.${call}: the buffer has been disposed`);
  }

  #sourceOf(call: string, batch: object): BatchSource {
    this.#expectLive(call);
    const source = batchSources.get(batch);
    const takesReads = call === 'updatePriorities';
    if (source?.layout !== this.#layout || !(takesReads || batch instanceof Batch)) {
      const expected = `from this buffer's createBatch()${takesReads ? ', or the result of reading one' : ''}`;
      return refuse(`ReplayBuffer.${call}: batch`, expected, batch);
    }
    if (batch instanceof Batch && batch.disposed)
      throw new DisposedError(`ReplayBuffer.${call}: batch has been disposed`);
    return source;
  }

  // The arguments that `sample` and `gather` share. `slotOptions` says where the slots come from.
  #sampleArguments(call: string, batch: Batch<F, N, S>, slotOptions: SlotOptions): Sample {
    // Only the source of a read holds arrays, and `sample` and `gather` take no reads.
    const writtenAtDraw = this.#sourceOf(call, batch).writtenAtDraw as Tensor;
    const { indices, weights, returns, discounts, lengths, mask } = batch;
    const { fields, nStep } = this.#layout;
    const { ring, random, episodes, frames, rings } = this.#storage;
    const steps = {
      n: nStep?.n ?? 1,
      episodes,
      frames,
      nStep: nStep &&
        returns &&
        discounts && { rewards: rings[nStep.reward], gamma: nStep.gamma, returns, discounts },
      sequences: lengths && mask && { lengths, mask },
    };
    return {
      batch: { ring, counter: random.counter, writtenAtDraw, indices, weights, steps, ...slotOptions },
      fields: this.#storage.pair(
        fields.map(({ name }) => batch.fields[name]),
        'gather',
      ),
    };
  }
}
