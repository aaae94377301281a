import {
  ArgumentError,
  copy,
  type Device,
  expectArray,
  expectChoice,
  expectDevice,
  expectInteger,
  expectOptions,
  expectTensor,
  fill,
  Random,
  Resource,
  refuse,
  type Seed,
  type Setting,
  type Stateful,
  type Tensor,
} from '@warpline/cuda-core';
import { DropoutState } from './dropout.ts';
import { LayerGraph, type ParameterSlice } from './layer-graph.ts';
import { ClonedLayers, layerState, stateCopies } from './layer-state.ts';
import { expectLayer, type Layer, MAX_UNITS, replaceCustomLayers } from './layers.ts';
import { expectMembers, type PerMember } from './members.ts';
import type { Model } from './model.ts';
import { type BindOptions, Pass } from './pass.ts';
import type { Precision } from './step.ts';
import { viewsOf } from './views.ts';
import { FlatWeights } from './weights.ts';

/** Options of `Network`. */
export interface NetworkOptions {
  /** The length of the input's last axis. */
  readonly inputs: number;
  /** Makes this many independent networks with the same layers, which run in the same kernels. */
  readonly members?: number;
  /**
   * Seeds the initial weights and dropout, which are the same on every device. By default each network gets its own. With
   * members, give one seed for each, or a single seed, of which member i gets `seed + i`.
   */
  readonly seed?: Seed | readonly Seed[];
  /** The default is `tf32`, which uses tensor cores and rounds their operands to 11 significant bits. */
  readonly precision?: Precision;
}

// With this option, a network uses the given memory instead of allocating and initializing its own.
const MEMORY = Symbol('memory');
type InternalOptions = NetworkOptions & {
  readonly [MEMORY]?: Pick<Model, 'weights' | 'gradients' | 'dropout'>;
};

function seedsOf(seed: NetworkOptions['seed'], members: number | undefined): readonly (Seed | undefined)[] {
  if (members === undefined) return [seed as Seed | undefined];
  if (typeof seed === 'object') {
    const expected = `${members} seeds, one per member`;
    if (expectArray('Network: seed', seed, expected).length === members) return seed;
    refuse('Network: seed', `an array of ${expected}`, seed);
  }
  if (seed === undefined) return Array.from({ length: members });
  const first = typeof seed === 'bigint' ? seed : BigInt(expectInteger('Network: seed', seed, { min: 0 }));
  return Array.from({ length: members }, (_, member) => first + BigInt(member));
}

/** A network's structure, for the rest of this package. */
export let layerGraphOf: (network: Network) => LayerGraph;

/**
 * Layers together with their weights. `bind` attaches the network to an input, and all such passes share the
 * weights.
 */
export class Network extends Resource implements Stateful {
  /** The device that holds the weights. */
  readonly device: Device;
  /** The length of an input's last axis. */
  readonly inputs: number;
  /** The length of an output's last axis. */
  readonly outputs: number;
  /** The precision requested for matrix multiplications. */
  readonly precision: Precision;
  /** The number of members, if it has members. */
  readonly members?: number;
  /** All parameters, in the order of the layers. With members, its shape is `[members, size]`. */
  readonly weights: Tensor<'f32'>;
  /** One gradient per weight, in the same order. A backward pass overwrites them, unless it accumulates. */
  readonly gradients: Tensor<'f32'>;
  /** Views of `weights` by name, such as `layer0.weight` and `layer0.bias`. With members, each has one row per member. */
  readonly parameters: Readonly<Record<string, Tensor<'f32'>>>;
  /** Views of `gradients`, by the same names. */
  readonly parameterGradients: Readonly<Record<string, Tensor<'f32'>>>;
  readonly #layer: Layer;
  readonly #layerGraph: LayerGraph;
  readonly #model: Model;

  static {
    layerGraphOf = (network): LayerGraph => network.#layerGraph;
  }

  /** Allocates and initializes the weights of `layer`. */
  constructor(device: Device, layer: Layer, options: NetworkOptions) {
    super();
    const known = ['inputs', 'members', 'seed', 'precision'] as const;
    const { inputs, members, seed, precision = 'tf32' } = expectOptions('Network: options', options, known);
    this.device = expectDevice('Network: device', device);
    this.inputs = expectInteger('Network: inputs', inputs, { min: 1, max: MAX_UNITS });
    this.precision = expectChoice('Network: precision', precision, ['tf32', 'bf16', 'f32']);
    this.members = expectMembers('Network: members', members);
    this.#layer = expectLayer('Network: layer', layer);
    this.#layerGraph = new LayerGraph(layer, inputs);
    this.outputs = this.#layerGraph.width();
    const [stateName] = Object.keys(layerState(this.#layerGraph));
    if (members !== undefined && stateName !== undefined) {
      throw new ArgumentError(`Network: members cannot share a custom layer's state, such as ${stateName}`);
    }
    const borrowed = (options as InternalOptions)[MEMORY];
    try {
      const allocate = (): FlatWeights => FlatWeights.allocate(device, this.#layerGraph.size, members);
      const weights = this.own(borrowed?.weights ?? allocate());
      const gradients = this.own(borrowed?.gradients ?? allocate());
      const seeds = seedsOf(seed, members);
      const dropout = borrowed
        ? borrowed.dropout
        : DropoutState.of(device, this.#layerGraph.nodes, seeds, members);
      if (dropout) this.own(dropout);
      this.#model = { layerGraph: this.#layerGraph, weights, gradients, dropout, members, precision };
      if (!borrowed) for (const [member, own] of seeds.entries()) this.#initialize(own, member);
    } catch (error) {
      this.dispose();
      throw error;
    }
    this.weights = this.#model.weights.values;
    this.gradients = this.#model.gradients.values;
    this.parameters = Object.freeze(viewsOf(this.weights, this.#slices()));
    this.parameterGradients = Object.freeze(viewsOf(this.gradients, this.#slices()));
    for (const { kind, name } of this.#layerGraph.nodes) {
      if (kind === 'layerNorm' && !borrowed) fill(this.parameters[`${name}.weight`], 1);
    }
  }

  /**
   * Allocates a pass over `input`, whose shape is `[..., inputs]`. All members share a plain tensor. To give each
   * its own input, pass `perMember(tensor)`.
   */
  bind<const Kept extends string = never>(
    input: Tensor<'f32'> | PerMember,
    options: BindOptions<Kept> = {},
  ): Pass<Kept> {
    expectTensor('bind: the network', this.weights);
    return new Pass(this.#model, input, options);
  }

  /** One member, as a network without members that shares its weights and gradients with this one. */
  member(index: number): Network {
    expectTensor('member: the network', this.weights);
    if (this.members === undefined) throw new ArgumentError('member: the network has no members');
    expectInteger('member: index', index, { min: 0, below: this.members });
    const { weights, gradients, dropout } = this.#model;
    const memory = {
      weights: weights.member(index),
      gradients: gradients.member(index),
      dropout: dropout?.member(index),
    };
    const options: InternalOptions = { inputs: this.inputs, precision: this.precision, [MEMORY]: memory };
    return new Network(this.device, this.#layer, options);
  }

  /** Returns an independent network, with a copy of the weights and the custom layers' state, and its own dropout masks. */
  clone(): Network {
    expectTensor('clone: the network', this.weights);
    const layers = new ClonedLayers();
    let clone: Network | undefined;
    try {
      const layer = replaceCustomLayers(this.#layer, (custom) => layers.of(custom));
      // With a seed, so that cloning does not change the weights of networks made later without one.
      const { inputs, members, precision } = this;
      clone = new Network(this.device, layer, { inputs, members, precision, seed: 0 });
      clone.own(layers);
      clone.copyFrom(this);
      if (this.#model.dropout) clone.#model.dropout?.deriveFrom(this.#model.dropout);
      return clone;
    } catch (error) {
      clone?.dispose();
      layers.dispose();
      throw error;
    }
  }

  /** Enqueues a copy of the weights and the custom layers' state from a network with the same layers. */
  copyFrom(source: Network): void {
    if (expectSameLayers('copyFrom: source', source, this) === this) return;
    copy(source.weights, this.weights);
    for (const pair of stateCopies(source.#layerGraph, this.#layerGraph)) copy(pair.source, pair.target);
  }

  /** Enqueues setting the gradients to zero, for passes that accumulate them. */
  zeroGradients(): void {
    fill(this.#model.gradients.memory, 0);
  }

  state(): Record<string, Tensor> {
    return { ...layerState(this.#layerGraph), ...this.#model.dropout?.state(), ...this.parameters };
  }

  settings(): Record<string, Setting> {
    const custom = this.#layerGraph.nodes.flatMap(({ name, layer }) =>
      layer?.settings ? [[name, layer.settings()]] : [],
    );
    const members = this.members && { members: this.members };
    return { layers: this.#layerGraph.describe(), custom: Object.fromEntries(custom), ...members };
  }

  #initialize(seed: Seed | undefined, member: number): void {
    using random = new Random(this.device, seed, 'network weights');
    const slices = this.#slices();
    const parameters = viewsOf(this.#model.weights.member(member).values, slices);
    for (const [name, { bound }] of Object.entries(slices)) {
      if (bound > 0) random.uniform(parameters[name], { low: -bound, high: bound });
    }
  }

  #slices(): Record<string, ParameterSlice> {
    const entries = this.#layerGraph.nodes.flatMap(({ name, slices }) =>
      Object.entries(slices).map(([key, slice]) => [`${name}.${key}`, slice]),
    );
    return Object.fromEntries(entries);
  }
}

function describeState(network: Network): string {
  const tensors = Object.entries(layerState(layerGraphOf(network)));
  return JSON.stringify(tensors.map(([name, { dtype, shape }]) => `${name}: ${dtype}[${shape}]`).sort());
}

/** Returns the value if it is a network with the same layers, members and device as `other`. */
export function expectSameLayers(label: string, value: unknown, other: Network): Network {
  if (!(value instanceof Network)) return refuse(label, 'a Network', value);
  expectTensor(label, value.weights, { device: other.device });
  if (value.members !== other.members) {
    throw new ArgumentError(
      `${label} must have ${other.members ?? 'no'} members, but has ${value.members ?? 'none'}`,
    );
  }
  const [found, wanted] = [value, other].map((network) => JSON.stringify(network.settings().layers));
  if (found !== wanted) throw new ArgumentError(`${label} must have the layers ${wanted}, but has ${found}`);
  const [foundState, wantedState] = [value, other].map(describeState);
  if (foundState !== wantedState) {
    throw new ArgumentError(`${label} must have the state ${wantedState}, but has ${foundState}`);
  }
  return value;
}
