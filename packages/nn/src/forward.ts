import type { Shape } from './layer.ts';
import type { LayerGraph, LayerNode } from './layer-graph.ts';
import type { PerMember as Matrix } from './members.ts';
import { PassPlan, type Precision, type Step } from './program.ts';
import { viewsOf } from './views.ts';
import type { FlatWeights } from './weights.ts';

/** What a pass needs of its network. */
export interface Model {
  readonly layerGraph: LayerGraph;
  readonly weights: FlatWeights;
  readonly gradients: FlatWeights;
  readonly members?: number;
  readonly precision: Precision;
}

/** The tensors and options that a forward pass is planned from. */
export interface ForwardRequest {
  readonly model: Model;
  readonly input: Matrix;
  readonly output: Matrix;
  readonly training: boolean;
  readonly newestOnly: boolean;
  /** Allocates this shape for each member. */
  allocate(shape: Shape): Matrix;
}

/** A forward pass, and what it leaves for the backward pass. */
export interface ForwardPlan {
  readonly plan: PassPlan;
  /** The tensor that holds each value. */
  readonly values: readonly Matrix[];
  /** For each value, what its activation's derivative is computed from. */
  readonly saved: readonly Matrix[];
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
  const firstNewestOnly = newestOnly ? nodes.findLastIndex(({ kind }) => kind === 'filter') + 1 : Infinity;

  function valueFor(node: number, value: number): Matrix {
    if (node < firstNewestOnly || value > firstNewestOnly) return values[value];
    plan.keep(values[value]);
    return values[value].newest();
  }

  for (const [index, node] of nodes.entries()) {
    const { kind, layer, activation, skip } = node;
    const from = valueFor(index, index);
    const isLast = index === nodes.length - 1 && index + 1 !== firstNewestOnly;
    const to = isLast ? output : allocate([...from.shape.slice(0, -1), node.outputs]);
    values.push(to);
    saved.push(to);
    if (kind === 'custom') {
      const passes = eachMember(model, (member) => ({
        input: from.member(member),
        output: to.member(member),
        weights: viewsOf(model.weights.member(member).values, node.slices),
        training,
      }));
      for (const pass of passes) plan.call(() => layer?.forward(pass), from);
    } else if (training && (activation === 'gelu' || activation === 'silu')) {
      // These functions are not monotonic, so their output does not determine their derivative.
      const sums = allocate(to.shape);
      saved[index + 1] = sums;
      plan.step({ kind: 'dense', input: from, output: sums, ...parameterOffsets(node) });
      plan.step({ kind: 'pointwise', input: sums, output: to, activation });
    } else {
      const addend = skip === undefined ? undefined : valueFor(index, skip);
      const step = { input: from, output: to, addend, activation, ...parameterOffsets(node) };
      plan.step({ kind: kind === 'sum' ? 'pointwise' : kind, ...step });
    }
  }
  if (firstNewestOnly === nodes.length) {
    plan.step({ kind: 'pointwise', input: valueFor(firstNewestOnly, firstNewestOnly), output });
    values[firstNewestOnly] = output;
  }
  plan.keep(output, ...(training ? [...values, ...saved] : []));
  return { plan, values, saved };
}
