// A built-in layer is only a description. The Network owns the weights, so many networks can share a layer.
import {
  ArgumentError,
  expectBoolean,
  expectChoice,
  expectInteger,
  expectNumber,
  expectOptions,
  refuse,
} from '@warpline/cuda-core';
import type { CustomLayer } from './layer.ts';

const ACTIVATIONS = ['none', 'relu', 'leakyRelu', 'tanh', 'sigmoid', 'gelu', 'silu'] as const;

/** The limit on a layer's width, and on a filter's lags. */
export const MAX_UNITS: number = 2 ** 24;

/** The activation function of a layer. `leakyRelu` has slope 0.01 below zero, and `gelu` is the exact form. */
export type Activation = (typeof ACTIVATIONS)[number];

/** Options of every built-in layer. */
export interface LayerOptions {
  /** Names the layer's output and parameters. The default is its position, such as `layer2`. */
  readonly name?: string;
}

/** Options of `dense`. */
export interface DenseOptions extends LayerOptions {
  /** The activation function. The default is `none`. */
  readonly activation?: Activation;
  /** Whether the layer has a bias. The default is true. */
  readonly bias?: boolean;
  /** Multiplies the initial weights and bias, such as 0.01 for a policy's last layer. The default is 1. */
  readonly initialScale?: number;
}

/** Options of `layerNorm`. */
export interface LayerNormOptions extends LayerOptions {
  /** The activation function, applied after the normalization. The default is `none`. */
  readonly activation?: Activation;
  /** Added to the variance. The default is 1e-5. */
  readonly epsilon?: number;
}

/** @internal */
export type Description =
  | {
      kind: 'dense';
      name?: string;
      outputs: number;
      activation: Activation;
      bias: boolean;
      initialScale: number;
    }
  | { kind: 'filter'; name?: string; lags: number }
  | { kind: 'layerNorm'; name?: string; activation: Activation; epsilon: number }
  | { kind: 'dropout'; name?: string; rate: number }
  | { kind: 'sequential' | 'residual'; layers: readonly Layer[] };

/** What `dense`, `sequential` and the other layer functions return. */
export class BuiltInLayer {
  readonly #description: Description;

  /** @internal */
  constructor(description: Description) {
    this.#description = description;
  }

  /** @internal */
  get description(): Description {
    return this.#description;
  }
}

/** Anything that a network can be made of. */
export type Layer = BuiltInLayer | CustomLayer;

function expectName(label: string, name: unknown): string | undefined {
  if (name === undefined || (typeof name === 'string' && /^[A-Za-z][\w-]*$/.test(name))) return name;
  return refuse(label, 'a letter followed by letters, digits, _ or -', name);
}

/** Returns the value if it is a layer. */
export function expectLayer(label: string, value: unknown): Layer {
  if (value instanceof BuiltInLayer) return value;
  const layer = value as CustomLayer | undefined;
  if (typeof layer?.forward !== 'function' || typeof layer.backward !== 'function') {
    return refuse(label, 'a layer, such as dense(8), or an object with forward and backward', value);
  }
  for (const method of ['outputs', 'parameters', 'state', 'clone'] as const) {
    if (layer[method] !== undefined && typeof layer[method] !== 'function') {
      refuse(`${label}'s ${method}`, 'a function', layer[method]);
    }
  }
  expectName(`${label}'s name`, layer.name);
  return layer;
}

/**
 * A fully connected layer: `activation(x W + b)` along the last axis. W has shape `[inputs, outputs]`. W and
 * b start uniform in ±1/√inputs.
 */
export function dense(outputs: number, options: DenseOptions = {}): BuiltInLayer {
  const known = ['activation', 'bias', 'initialScale', 'name'] as const;
  const {
    activation = 'none',
    bias = true,
    initialScale = 1,
    name,
  } = expectOptions('dense: options', options, known);
  return new BuiltInLayer({
    kind: 'dense',
    name: expectName('dense: name', name),
    outputs: expectInteger('dense: outputs', outputs, { min: 1, max: MAX_UNITS }),
    activation: expectChoice('dense: activation', activation, ACTIVATIONS),
    bias: expectBoolean('dense: bias', bias),
    initialScale: expectNumber('dense: initialScale', initialScale, { min: 0, max: 1e30 }),
  });
}

/**
 * A depthwise causal convolution over `[..., time, channels]`: `y[t, c] = Σ W[lag, c] x[t - lag, c]`, for
 * lags from 0. Rows before the start of a window count as zero. W starts at zero, so use it inside a
 * `residual`.
 */
export function causalFilter(lags: number, options: LayerOptions = {}): BuiltInLayer {
  const { name } = expectOptions('causalFilter: options', options, ['name']);
  return new BuiltInLayer({
    kind: 'filter',
    name: expectName('causalFilter: name', name),
    lags: expectInteger('causalFilter: lags', lags, { min: 1, max: MAX_UNITS }),
  });
}

/**
 * Layer normalization: gives each row a mean of 0 and a variance of 1 along the last axis, then multiplies by a
 * learned `weight`, which starts at 1, and adds a learned `bias`, which starts at 0.
 */
export function layerNorm(options: LayerNormOptions = {}): BuiltInLayer {
  const known = ['activation', 'epsilon', 'name'] as const;
  const { activation = 'none', epsilon = 1e-5, name } = expectOptions('layerNorm: options', options, known);
  return new BuiltInLayer({
    kind: 'layerNorm',
    name: expectName('layerNorm: name', name),
    activation: expectChoice('layerNorm: activation', activation, ACTIVATIONS),
    epsilon: expectNumber('layerNorm: epsilon', epsilon, { min: 1e-30, max: 1e30 }),
  });
}

/**
 * In a training pass, zeroes each value with probability `rate` and divides the rest by `1 - rate`. Other passes skip
 * it. The network's seed decides the draws, which are the same on every device.
 */
export function dropout(rate: number, options: LayerOptions = {}): BuiltInLayer {
  const { name } = expectOptions('dropout: options', options, ['name']);
  return new BuiltInLayer({
    kind: 'dropout',
    name: expectName('dropout: name', name),
    rate: expectNumber('dropout: rate', rate, { min: 0, below: 1 }),
  });
}

function group(kind: 'sequential' | 'residual', layers: readonly Layer[]): BuiltInLayer {
  if (layers.length === 0) throw new ArgumentError(`${kind} needs at least one layer`);
  return new BuiltInLayer({
    kind,
    layers: layers.map((layer, index) => expectLayer(`${kind}: layer ${index}`, layer)),
  });
}

/** The same structure, with each custom layer replaced. */
export function replaceCustomLayers(layer: Layer, replace: (layer: CustomLayer) => CustomLayer): Layer {
  if (!(layer instanceof BuiltInLayer)) return replace(layer);
  const { description } = layer;
  if (!('layers' in description)) return layer;
  const layers = description.layers.map((inner) => replaceCustomLayers(inner, replace));
  return group(description.kind, layers);
}

/** Applies the layers in order. */
export function sequential(...layers: Layer[]): BuiltInLayer {
  return group('sequential', layers);
}

/** A residual block: applies the layers in order and adds the input. They must preserve its width. */
export function residual(...layers: Layer[]): BuiltInLayer {
  return group('residual', layers);
}
