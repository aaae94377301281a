import type { Tensor } from '@warpline/cuda-core';
import type { Shape } from './layer.ts';
import type { LayerGraph, LayerNode } from './layer-graph.ts';
import { PassPlan, type Step } from './program.ts';
import { newest, viewsOf } from './views.ts';

type Matrix = Tensor<'f32'>;

/** The tensors and options that a forward pass is planned from. */
export interface ForwardRequest {
  readonly layerGraph: LayerGraph;
  readonly weights: Matrix;
  readonly input: Matrix;
  readonly output: Matrix;
  readonly training: boolean;
  readonly newestOnly: boolean;
  allocate(shape: Shape): Matrix;
}

/** The offsets of a dense layer's or a filter's parameters in the flat weights. */
export function parameterOffsets({ kind, slices }: LayerNode): Pick<Step, 'weights' | 'bias' | 'lags'> {
  const lags = kind === 'filter' ? slices.weight.shape[0] : undefined;
  return { weights: slices.weight?.offset, bias: slices.bias?.offset, lags };
}

/** Plans a forward pass, and returns the tensor that holds each value. */
export function planForward(request: ForwardRequest): { plan: PassPlan; values: Matrix[] } {
  const { layerGraph, input, output, training, newestOnly } = request;
  const plan = new PassPlan();
  const values = [input];
  const firstNewestOnly = newestOnly
    ? layerGraph.nodes.findLastIndex(({ kind }) => kind === 'filter') + 1
    : Infinity;

  function valueFor(node: number, value: number): Matrix {
    if (node < firstNewestOnly || value > firstNewestOnly) return values[value];
    plan.keep(values[value]);
    return newest(values[value]);
  }

  for (const [index, node] of layerGraph.nodes.entries()) {
    const { kind, layer, activation, skip } = node;
    const from = valueFor(index, index);
    const isLast = index === layerGraph.nodes.length - 1 && index + 1 !== firstNewestOnly;
    const to = isLast ? output : request.allocate([...from.shape.slice(0, -1), node.outputs]);
    values.push(to);
    if (kind === 'custom') {
      const pass = { input: from, output: to, weights: viewsOf(request.weights, node.slices), training };
      plan.call(() => layer?.forward(pass), from);
    } else {
      const addend = skip === undefined ? undefined : valueFor(index, skip);
      const step = { input: from, output: to, addend, activation, ...parameterOffsets(node) };
      plan.step({ kind: kind === 'sum' ? 'pointwise' : kind, ...step });
    }
  }
  if (firstNewestOnly === layerGraph.nodes.length) {
    plan.step({ kind: 'pointwise', input: valueFor(firstNewestOnly, firstNewestOnly), output });
    values[firstNewestOnly] = output;
  }
  plan.keep(output, ...(training ? values : []));
  return { plan, values };
}
