import {
  type Device,
  type DType,
  expectBoolean,
  expectDevice,
  expectInteger,
  expectOptions,
  expectTensor,
  Random,
  Resource,
  type Seed,
  type Stateful,
  type Tensor,
} from '@warpline/cuda-core';
import {
  runFind,
  runGet,
  runMinimum,
  runRebuild,
  runSample,
  runSet,
  runTotal,
  SPARE_SUMS,
  type TreeStorage,
} from './operations.ts';

/** Options of `new SumTree`. */
export interface SumTreeOptions {
  /** The number of slots, from 1 to 2^31 - 1. */
  readonly capacity: number;
  /** Seeds `sample`. Without it, each tree on a device gets a random stream of its own. */
  readonly seed?: Seed;
  /** Also keeps the smallest positive priority up to date, for `writeMinimum`. */
  readonly trackMinimum?: boolean;
}

/** Options of `SumTree.sample`. */
export interface SampleOptions {
  /** True, the default, splits the total into equal parts and draws once from each. False draws independently. */
  readonly stratified?: boolean;
  /** Receives each drawn slot's priority. */
  readonly priorities?: Tensor<'f32'>;
}

/** Holds a priority for each slot, and draws slots in proportion to it. Every priority starts at 0. */
export class SumTree extends Resource implements Stateful {
  /** The device that holds the tree. */
  readonly device: Device;
  /** The number of slots. */
  readonly capacity: number;
  /** Every slot's priority. After writing to it yourself, call `rebuild()`. */
  readonly priorities: Tensor<'f32'>;
  /** Its memory, for kernels of your own. */
  readonly storage: TreeStorage;
  readonly #random: Random;
  readonly #total: Tensor<'f64'>;

  /** Allocates a tree of `options.capacity` empty slots. */
  constructor(device: Device, options: SumTreeOptions) {
    super();
    this.device = expectDevice('SumTree: device', device);
    const {
      capacity,
      seed,
      trackMinimum = false,
    } = expectOptions('SumTree: options', options, ['capacity', 'seed', 'trackMinimum']);
    expectBoolean('SumTree: trackMinimum', trackMinimum);
    this.capacity = expectInteger('SumTree: capacity', capacity, { min: 1, below: 2 ** 31 });
    try {
      this.#random = this.own(new Random(device, seed, 'per-tree'));
      this.#total = this.own(device.tensor('f64', [1]));
      // Leaves are read eight at a time, and each level of sums is at most an eighth of the one below.
      const leaves = this.own(device.tensor('f32', [Math.ceil(capacity / 8) * 8]));
      const sums = this.own(device.tensor('f64', [Math.floor(capacity / 7) + SPARE_SUMS]));
      const minima = trackMinimum ? this.own(device.tensor('f32', sums.shape)) : undefined;
      this.storage = Object.freeze({ leaves, sums, minima, capacity });
      this.priorities = leaves.rows(0, capacity);
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /**
   * Sets the priorities of some slots. If a slot is named twice, the last one wins. An index out of range, or a
   * priority that is negative or not finite, is skipped and raises a fault.
   */
  set(indices: Tensor<'i32'>, priorities: Tensor<'f32'>): void {
    const { size } = this.#expect('set: indices', indices, 'i32');
    this.#expect('set: priorities', priorities, 'f32', size);
    runSet({ tree: this.storage, indices, priorities });
  }

  /** Fills `priorities` with those of the slots in `indices`. */
  get(indices: Tensor<'i32'>, priorities: Tensor<'f32'>): void {
    const { size } = this.#expect('get: indices', indices, 'i32');
    this.#expect('get: priorities', priorities, 'f32', size);
    runGet({ tree: this.storage, indices, priorities });
  }

  /** Fills `indices` with the slot that owns each mass. Past the total, it is the last positive slot. */
  find(masses: Tensor<'f32' | 'f64'>, indices: Tensor<'i32'>): void {
    const { size } = this.#expect('find: masses', masses, ['f32', 'f64']);
    this.#expect('find: indices', indices, 'i32', size);
    runFind({ tree: this.storage, masses, indices });
  }

  /** Fills `indices` with slots drawn in proportion to their priorities. A total of 0 raises a fault. */
  sample(indices: Tensor<'i32'>, options: SampleOptions = {}): void {
    const { size } = this.#expect('sample: indices', indices, 'i32');
    const { stratified = true, priorities } = expectOptions('SumTree.sample: options', options, [
      'stratified',
      'priorities',
    ]);
    expectBoolean('SumTree.sample: stratified', stratified);
    if (priorities !== undefined) this.#expect('sample: priorities', priorities, 'f32', size);
    runSample({ tree: this.storage, counter: this.#random.counter, indices, priorities, stratified });
  }

  /** Recomputes every sum in one pass, from a new priority for each slot or else from `this.priorities`. */
  rebuild(priorities?: Tensor<'f32'>): void {
    if (priorities !== undefined) this.#expect('rebuild: priorities', priorities, 'f32', this.capacity);
    runRebuild({ tree: this.storage, priorities: priorities === this.priorities ? undefined : priorities });
  }

  /** Writes the sum of all priorities to a one-element tensor. Unlike `total()`, it can be captured. */
  writeTotal(total: Tensor<'f64'>): void {
    runTotal({
      tree: this.storage,
      total: this.#expect('writeTotal: total', total, 'f64', 1),
      isMinimum: false,
    });
  }

  /** With `trackMinimum`: writes the smallest positive priority, or 0 if there is none, to a one-element tensor. */
  writeMinimum(minimum: Tensor<'f64'>): void {
    runMinimum({
      tree: this.storage,
      total: this.#expect('writeMinimum: minimum', minimum, 'f64', 1),
      isMinimum: true,
    });
  }

  /** The sum of all priorities, once earlier work is done. */
  total(): Promise<number> {
    runTotal({ tree: this.storage, total: this.#total, isMinimum: false });
    return this.#total.read().then(([total]) => total);
  }

  /** Like `total`, but blocks the event loop. */
  totalSync(): number {
    runTotal({ tree: this.storage, total: this.#total, isMinimum: false });
    return this.#total.readSync()[0];
  }

  state(): Record<string, Tensor> {
    return { priorities: this.priorities, random: this.#random.counter };
  }

  afterRestore(): void {
    this.rebuild();
  }

  #expect<D extends DType>(label: string, value: unknown, dtype: D | D[], size?: number): Tensor<D> {
    return expectTensor(`SumTree.${label}`, value, { dtype, size, device: this.device });
  }
}
