import type { Tensor } from '@warpline/cuda-core';
import type { BoundDropout } from './dropout.ts';
import type { Shape } from './layer.ts';
import type { LayerNode } from './layer-graph.ts';
import { layerNormForward } from './layer-norm.ts';
import type { Activation } from './layers.ts';
import type { PerMember as Matrix } from './members.ts';
import type { Model } from './model.ts';
import { PassPlan } from './program.ts';
import type { Step } from './step.ts';
import { viewsOf } from './views.ts';

/** The tensors and options that a forward pass is planned from. */
export interface ForwardRequest {
  readonly model: Model;
  readonly input: Matrix;
  readonly output: Matrix;
  readonly training: boolean;
  readonly newestOnly: boolean;
  /** Allocates this shape for each member. */
  allocate(shape: Shape): Matrix;
  allocateCounter(): Tensor<'u64'>;
}

/** A forward pass, and what it leaves for the backward pass. */
export interface ForwardPlan {
  readonly plan: PassPlan;
  /** The tensor that holds each value. */
  readonly values: readonly Matrix[];
  /** For each value, what its activation's derivative is computed from. */
  readonly saved: readonly Matrix[];
  /** By node: each layer norm's statistics, and each dropout's draws. */
  readonly statistics: ReadonlyMap<LayerNode, Matrix>;
  readonly dropouts: ReadonlyMap<LayerNode, BoundDropout>;
}

/** The offsets of a dense layer's or a filter's parameters in the flat weights. */
export function parameterOffsets({ kind, slices }: LayerNode): Pick<Step, 'weights' | 'bias' | 'lags'> {
  const lags = kind === 'filter' ? slices.weight.shape[0] : undefined;
  return { weights: slices.weight?.offset, bias: slices.bias?.offset, lags };
}

/** Makes one item for each member, or a single one for a network without members. */
export function eachMember<Item>({ members = 1 }: Model, make: (member: number) => Item): Item[] {
  return Array.from({ length: members }, (_, member) => make(member));
}

/** Plans a forward pass. */
export function planForward(request: ForwardRequest): ForwardPlan {
  const { model, input, output, training, newestOnly, allocate } = request;
  const { nodes } = model.layerGraph;
  const plan = new PassPlan();
  const [values, saved] = [[input], [input]];
  const statistics = new Map<LayerNode, Matrix>();
  const dropouts = new Map<LayerNode, BoundDropout>();
  const firstNewestOnly = newestOnly ? nodes.findLastIndex(({ kind }) => kind === 'filter') + 1 : Infinity;

  function valueFor(node: number, value: number): Matrix {
    if (node < firstNewestOnly || value > firstNewestOnly) return values[value];
    plan.keep(values[value]);
    return values[value].newest();
  }

  function planNode(index: number, from: Matrix, to: Matrix, activation: Activation): void {
    const node = nodes[index];
    const { kind, layer, skip } = node;
    if (kind === 'custom') {
      const passes = eachMember(model, (member) => ({
        input: from.member(member),
        output: to.member(member),
        weights: viewsOf(model.weights.member(member).values, node.slices),
        training,
      }));
      for (const pass of passes) plan.call(() => layer?.forward(pass), from);
    } else if (kind === 'layerNorm') {
      if (training) statistics.set(node, allocate([...from.shape.slice(0, -1), 2]));
      const operands = { node, weights: model.weights, input: from, statistics: statistics.get(node) };
      plan.call(layerNormForward(operands, to, activation), from);
    } else if (kind === 'dropout' && training && model.dropout) {
      const dropout = model.dropout.bind(node, request.allocateCounter());
      dropouts.set(node, dropout);
      plan.call(dropout.forward(from, to), from);
    } else {
      const addend = skip === undefined ? undefined : valueFor(index, skip);
      const step = { input: from, output: to, addend, activation, ...parameterOffsets(node) };
      plan.step({ kind: kind === 'dense' || kind === 'filter' ? kind : 'pointwise', ...step });
    }
  }

  for (const [index, { kind, outputs, activation }] of nodes.entries()) {
    const from = valueFor(index, index);
    const isLast = index === nodes.length - 1 && index + 1 !== firstNewestOnly;
    // Outside training, a dropout's value is its input, unless that is the caller's tensor or a view.
    if (kind === 'dropout' && !training && !isLast && index > 0 && from === values[index]) {
      values.push(from);
      continue;
    }
    const to = isLast ? output : allocate([...from.shape.slice(0, -1), outputs]);
    // These functions are not monotonic, so their output does not determine their derivative.
    const savesInput = training && (activation === 'gelu' || activation === 'silu');
    const sums = savesInput ? allocate(to.shape) : to;
    values.push(to);
    saved[index + 1] = sums;
    planNode(index, from, sums, savesInput ? 'none' : activation);
    if (savesInput) plan.step({ kind: 'pointwise', input: sums, output: to, activation });
  }
  if (firstNewestOnly === nodes.length) {
    plan.step({ kind: 'pointwise', input: valueFor(firstNewestOnly, firstNewestOnly), output });
    values[firstNewestOnly] = output;
  }
  plan.keep(output);
  if (training) plan.save(...values, ...saved);
  return { plan, values, saved, statistics, dropouts };
}
