import { copy } from '../elementwise.ts';
import { Resource } from '../resource.ts';
import { expectTensor, type Tensor } from '../tensor.ts';
import { contentsOf } from './contents.ts';
import { optionalTensors, type Setting, type Stateful } from './stateful.ts';

/** A copy of a state on its own device, to go back to. It can be hashed, saved and loaded like the original. */
export class StateSnapshot extends Resource implements Stateful {
  readonly #source: Stateful;
  readonly #settings: Record<string, Setting>;
  readonly #pairs: { name: string; original: Tensor; kept: Tensor }[] = [];

  /** @internal */
  constructor(source: Stateful) {
    super();
    const { entries, settings } = contentsOf('snapshotState', source);
    this.#source = source;
    this.#settings = settings;
    try {
      for (const { name, dtype, shape, tensor } of entries) {
        const kept = this.own(tensor.device.tensor(dtype, shape));
        if (optionalTensors.has(tensor)) optionalTensors.add(kept);
        this.#pairs.push({ name, original: tensor, kept });
      }
      this.save();
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /** Enqueues a copy of the present state into the snapshot. It can be captured. */
  save(): void {
    this.#expectLive('save');
    for (const { original, kept } of this.#pairs) copy(original, kept);
  }

  /** Enqueues a copy of the snapshot back into the state. It can be captured. */
  restore(): void {
    this.#expectLive('restore');
    for (const { original, kept } of this.#pairs) copy(kept, original);
    this.#source.afterRestore?.();
  }

  state(): Record<string, Tensor> {
    return Object.fromEntries(this.#pairs.map(({ name, kept }) => [name, kept]));
  }

  settings(): Record<string, Setting> {
    return this.#settings;
  }

  // Before the first copy, so that a failure leaves nothing half done.
  #expectLive(call: string): void {
    for (const { name, original, kept } of this.#pairs) {
      expectTensor(`${call}: the snapshot`, kept);
      expectTensor(`${call}: the state's ${name}`, original);
    }
  }
}

/** Allocates a snapshot that holds the state as it is at this point of the stream. */
export function snapshotState(stateful: Stateful): StateSnapshot {
  return new StateSnapshot(stateful);
}
