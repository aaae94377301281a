// The random state of a network's dropout layers, and the calls that run them.
import { copy, type Device, Random, Resource, type Seed, type Tensor } from '@warpline/cuda-core';
import { addon } from './addon.ts';
import type { LayerNode } from './layer-graph.ts';
import type { NativeMatrix, PerMember } from './members.ts';

/** `Dropout` in native/dropout.h. */
interface NativeDropout {
  readonly input: NativeMatrix;
  readonly output: NativeMatrix;
  readonly keys: Tensor<'u64'>;
  readonly layer: number;
  readonly rate?: number;
  readonly calls?: Tensor<'u64'>;
  readonly savedCall: Tensor<'u64'>;
}

const run = addon.operation<NativeDropout>('dropout');

/** One dropout layer of one pass. Each function returns another, which enqueues the work. */
export type BoundDropout = Record<
  'forward' | 'backward',
  (input: PerMember, output: PerMember) => () => void
>;

/** A random key for each member, and the number of forward calls of each dropout layer. */
export class DropoutState extends Resource {
  readonly #nodes: readonly LayerNode[];
  readonly #keys: Tensor<'u64'>;
  readonly #calls: Tensor<'u64'>;

  private constructor(nodes: readonly LayerNode[], keys: Tensor<'u64'>, calls: Tensor<'u64'>) {
    super();
    this.#nodes = nodes;
    this.#keys = this.own(keys);
    this.#calls = this.own(calls);
  }

  /** Returns nothing if no node is a dropout. */
  static of(
    device: Device,
    all: readonly LayerNode[],
    seeds: readonly (Seed | undefined)[],
  ): DropoutState | undefined {
    const nodes = all.filter(({ kind }) => kind === 'dropout');
    if (nodes.length === 0) return undefined;
    const keys = device.tensor('u64', [seeds.length]);
    for (const [member, seed] of seeds.entries()) {
      using random = new Random(device, seed, 'dropout');
      copy(random.counter.rows(0, 1), keys.rows(member, member + 1));
    }
    return new DropoutState(nodes, keys, device.tensor('u64', [nodes.length]));
  }

  /** A view of one member's state. */
  member(index: number): DropoutState {
    return new DropoutState(this.#nodes, this.#keys.rows(index, index + 1), this.#calls.rows(0));
  }

  /** Binds a layer to `savedCall`, where a forward pass leaves its number for the backward pass. */
  bind({ name, rate }: LayerNode, savedCall: Tensor<'u64'>): BoundDropout {
    const layer = this.#nodes.findIndex((node) => node.name === name);
    const shared = { keys: this.#keys, layer, rate, savedCall };
    const planner =
      (calls?: Tensor<'u64'>): BoundDropout['forward'] =>
      (input, output) => {
        const call = { ...shared, calls, input: input.native, output: output.native };
        return () => run(call);
      };
    return { forward: planner(this.#calls.rows(layer, layer + 1)), backward: planner() };
  }

  /** The tensors to save. */
  state(): Record<string, Tensor> {
    return { dropoutKeys: this.#keys, dropoutCalls: this.#calls };
  }
}
