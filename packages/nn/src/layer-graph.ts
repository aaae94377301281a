// Flattens nested layers into a list of nodes. Node i computes value i + 1 from value i, and value 0 is the
// network's input.
import { ArgumentError, expectInteger, expectNumber, expectShape, refuse, sizeOf } from '@warpline/cuda-core';
import type { CustomLayer, Parameter, Shape } from './layer.ts';
import { type Activation, BuiltInLayer, type Layer, MAX_UNITS } from './layers.ts';

/** Where a parameter lies in the flat weights, and the bound of its initial values. */
export interface ParameterSlice {
  readonly shape: Shape;
  readonly bound: number;
  readonly offset: number;
}

/**
 * One layer, or the addition that ends a residual block if it cannot be fused into the block's last layer.
 */
export interface LayerNode {
  readonly kind: 'dense' | 'filter' | 'layerNorm' | 'dropout' | 'sum' | 'custom';
  readonly name: string;
  /** Whether the user gave the name. */
  readonly isNamed?: boolean;
  readonly outputs: number;
  readonly activation: Activation;
  readonly slices: Readonly<Record<string, ParameterSlice>>;
  readonly layer?: CustomLayer;
  readonly epsilon?: number;
  readonly rate?: number;
  /** The index of an earlier value that a skip connection adds to this node's output. */
  skip?: number;
}

/** A network's structure. */
export class LayerGraph {
  readonly inputs: number;
  readonly nodes: LayerNode[] = [];
  /** The index of each named layer's output value. */
  readonly named = new Map<string, number>();
  /** The number of weights. */
  size = 0;

  constructor(layer: Layer, inputs: number) {
    this.inputs = inputs;
    this.#append(layer);
  }

  /** The length of a value's last axis. The default is the network's output. */
  width(value: number = this.nodes.length): number {
    return value === 0 ? this.inputs : this.nodes[value - 1].outputs;
  }

  /**
   * The structure as text, such as `layer0: dense 8 relu`. Networks with the same text can exchange weights.
   * State files store it, so its format must not change.
   */
  describe(): string[] {
    const lines = this.nodes.map(({ name, kind, outputs, activation, slices, skip, epsilon }) => {
      const shapes = Object.entries(slices).map(([key, { shape }]) => `${key}[${shape}]`);
      const after = [activation === 'none' ? [] : activation, skip === undefined ? [] : `plus value ${skip}`];
      return [
        `${name}:`,
        kind,
        outputs,
        ...shapes,
        ...(epsilon ? [`epsilon ${epsilon}`] : []),
        ...after.flat(),
      ].join(' ');
    });
    return [`${this.inputs} inputs`, ...lines];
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
      const bound = description.initialScale / Math.sqrt(inputs);
      const bias = description.bias && { bias: { shape: [outputs], bound } };
      this.#addNode(
        name,
        { weight: { shape: [inputs, outputs], bound }, ...bias },
        { kind: 'dense', outputs, activation },
      );
    } else if (description.kind === 'filter') {
      const weight = { shape: [description.lags, inputs] };
      this.#addNode(description.name, { weight }, { kind: 'filter', outputs: inputs, activation: 'none' });
    } else if (description.kind === 'layerNorm') {
      const { name, ...rest } = description;
      this.#addNode(
        name,
        { weight: { shape: [inputs] }, bias: { shape: [inputs] } },
        { ...rest, outputs: inputs },
      );
    } else if (description.kind === 'dropout') {
      const { name, ...rest } = description;
      this.#addNode(name, {}, { ...rest, outputs: inputs, activation: 'none' });
    } else {
      const start = this.nodes.length;
      for (const inner of description.layers) this.#append(inner);
      if (description.kind === 'residual') this.#addSkip(start);
    }
  }

  #appendCustom(layer: CustomLayer): void {
    const inputs = this.width();
    const outputs = layer.outputs?.(inputs) ?? inputs;
    expectInteger("Network: a custom layer's outputs", outputs, { min: 1, max: MAX_UNITS });
    const parameters = layer.parameters?.(inputs) ?? {};
    if (layer.selects && (outputs !== inputs || Object.keys(parameters).length > 0)) {
      refuse('Network: a layer with selects: true', 'as wide as its input and have no parameters', layer);
    }
    this.#addNode(layer.name, parameters, { kind: 'custom', outputs, activation: 'none', layer });
  }

  #addNode(
    given: string | undefined,
    parameters: Readonly<Record<string, Parameter>>,
    rest: Omit<LayerNode, 'name' | 'slices'>,
  ): void {
    const name = given ?? `layer${this.named.size}`;
    if (this.named.has(name)) throw new ArgumentError(`Network: two layers are named "${name}"`);
    const slices: Record<string, ParameterSlice> = {};
    for (const [key, parameter] of Object.entries(parameters)) {
      const shape = expectShape(`Network: the shape of ${name}.${key}`, parameter?.shape);
      const bound = expectNumber(`Network: the bound of ${name}.${key}`, parameter.bound ?? 0, { min: 0 });
      slices[key] = { shape, bound, offset: this.size };
      this.size += sizeOf(shape);
    }
    this.named.set(name, this.nodes.push({ name, isNamed: given !== undefined, slices, ...rest }));
  }

  #addSkip(skip: number): void {
    const last = this.nodes[this.nodes.length - 1];
    const { name, outputs } = last;
    if (outputs !== this.width(skip)) {
      throw new ArgumentError(
        `Network: the residual that ends with ${name} must have ${this.width(skip)} outputs to match its input, but has ${outputs}`,
      );
    }
    // An activation's derivative is computed from its output, so that output must be stored before the
    // addition.
    if (
      (last.kind === 'dense' || last.kind === 'filter') &&
      last.activation === 'none' &&
      last.skip === undefined
    ) {
      last.skip = skip;
      return;
    }
    this.named.set(
      name,
      this.nodes.push({ kind: 'sum', name, outputs, activation: 'none', slices: {}, skip }),
    );
  }
}
