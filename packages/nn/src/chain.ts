// Nested layers as a flat chain. Link i turns value i into value i + 1; value 0 is the network's input.
import { ArgumentError, expectInteger, expectNumber, expectShape, refuse, sizeOf } from '@warpline/cuda-core';
import type { CustomLayer, Parameter, Shape } from './layer.ts';
import { type Activation, BuiltInLayer, type Layer, MOST_UNITS } from './layers.ts';

/** A parameter's place in the flat weights. */
export interface Slot {
  readonly shape: Shape;
  readonly bound: number;
  readonly offset: number;
}

/** One layer, or the sum that ends a residual and could not be left to its last layer. */
export interface Link {
  readonly kind: 'dense' | 'filter' | 'sum' | 'custom';
  readonly name: string;
  readonly outputs: number;
  readonly activation: Activation;
  readonly slots: Readonly<Record<string, Slot>>;
  readonly layer?: CustomLayer;
  /** The earlier value that is added to its output. */
  skip?: number;
}

/** A network's structure. */
export class Chain {
  readonly inputs: number;
  readonly links: Link[] = [];
  /** The value that each layer's name stands for. */
  readonly named = new Map<string, number>();
  /** The number of weights. */
  size = 0;

  constructor(layer: Layer, inputs: number) {
    this.inputs = inputs;
    this.#append(layer);
  }

  /** The length of a value's last axis; by default the output's. */
  width(value: number = this.links.length): number {
    return value === 0 ? this.inputs : this.links[value - 1].outputs;
  }

  /** The structure in words, such as `layer0: dense 8 relu`. Equal words mean interchangeable weights. */
  describe(): string[] {
    const words = this.links.map(({ name, kind, outputs, activation, slots, skip }) => {
      const shapes = Object.entries(slots).map(([key, { shape }]) => `${key}[${shape}]`);
      const after = [activation === 'none' ? [] : activation, skip === undefined ? [] : `plus value ${skip}`];
      return [`${name}:`, kind, outputs, ...shapes, ...after.flat()].join(' ');
    });
    return [`${this.inputs} inputs`, ...words];
  }

  #append(layer: Layer): void {
    if (!(layer instanceof BuiltInLayer)) {
      this.#appendCustom(layer);
      return;
    }
    const { description } = layer;
    const inputs = this.width();
    if (description.kind === 'dense') {
      const { name, outputs, activation } = description;
      const bound = 1 / Math.sqrt(inputs);
      const bias = description.bias && { bias: { shape: [outputs], bound } };
      this.#link(
        name,
        { weight: { shape: [inputs, outputs], bound }, ...bias },
        { kind: 'dense', outputs, activation },
      );
    } else if (description.kind === 'filter') {
      const weight = { shape: [description.lags, inputs] };
      this.#link(description.name, { weight }, { kind: 'filter', outputs: inputs, activation: 'none' });
    } else {
      const start = this.links.length;
      for (const inner of description.layers) this.#append(inner);
      if (description.kind === 'residual') this.#addSkip(start);
    }
  }

  #appendCustom(layer: CustomLayer): void {
    const inputs = this.width();
    const outputs = layer.outputs?.(inputs) ?? inputs;
    expectInteger("Network: a custom layer's outputs", outputs, { min: 1, max: MOST_UNITS });
    const parameters = layer.parameters?.(inputs) ?? {};
    if (layer.selects && (outputs !== inputs || Object.keys(parameters).length > 0)) {
      refuse('Network: a layer that selects', 'without parameters, and as wide as its input', layer);
    }
    this.#link(layer.name, parameters, { kind: 'custom', outputs, activation: 'none', layer });
  }

  #link(
    given: string | undefined,
    parameters: Readonly<Record<string, Parameter>>,
    rest: Omit<Link, 'name' | 'slots'>,
  ): void {
    const name = given ?? `layer${this.named.size}`;
    if (this.named.has(name)) throw new ArgumentError(`Network: two layers are named "${name}"`);
    const slots: Record<string, Slot> = {};
    for (const [key, parameter] of Object.entries(parameters)) {
      const shape = expectShape(`Network: the shape of ${name}.${key}`, parameter?.shape);
      const bound = expectNumber(`Network: the bound of ${name}.${key}`, parameter.bound ?? 0, { min: 0 });
      slots[key] = { shape, bound, offset: this.size };
      this.size += sizeOf(shape);
    }
    this.named.set(name, this.links.push({ name, slots, ...rest }));
  }

  #addSkip(skip: number): void {
    const last = this.links[this.links.length - 1];
    const { name, outputs } = last;
    if (outputs !== this.width(skip)) {
      throw new ArgumentError(
        `Network: the residual that ends with ${name} must give ${this.width(skip)} outputs, as many as it takes, but gives ${outputs}`,
      );
    }
    // An activation's slope is found from its output, which must then be kept apart from the sum.
    if (last.kind !== 'custom' && last.activation === 'none' && last.skip === undefined) {
      last.skip = skip;
      return;
    }
    this.named.set(
      name,
      this.links.push({ kind: 'sum', name, outputs, activation: 'none', slots: {}, skip }),
    );
  }
}
