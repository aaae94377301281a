// The state of custom layers, such as running statistics: how a clone gets its own, and how it is copied.
import { ArgumentError, copy, type Owned, Resource, type Setting, type Tensor } from '@warpline/cuda-core';
import type { BackwardPass, CustomLayer, ForwardPass, Parameter } from './layer.ts';
import type { LayerGraph } from './layer-graph.ts';
import { expectLayer } from './layers.ts';

/** A state tensor of one network, and its counterpart in another. */
export interface StateCopy {
  readonly source: Tensor;
  readonly target: Tensor;
}

/**
 * Stands in for a layer that has state but no `clone()`. Such a layer can only work on its own tensors, so each
 * call swaps the clone's values into them, and swaps them out again afterwards.
 */
class LayerWithOwnState implements CustomLayer {
  readonly name?: string;
  readonly selects?: boolean;
  readonly settings?: () => Record<string, Setting>;

  constructor(
    readonly original: CustomLayer,
    private readonly tensors: Record<string, Tensor>,
    private readonly backups: Record<string, Tensor>,
  ) {
    this.name = original.name;
    this.selects = original.selects;
    this.settings = original.settings?.bind(original);
  }

  outputs(inputs: number): number {
    return this.original.outputs?.(inputs) ?? inputs;
  }

  parameters(inputs: number): Readonly<Record<string, Parameter>> {
    return this.original.parameters?.(inputs) ?? {};
  }

  forward(pass: ForwardPass): void {
    this.#withOwnState(() => this.original.forward(pass));
  }

  backward(pass: BackwardPass): void {
    this.#withOwnState(() => this.original.backward(pass));
  }

  state(): Record<string, Tensor> {
    return { ...this.tensors };
  }

  #withOwnState(call: () => void): void {
    const shared = Object.entries(stateOf(this.original));
    for (const [key, tensor] of shared) copy(tensor, this.backups[key]);
    for (const [key, tensor] of shared) copy(this.tensors[key], tensor);
    try {
      call();
    } finally {
      for (const [key, tensor] of shared) copy(tensor, this.tensors[key]);
      for (const [key, tensor] of shared) copy(this.backups[key], tensor);
    }
  }
}

const stateOf = (layer?: CustomLayer): Record<string, Tensor> => layer?.state?.() ?? {};

/** Makes the custom layers of one clone, and owns their memory. The caller then copies the state's values. */
export class ClonedLayers extends Resource {
  // A layer or tensor that a network uses twice is also one object in the clone.
  readonly #layers = new Map<CustomLayer, CustomLayer>();
  readonly #tensors = new Map<Tensor, Tensor>();

  /** A layer that computes the same as `layer`, with separate state. A stateless layer is reused. */
  of(layer: CustomLayer): CustomLayer {
    const clone = this.#layers.get(layer) ?? this.#cloneByMethod(layer) ?? this.#wrap(layer);
    this.#layers.set(layer, clone);
    return clone;
  }

  #cloneByMethod(layer: CustomLayer): CustomLayer | undefined {
    if (!layer.clone) return undefined;
    const label = "clone: the result of a custom layer's clone()";
    const clone = expectLayer(label, layer.clone()) as CustomLayer & Partial<Owned>;
    const originals = new Set(Object.values(stateOf(layer)));
    for (const [key, tensor] of Object.entries(stateOf(clone))) {
      if (originals.has(tensor)) throw new ArgumentError(`${label} shares "${key}" with the original layer`);
    }
    if (clone !== layer && clone.dispose) this.own(clone as Owned);
    // A subclass that inherits clone() gets back its base class, which lacks its overrides.
    const isFaithful = clone.constructor === layer.constructor && clone.name === layer.name;
    return isFaithful ? clone : undefined;
  }

  #wrap(layer: CustomLayer): CustomLayer {
    const [tensors, backups]: Record<string, Tensor>[] = [{}, {}];
    for (const [key, tensor] of Object.entries(stateOf(layer))) {
      tensors[key] = this.#tensors.get(tensor) ?? this.#allocateLike(tensor);
      backups[key] = this.#allocateLike(tensor);
      this.#tensors.set(tensor, tensors[key]);
    }
    if (Object.keys(tensors).length === 0) return layer;
    const original = layer instanceof LayerWithOwnState ? layer.original : layer;
    return new LayerWithOwnState(original, tensors, backups);
  }

  #allocateLike({ device, dtype, shape }: Tensor): Tensor {
    return this.own(device.tensor(dtype, shape));
  }
}

/** The state of a network's custom layers, by names such as `layer1.duty`. */
export function layerState({ nodes }: LayerGraph): Record<string, Tensor> {
  const entries = nodes.flatMap(({ name, layer }) =>
    Object.entries(stateOf(layer)).map(([key, tensor]) => [`${name}.${key}`, tensor]),
  );
  return Object.fromEntries(entries);
}

/** The copies that give `target` the layer state of `source`. Both have the same structure. */
export function stateCopies(source: LayerGraph, target: LayerGraph): StateCopy[] {
  const sources = new Map<Tensor, Tensor>();
  const seen = new Set<CustomLayer | undefined>();
  for (const [index, { layer }] of target.nodes.entries()) {
    const counterpart = source.nodes[index].layer;
    if (layer === counterpart || seen.has(layer)) continue;
    seen.add(layer);
    const values = stateOf(counterpart);
    for (const [key, tensor] of Object.entries(stateOf(layer))) {
      if (tensor !== values[key]) sources.set(tensor, values[key]);
    }
  }
  return Array.from(sources, ([to, from]) => ({ source: from, target: to }));
}
