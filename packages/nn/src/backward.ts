import { eachMember, type ForwardPlan, parameterOffsets } from './forward.ts';
import type { Shape } from './layer.ts';
import type { LayerNode } from './layer-graph.ts';
import { layerNormBackward } from './layer-norm.ts';
import type { PerMember as Matrix } from './members.ts';
import type { Model } from './model.ts';
import { PassPlan } from './program.ts';
import type { Step } from './step.ts';
import { viewsOf } from './views.ts';

/** The tensors that a backward pass is planned from. Those of the forward pass have only the rows that it covers. */
export interface BackwardRequest extends Omit<ForwardPlan, 'plan'> {
  /** Its `gradients` receive the weights' gradients. */
  readonly model: Model;
  readonly outputGrad: Matrix;
  readonly inputGrad?: Matrix;
  /** If true, built-in layers compute no gradients for their weights. */
  readonly inputOnly: boolean;
  allocate(shape: Shape): Matrix;
}

// Visits the nodes from last to first. The gradient stored for a value is the gradient of its pre-activation,
// so the step that completes a gradient also multiplies by the activation's derivative.
class BackwardPlanner {
  readonly plan = new PassPlan();
  readonly #request: BackwardRequest;
  readonly #nodes: readonly LayerNode[];
  readonly #grads: Matrix[] = [];

  constructor(request: BackwardRequest) {
    const { model, inputGrad, outputGrad } = request;
    const { layerGraph } = model;
    this.#request = request;
    this.#nodes = layerGraph.nodes;
    const firstTrainable = layerGraph.nodes.findIndex(({ slices }) => Object.keys(slices).length > 0);
    const lowest = inputGrad ? 0 : firstTrainable;
    if (lowest < 0) return;
    this.#propagate(layerGraph.nodes.length, outputGrad);
    for (let index = layerGraph.nodes.length - 1; index >= lowest; index--) {
      this.#planNode(index, index > lowest || inputGrad !== undefined);
    }
    if (inputGrad) this.plan.keep(inputGrad);
  }

  #planNode(index: number, propagates: boolean): void {
    const node = this.#nodes[index];
    const { kind } = node;
    const grad = this.#grads[index + 1];
    if (this.#isFusedWithRelu(index)) {
      this.#grads[index] = grad;
    } else if (kind === 'custom') {
      const inputGrad = this.#callCustom(index);
      if (propagates) this.#propagate(index, inputGrad);
    } else if (kind === 'layerNorm' || kind === 'dropout') {
      const isFinal = index === 0 && this.#skipsFrom(0).length === 0;
      const inputGrad = propagates && !isFinal ? this.#request.allocate(grad.shape) : undefined;
      this.#callBuiltIn(index, isFinal ? this.#request.inputGrad : inputGrad);
      if (inputGrad) this.#propagate(index, inputGrad);
    } else if (kind === 'sum') {
      this.#propagate(index, grad);
    } else {
      const { weights, bias, lags } = parameterOffsets(node);
      if (propagates) this.#finish(index, { kind: `${kind}InputGradient`, input: grad, weights, lags });
      if (this.#request.inputOnly) return;
      const input = this.#request.values[index];
      this.plan.step({ kind: `${kind}WeightGradient`, input, output: grad, weights, bias, lags });
    }
  }

  #callBuiltIn(index: number, inputGrad: Matrix | undefined): void {
    const { model, values, statistics, dropouts, inputOnly } = this.#request;
    const [node, grad] = [this.#nodes[index], this.#grads[index + 1]];
    if (node.kind === 'layerNorm') {
      const operands = {
        node,
        weights: model.weights,
        input: values[index],
        statistics: statistics.get(node),
      };
      const gradients = inputOnly ? undefined : model.gradients;
      this.plan.call(layerNormBackward(operands, grad, { inputGrad, gradients }), grad);
    }
    const dropout = dropouts.get(node);
    if (dropout && inputGrad) this.plan.call(dropout.backward(grad, inputGrad), grad);
  }

  #callCustom(index: number): Matrix {
    const { model, values, allocate } = this.#request;
    const { layer, slices } = this.#nodes[index];
    const [outputGrad, inputGrad] = [this.#grads[index + 1], allocate(values[index].shape)];
    const passes = eachMember(model, (member) => ({
      input: values[index].member(member),
      output: values[index + 1].member(member),
      outputGrad: outputGrad.member(member),
      inputGrad: inputGrad.member(member),
      weights: viewsOf(model.weights.member(member).values, slices),
      gradients: viewsOf(model.gradients.member(member).values, slices),
      training: true,
    }));
    for (const pass of passes) this.plan.call(() => layer?.backward(pass), outputGrad);
    return inputGrad;
  }

  // A selecting layer after a ReLU needs no backward call: a unit gets gradient exactly where the layer's
  // output is positive, so the ReLU's derivative, taken at that output, covers both.
  #isFusedWithRelu(index: number): boolean {
    const selects = this.#nodes[index]?.layer?.selects === true;
    return selects && this.#nodes[index - 1]?.activation === 'relu' && this.#skipsFrom(index).length === 0;
  }

  /** The nodes that add this value to their outputs through a skip connection. */
  #skipsFrom(value: number): number[] {
    return this.#nodes.flatMap(({ skip }, index) => (skip === value ? [index] : []));
  }

  #derivativeAt(value: number): Pick<Step, 'savedOutput' | 'backwardActivation'> {
    const backwardActivation = this.#isFusedWithRelu(value - 1) ? 'relu' : this.#nodes[value - 1]?.activation;
    return value === 0 || backwardActivation === 'none'
      ? {}
      : { savedOutput: this.#request.saved[value], backwardActivation };
  }

  #propagate(value: number, grad: Matrix): void {
    const isComplete =
      value > 0 && !this.#derivativeAt(value).savedOutput && this.#skipsFrom(value).length === 0;
    if (isComplete) this.#grads[value] = grad;
    else this.#finish(value, { kind: 'pointwise', input: grad });
  }

  /**
   * Adds the steps that compute a value's gradient: `first`, plus the gradients of any skip connections,
   * times the activation's derivative.
   */
  #finish(value: number, first: Omit<Step, 'output'>): void {
    const { values, inputGrad, allocate } = this.#request;
    const addends = this.#skipsFrom(value).map((node) => this.#grads[node + 1]);
    let step = first;
    while (addends.length > 1) {
      const output = allocate(values[value].shape);
      this.plan.step({ ...step, output, addend: addends.pop() });
      step = { kind: 'pointwise', input: output };
    }
    const output = value === 0 && inputGrad ? inputGrad : allocate(values[value].shape);
    this.plan.step({ ...step, output, addend: addends.pop(), ...this.#derivativeAt(value) });
    this.#grads[value] = output;
  }
}

/** Plans a backward pass. */
export function planBackward(request: BackwardRequest): PassPlan {
  return new BackwardPlanner(request).plan;
}
