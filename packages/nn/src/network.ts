import {
  ArgumentError,
  copy,
  type Device,
  expectChoice,
  expectDevice,
  expectInteger,
  expectOptions,
  expectTensor,
  Random,
  Resource,
  refuse,
  type Seed,
  type Setting,
  type Stateful,
  type Tensor,
} from '@warpline/cuda-core';
import { LayerGraph, type ParameterSlice } from './layer-graph.ts';
import { ClonedLayers, layerState, stateCopies } from './layer-state.ts';
import { expectLayer, type Layer, MAX_UNITS, replaceCustomLayers } from './layers.ts';
import { type BindOptions, Pass } from './pass.ts';
import { viewsOf } from './views.ts';

/** How a GPU multiplies matrices. The CPU, and GPUs before sm_80, always use `f32`. */
export type Precision = 'tf32' | 'f32';

/** Options of `Network`. */
export interface NetworkOptions {
  /** The length of the input's last axis. */
  readonly inputs: number;
  /** Seeds the initial weights, which are the same on every device. By default each network gets its own. */
  readonly seed?: Seed;
  /** The default is `tf32`, which uses tensor cores and rounds their operands to 11 significant bits. */
  readonly precision?: Precision;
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
  /** All parameters, in the order of the layers. */
  readonly weights: Tensor<'f32'>;
  /** One gradient per weight, in the same order. Each backward pass overwrites them. */
  readonly gradients: Tensor<'f32'>;
  /** Views of `weights` by name, such as `layer0.weight` and `layer0.bias`. */
  readonly parameters: Readonly<Record<string, Tensor<'f32'>>>;
  /** Views of `gradients`, by the same names. */
  readonly parameterGradients: Readonly<Record<string, Tensor<'f32'>>>;
  readonly #layer: Layer;
  readonly #layerGraph: LayerGraph;

  static {
    layerGraphOf = (network): LayerGraph => network.#layerGraph;
  }

  /** Allocates and initializes the weights of `layer`. */
  constructor(device: Device, layer: Layer, options: NetworkOptions) {
    super();
    const known = ['inputs', 'seed', 'precision'] as const;
    const { inputs, seed, precision = 'tf32' } = expectOptions('Network: options', options, known);
    this.device = expectDevice('Network: device', device);
    this.inputs = expectInteger('Network: inputs', inputs, { min: 1, max: MAX_UNITS });
    this.precision = expectChoice('Network: precision', precision, ['tf32', 'f32']);
    this.#layer = expectLayer('Network: layer', layer);
    this.#layerGraph = new LayerGraph(layer, inputs);
    this.outputs = this.#layerGraph.width();
    using random = new Random(device, seed, 'network weights');
    try {
      this.weights = this.own(device.tensor('f32', [this.#layerGraph.size]));
      this.gradients = this.own(device.tensor('f32', [this.#layerGraph.size]));
    } catch (error) {
      this.dispose();
      throw error;
    }
    const slices = this.#slices();
    this.parameters = Object.freeze(viewsOf(this.weights, slices));
    this.parameterGradients = Object.freeze(viewsOf(this.gradients, slices));
    for (const [name, { bound }] of Object.entries(slices)) {
      if (bound > 0) random.uniform(this.parameters[name], { low: -bound, high: bound });
    }
  }

  /** Allocates a pass over `input`, whose shape is `[..., inputs]`. */
  bind<const Kept extends string = never>(input: Tensor<'f32'>, options: BindOptions<Kept> = {}): Pass<Kept> {
    const weights = expectTensor<'f32'>('bind: the network', this.weights);
    const tensorCores = this.precision === 'tf32';
    return new Pass(
      { layerGraph: this.#layerGraph, weights, gradients: this.gradients, tensorCores },
      input,
      options,
    );
  }

  /** Returns an independent network, with a copy of the weights and of the custom layers' state. */
  clone(): Network {
    expectTensor('clone: the network', this.weights);
    const layers = new ClonedLayers();
    let clone: Network | undefined;
    try {
      const layer = replaceCustomLayers(this.#layer, (custom) => layers.of(custom));
      // With a seed, so that cloning does not change the weights of networks made later without one.
      clone = new Network(this.device, layer, { inputs: this.inputs, precision: this.precision, seed: 0 });
      clone.own(layers);
      clone.copyFrom(this);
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

  state(): Record<string, Tensor> {
    return { ...layerState(this.#layerGraph), ...this.parameters };
  }

  settings(): Record<string, Setting> {
    const custom = this.#layerGraph.nodes.flatMap(({ name, layer }) =>
      layer?.settings ? [[name, layer.settings()]] : [],
    );
    return { layers: this.#layerGraph.describe(), custom: Object.fromEntries(custom) };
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

/** Returns the value if it is a network with the same layers and device as `other`. */
export function expectSameLayers(label: string, value: unknown, other: Network): Network {
  if (!(value instanceof Network)) return refuse(label, 'a Network', value);
  expectTensor(label, value.weights, { device: other.device });
  const [found, wanted] = [value, other].map((network) => JSON.stringify(network.settings().layers));
  if (found !== wanted) throw new ArgumentError(`${label} must have the layers ${wanted}, but has ${found}`);
  const [foundState, wantedState] = [value, other].map(describeState);
  if (foundState !== wantedState) {
    throw new ArgumentError(`${label} must have the state ${wantedState}, but has ${foundState}`);
  }
  return value;
}
