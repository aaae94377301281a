import type { Tensor } from '@warpline/cuda-core';
import type { Chain, Link } from './chain.ts';
import { placesOf } from './forward.ts';
import type { Shape } from './layer.ts';
import { Itinerary, type Step } from './program.ts';
import { viewsOf } from './views.ts';

type Matrix = Tensor<'f32'>;

/** What a backward pass is planned from. */
export interface BackwardRequest {
  readonly chain: Chain;
  readonly weights: Matrix;
  readonly gradients: Matrix;
  /** The chain's values, cut to the rows that the pass covers. */
  readonly values: readonly Matrix[];
  readonly outputGrad: Matrix;
  readonly inputGrad?: Matrix;
  allocate(shape: Shape): Matrix;
}

// Walks the chain from its end. The gradient kept for a value is that of the sum inside the link that made
// it, so an activation's slope is applied by whichever step finishes that gradient.
class BackwardPlanner {
  readonly itinerary = new Itinerary();
  readonly #request: BackwardRequest;
  readonly #links: readonly Link[];
  readonly #grads: Matrix[] = [];

  constructor(request: BackwardRequest) {
    const { chain, inputGrad, outputGrad } = request;
    this.#request = request;
    this.#links = chain.links;
    const firstLearning = chain.links.findIndex(({ slots }) => Object.keys(slots).length > 0);
    const lowest = inputGrad ? 0 : firstLearning;
    if (lowest < 0) return;
    this.#passOn(chain.links.length, outputGrad);
    for (let index = chain.links.length - 1; index >= lowest; index--) {
      this.#goBack(index, index > lowest || inputGrad !== undefined);
    }
    if (inputGrad) this.itinerary.keep(inputGrad);
  }

  #goBack(index: number, passesOn: boolean): void {
    const link = this.#links[index];
    const { kind } = link;
    const grad = this.#grads[index + 1];
    if (this.#isAbsorbed(index)) {
      this.#grads[index] = grad;
    } else if (kind === 'custom') {
      const inputGrad = this.#callCustom(index);
      if (passesOn) this.#passOn(index, inputGrad);
    } else if (kind === 'sum') {
      this.#passOn(index, grad);
    } else {
      const { weights, bias, lags } = placesOf(link);
      if (passesOn) this.#finish(index, { kind: `${kind}InputGradient`, input: grad, weights, lags });
      const input = this.#request.values[index];
      this.itinerary.step({ kind: `${kind}WeightGradient`, input, output: grad, weights, bias, lags });
    }
  }

  #callCustom(index: number): Matrix {
    const { values, weights, gradients, allocate } = this.#request;
    const { layer, slots } = this.#links[index];
    const pass = {
      input: values[index],
      output: values[index + 1],
      outputGrad: this.#grads[index + 1],
      inputGrad: allocate(values[index].shape),
      weights: viewsOf(weights, slots),
      gradients: viewsOf(gradients, slots),
      training: true,
    };
    this.itinerary.call(() => layer?.backward(pass), pass.outputGrad);
    return pass.inputGrad;
  }

  // After a ReLU, a selected unit has gradient just where the selection's output is positive.
  #isAbsorbed(index: number): boolean {
    const selects = this.#links[index]?.layer?.selects === true;
    return selects && this.#links[index - 1]?.activation === 'relu' && this.#skipsFrom(index).length === 0;
  }

  /** The links that add this value to their outputs. */
  #skipsFrom(value: number): number[] {
    return this.#links.flatMap(({ skip }, index) => (skip === value ? [index] : []));
  }

  #slopeAt(value: number): Pick<Step, 'gate' | 'gateActivation'> {
    const gateActivation = this.#isAbsorbed(value - 1) ? 'relu' : this.#links[value - 1]?.activation;
    return value === 0 || gateActivation === 'none'
      ? {}
      : { gate: this.#request.values[value], gateActivation };
  }

  #passOn(value: number, grad: Matrix): void {
    const isComplete = value > 0 && !this.#slopeAt(value).gate && this.#skipsFrom(value).length === 0;
    if (isComplete) this.#grads[value] = grad;
    else this.#finish(value, { kind: 'pointwise', input: grad });
  }

  /** Adds the steps that make a value's gradient: `first`, then the skips' gradients and the slope. */
  #finish(value: number, first: Omit<Step, 'output'>): void {
    const { values, inputGrad, allocate } = this.#request;
    const addends = this.#skipsFrom(value).map((link) => this.#grads[link + 1]);
    let step = first;
    while (addends.length > 1) {
      const output = allocate(values[value].shape);
      this.itinerary.step({ ...step, output, addend: addends.pop() });
      step = { kind: 'pointwise', input: output };
    }
    const output = value === 0 && inputGrad ? inputGrad : allocate(values[value].shape);
    this.itinerary.step({ ...step, output, addend: addends.pop(), ...this.#slopeAt(value) });
    this.#grads[value] = output;
  }
}

/** The work of a backward pass. */
export function planBackward(request: BackwardRequest): Itinerary {
  return new BackwardPlanner(request).itinerary;
}
