// The built-in layers are descriptions. A Network gives them weights, so one may serve many networks.
import { expectBoolean, expectChoice, expectInteger, expectOptions, refuse } from '@warpline/cuda-core';
import type { CustomLayer } from './layer.ts';

const ACTIVATIONS = ['none', 'relu', 'leakyRelu', 'tanh', 'sigmoid'] as const;

/** The widest layer, and the most lags. */
export const MOST_UNITS: number = 2 ** 24;

/** What a dense layer applies to its outputs. `leakyRelu` has slope 0.01 below zero. */
export type Activation = (typeof ACTIVATIONS)[number];

/** What every built-in layer takes. */
export interface LayerOptions {
  /** Names its output and parameters. By default its position: `layer2`. */
  readonly name?: string;
}

/** What `dense` takes. */
export interface DenseOptions extends LayerOptions {
  /** By default `none`. */
  readonly activation?: Activation;
  /** By default true. */
  readonly bias?: boolean;
}

/** @internal */
export type Description =
  | { kind: 'dense'; name?: string; outputs: number; activation: Activation; bias: boolean }
  | { kind: 'filter'; name?: string; lags: number }
  | { kind: 'sequential' | 'residual'; layers: readonly Layer[] };

/** What `dense`, `causalFilter`, `sequential` and `residual` return. */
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

/** `activation(x W + b)` on the last axis. W is `[inputs, outputs]`; W and b start uniform in ±1/√inputs. */
export function dense(outputs: number, options: DenseOptions = {}): BuiltInLayer {
  const known = ['activation', 'bias', 'name'] as const;
  const { activation = 'none', bias = true, name } = expectOptions('dense: options', options, known);
  return new BuiltInLayer({
    kind: 'dense',
    name: expectName('dense: name', name),
    outputs: expectInteger('dense: outputs', outputs, { min: 1, max: MOST_UNITS }),
    activation: expectChoice('dense: activation', activation, ACTIVATIONS),
    bias: expectBoolean('dense: bias', bias),
  });
}

/**
 * `y[t, c] = Σ W[lag, c] x[t - lag, c]` for lags from 0, on `[..., time, channels]`. Rows before a window's
 * first count as zero. W starts at zero, so the filter belongs inside a `residual`.
 */
export function causalFilter(lags: number, options: LayerOptions = {}): BuiltInLayer {
  const { name } = expectOptions('causalFilter: options', options, ['name']);
  return new BuiltInLayer({
    kind: 'filter',
    name: expectName('causalFilter: name', name),
    lags: expectInteger('causalFilter: lags', lags, { min: 1, max: MOST_UNITS }),
  });
}

function group(kind: 'sequential' | 'residual', layers: readonly Layer[]): BuiltInLayer {
  if (layers.length === 0) refuse(`${kind}: the layers`, 'one or more', layers);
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

/** The layers, one after another. */
export function sequential(...layers: Layer[]): BuiltInLayer {
  return group('sequential', layers);
}

/** The input plus what the layers, one after another, make of it. They must keep its width. */
export function residual(...layers: Layer[]): BuiltInLayer {
  return group('residual', layers);
}
