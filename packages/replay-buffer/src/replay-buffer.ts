import {
  ArgumentError,
  type Device,
  DisposedError,
  expectDevice,
  expectTensor,
  Random,
  Resource,
  refuse,
  type Setting,
  type Stateful,
  Tensor,
  zeroIfAbsent,
} from '@warpline/cuda-core';
import { SumTree, type TreeStorage } from '@warpline/per-tree';
import { addon } from './addon.ts';
import { Batch, type BatchOptions, type BatchRows, type Origin, origins } from './batch.ts';
import { type Layout, layoutOf } from './layout.ts';
import type { Fields, NStepOptions, ReplayOptions, SequenceOptions } from './options.ts';
import { type UpdateOptions, updateOf } from './priorities.ts';
import { type AddOptions, inputsOf, type Rows } from './rows.ts';
import { hostValues, Uploads, type Values } from './uploads.ts';

const runAdd = addon.operation('ReplayBuffer.add');
const runEndEpisodes = addon.operation('ReplayBuffer.endEpisodes');
const runClear = addon.operation('ReplayBuffer.clear');
const runSample = addon.operation('ReplayBuffer.sample');
const runGather = addon.operation('ReplayBuffer.gather');
const runUpdate = addon.operation('ReplayBuffer.updatePriorities');
const COUNTERS = addon.constant('counters');
const SIZE_COUNTER = addon.constant('sizeCounter');
const GAP_COUNTER = addon.constant('gapCounter');

const rowsHeld = (counters: BigUint64Array): number => Number(counters[SIZE_COUNTER] - counters[GAP_COUNTER]);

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
  /** The most rows held, over all environments. */
  readonly capacity: number;
  /** The rows in each added step. */
  readonly envs: number;
  /** The stored priorities of a prioritized buffer, to read: `tree.priorities`, `tree.total()`. */
  readonly tree: SumTree | undefined;
  readonly #layout: Layout;
  readonly #random: Random;
  readonly #uploads: Uploads;
  readonly #stored = new Map<string | undefined, Tensor>();
  readonly #ring: {
    counters: Tensor<'u64'>;
    slotFlags: Tensor<'u8'>;
    capacity: number;
    envs: number;
    length: number;
  };
  readonly #priorities: { tree: TreeStorage; largest: Tensor<'f32'> } | undefined;
  readonly #state: Record<string, Tensor>;

  /** Allocates room for every row at once. The buffer starts empty. */
  constructor(device: Device, options: ReplayOptions<F, N, S>) {
    super();
    this.device = expectDevice('ReplayBuffer: device', device);
    this.#layout = layoutOf(options as unknown as ReplayOptions);
    const { capacity, envs, fields, length = 1, prioritized } = this.#layout;
    this.capacity = capacity;
    this.envs = envs;
    try {
      this.#random = this.own(new Random(device, options.seed, 'replay-buffer'));
      this.#uploads = this.own(new Uploads(device));
      this.#ring = {
        counters: this.own(device.tensor('u64', [COUNTERS])),
        slotFlags: this.own(device.tensor('u8', [capacity])),
        capacity,
        envs,
        length,
      };
      for (const { name, store, shape } of fields) {
        this.#stored.set(name, this.own(device.tensor(store, [capacity, ...shape])));
      }
      // The tree's own generator is never used, so it must not take one of the device's default streams.
      this.tree = prioritized && this.own(new SumTree(device, { capacity, seed: 0 }));
      this.#priorities = this.tree && {
        tree: this.tree.storage,
        largest: this.own(device.from(Float32Array.of(1, 0))),
      };
      this.#state = this.#nameState();
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /** Allocates the tensors for `size` draws. They are yours to dispose of, and can be filled again and again. */
  createBatch(size: number, options: BatchOptions<F> = {}): Batch<F, N, S> {
    this.#expectLive('createBatch');
    return new Batch(this.device, this.#layout, size, options);
  }

  /**
   * Adds one row or many, oldest first: [rows, …], or [steps, envs, …] with several environments. They get the
   * largest recent priority. Outside a capture, a field may also be a typed array, an array or a number.
   */
  add(rows: Rows<F>, options: AddOptions = {}): void {
    this.#expectLive('add');
    const { count, inputs } = inputsOf(this.device, this.#layout, rows, options);
    this.#uploads.withTensors('ReplayBuffer.add', inputs, (tensors) => {
      const fields = this.#layout.fields.map(({ name }, index) => ({
        ring: this.#stored.get(name),
        outer: tensors[index],
        fromLastStep: false,
      }));
      runAdd({
        ring: this.#ring,
        fields,
        rows: count,
        keep: tensors[fields.length],
        priorities: this.#priorities,
      });
    });
  }

  /**
   * Cuts off every environment's episode at its newest row, as a truncation would. Call it when the environments
   * start afresh, such as after loading a saved buffer, so that no return or sequence joins old rows to new ones.
   */
  endEpisodes(): void {
    this.#expectLive('endEpisodes');
    runEndEpisodes({ ring: this.#ring });
  }

  /** Fills the batch with new draws, their weights and their rows. With nothing to draw, it raises a fault. */
  sample(batch: Batch<F, N, S>): void {
    const byPriority = this.tree && { tree: this.tree.storage, beta: this.#layout.prioritized?.beta };
    runSample(this.#filling('sample', batch, { byPriority }));
  }

  /** Fills the batch with the rows in these slots. A slot that `sample` could not draw raises a fault. */
  gather(batch: Batch<F, N, S>, indices: Tensor<'i32'> | Values): void {
    this.#originOf('gather', batch);
    const label = 'ReplayBuffer.gather: indices';
    const { size } = batch;
    const input =
      indices instanceof Tensor
        ? expectTensor(label, indices, { dtype: 'i32', size, device: this.device })
        : hostValues(label, 'i32', indices);
    if (!(input instanceof Tensor) && input.array.length !== size) refuse(label, `${size} slots`, indices);
    this.#uploads.withTensors('ReplayBuffer.gather', [input], ([given]) => {
      runGather(this.#filling('gather', batch, { given }));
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
    const origin = this.#originOf('updatePriorities', batch);
    if (!this.#layout.prioritized) {
      throw new ArgumentError(
        'ReplayBuffer.updatePriorities needs a buffer made with the prioritized option',
      );
    }
    const { alpha, epsilon } = this.#layout.prioritized;
    const { inputs, diversity } = updateOf(this.device, origin, errors, options);
    this.#uploads.withTensors('ReplayBuffer.updatePriorities', inputs, (tensors) => {
      runUpdate({
        ring: this.#ring,
        priorities: this.#priorities,
        stamp: tensors[0],
        indices: tensors[1],
        errors: tensors[2],
        alpha,
        epsilon,
        diversity: diversity && { ...diversity, actions: tensors[3] },
      });
    });
  }

  /** Forgets every row, and starts the largest priority and beta's schedule again. The random draws go on. */
  clear(): void {
    this.#expectLive('clear');
    runClear({ ring: this.#ring, priorities: this.#priorities });
  }

  /** The number of rows held, once earlier work is done. */
  size(): Promise<number> {
    this.#expectLive('size');
    return this.#ring.counters.read().then(rowsHeld);
  }

  /** As `size`, but blocks the event loop. */
  sizeSync(): number {
    this.#expectLive('sizeSync');
    return rowsHeld(this.#ring.counters.readSync());
  }

  state(): Record<string, Tensor> {
    return { ...this.#state };
  }

  /** What gives stored rows and priorities their meaning. Beta and `nStep` may differ from a saved buffer's. */
  settings(): Record<string, Setting> {
    const { capacity, envs, fields, length = 1, prioritized } = this.#layout;
    return {
      capacity,
      envs,
      dtypes: Object.fromEntries(fields.map(({ name, dtype }) => [name, dtype])),
      prioritized: prioritized
        ? { alpha: prioritized.alpha, epsilon: prioritized.epsilon, sequenceLength: length }
        : false,
    };
  }

  afterRestore(): void {
    this.tree?.rebuild();
  }

  // Files saved by version 0.1 lack the tensors that are marked here.
  #nameState(): Record<string, Tensor> {
    const { counters, slotFlags } = this.#ring;
    return {
      ...Object.fromEntries([...this.#stored].map(([name, tensor]) => [`fields.${name}`, tensor])),
      counters: counters.rows(0, GAP_COUNTER),
      gaps: zeroIfAbsent(counters.rows(GAP_COUNTER)),
      slotFlags: zeroIfAbsent(slotFlags),
      random: this.#random.counter,
      ...(this.#priorities && {
        priorities: this.tree?.priorities,
        largestPriority: this.#priorities.largest.rows(0, 1),
        previousLargestPriority: zeroIfAbsent(this.#priorities.largest.rows(1)),
      }),
    };
  }

  #expectLive(call: string): void {
    if (this.disposed) throw new DisposedError(`ReplayBuffer.${call}: the buffer has been disposed`);
  }

  #originOf(call: string, batch: object): Origin {
    this.#expectLive(call);
    const origin = origins.get(batch);
    const takesReads = call === 'updatePriorities';
    if (origin?.layout !== this.#layout || !(takesReads || batch instanceof Batch)) {
      const expected = `from this buffer's createBatch()${takesReads ? ', or a read() of one' : ''}`;
      return refuse(`ReplayBuffer.${call}: batch`, expected, batch);
    }
    if (batch instanceof Batch && batch.disposed)
      throw new DisposedError(`ReplayBuffer.${call}: batch has been disposed`);
    return origin;
  }

  // The arguments that `sample` and `gather` share. `source` says where the slots come from.
  #filling(call: string, batch: Batch<F, N, S>, source: object): Record<string, unknown> {
    const { stamp } = this.#originOf(call, batch);
    const { indices, weights, returns, discounts, lengths, mask } = batch;
    const { fields, nStep, terminated, boundaries } = this.#layout;
    const endFlags = boundaries.filter(({ kind }) => kind !== 'start').map(({ name }) => name);
    const ofLastStep = [terminated, ...endFlags, ...(nStep?.next ?? [])];
    const steps = {
      n: nStep?.n ?? 1,
      terminated: this.#stored.get(terminated),
      boundaries: boundaries.map(({ name, kind }) => ({
        flags: this.#stored.get(name),
        marksStart: kind === 'start',
        isInverted: kind === 'continuation',
      })),
      nStep: nStep && { rewards: this.#stored.get(nStep.reward), gamma: nStep.gamma, returns, discounts },
      sequences: lengths && { lengths, mask },
    };
    return {
      choice: { ring: this.#ring, counter: this.#random.counter, stamp, indices, weights, steps, ...source },
      fields: fields.map(({ name }) => ({
        ring: this.#stored.get(name),
        outer: batch.fields[name],
        fromLastStep: ofLastStep.includes(name),
      })),
    };
  }
}
