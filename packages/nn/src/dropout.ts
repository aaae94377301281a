// The random state of a network's dropout layers, and the calls that run them.
import { copy, type Device, fill, Random, Resource, type Seed, type Tensor } from '@warpline/cuda-core';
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

// A key is used in three ways, and each has its own range of call numbers so that no draw is repeated. Passes of
// the whole network count from 0.
const FIRST_CLONE_CALL = 2n ** 62n;
const FIRST_MEMBER_CALL = 2n ** 63n;

interface Streams {
  /** One per member. */
  readonly keys: Tensor<'u64'>;
  /** The number of each dropout layer's next forward call. */
  readonly calls: Tensor<'u64'>;
  /** With members: the `calls` of each member when it is used alone, so that it does not disturb the others. */
  readonly memberCalls?: Tensor<'u64'>;
}

/** The random streams of a network's dropout layers. */
export class DropoutState extends Resource {
  readonly #nodes: readonly LayerNode[];
  readonly #streams: Streams;
  /** Shared with the views of members, so that no two clones get the same number. */
  readonly #clones: { count: bigint };

  private constructor(nodes: readonly LayerNode[], streams: Streams, clones = { count: 0n }) {
    super();
    this.#nodes = nodes;
    this.#streams = streams;
    this.#clones = clones;
    for (const tensor of Object.values(this.state())) this.own(tensor);
  }

  /** Returns nothing if no node is a dropout. */
  static of(
    device: Device,
    all: readonly LayerNode[],
    seeds: readonly (Seed | undefined)[],
    members: number | undefined,
  ): DropoutState | undefined {
    const nodes = all.filter(({ kind }) => kind === 'dropout');
    if (nodes.length === 0) return undefined;
    const keys = device.tensor('u64', [seeds.length]);
    for (const [member, seed] of seeds.entries()) {
      using random = new Random(device, seed, 'dropout');
      copy(random.counter.rows(0, 1), keys.rows(member, member + 1));
    }
    const memberCalls = members === undefined ? undefined : device.tensor('u64', [members, nodes.length]);
    if (memberCalls) fill(memberCalls, FIRST_MEMBER_CALL);
    return new DropoutState(nodes, { keys, calls: device.tensor('u64', [nodes.length]), memberCalls });
  }

  /** A view of one member's state. */
  member(index: number): DropoutState {
    const { keys, calls, memberCalls } = this.#streams as Required<Streams>;
    const streams = {
      keys: keys.rows(index, index + 1),
      calls: memberCalls.rows(index, index + 1).reshape(calls.shape),
    };
    return new DropoutState(this.#nodes, streams, this.#clones);
  }

  /** Makes this the state of the next clone of `source`: each key is drawn from the same member's key there. */
  deriveFrom(source: DropoutState): void {
    const state = this.state();
    for (const [name, tensor] of Object.entries(source.state())) copy(tensor, state[name]);
    const { keys } = this.#streams;
    const call = FIRST_CLONE_CALL + source.#clones.count++;
    using random = new Random(keys.device, 0);
    for (let member = 0; member < keys.size; member++) {
      const key = keys.rows(member, member + 1);
      copy(key, random.counter.rows(0, 1));
      fill(random.counter.rows(1), call);
      random.integers(key, { high: Number.MAX_SAFE_INTEGER });
    }
  }

  /** Binds a layer to `savedCall`, where a forward pass leaves its number for the backward pass. */
  bind({ name, rate }: LayerNode, savedCall: Tensor<'u64'>): BoundDropout {
    const layer = this.#nodes.findIndex((node) => node.name === name);
    const shared = { keys: this.#streams.keys, layer, rate, savedCall };
    const planner =
      (calls?: Tensor<'u64'>): BoundDropout['forward'] =>
      (input, output) => {
        const call = { ...shared, calls, input: input.native, output: output.native };
        return () => run(call);
      };
    return { forward: planner(this.#streams.calls.rows(layer, layer + 1)), backward: planner() };
  }

  /** The tensors to save. */
  state(): Record<string, Tensor> {
    const { keys, calls, memberCalls } = this.#streams;
    return {
      dropoutKeys: keys,
      dropoutCalls: calls,
      ...(memberCalls && { dropoutMemberCalls: memberCalls }),
    };
  }
}
