// The calls that run a layer norm. It needs whole rows, so it is not a step of a program.
import type { Tensor } from '@warpline/cuda-core';
import { addon } from './addon.ts';
import type { LayerNode } from './layer-graph.ts';
import type { Activation } from './layers.ts';
import type { NativeMatrix, PerMember } from './members.ts';
import type { FlatWeights } from './weights.ts';

/** What `LayerNorm` and `LayerNormBackward` in native/layer_norm.h share. */
interface NativeShared {
  readonly input: { readonly values: NativeMatrix; readonly parameters: Tensor<'f32'> };
  readonly statistics?: NativeMatrix;
}

const runForward = addon.operation<
  NativeShared & { output: NativeMatrix; epsilon?: number; activation: Activation }
>('layerNorm.forward');
const runBackward = addon.operation<
  NativeShared & { outputGrad: NativeMatrix; inputGrad?: NativeMatrix; gradients?: Tensor<'f32'> }
>('layerNorm.backward');

/** The tensors that both passes of a layer norm use. */
export interface NormOperands {
  readonly node: LayerNode;
  readonly weights: FlatWeights;
  readonly input: PerMember;
  /** Two numbers per row, which the forward pass leaves for the backward pass. */
  readonly statistics?: PerMember;
}

function partOf({ values }: FlatWeights, { slices, outputs }: LayerNode): Tensor<'f32'> {
  return values.columns(slices.weight.offset, slices.bias.offset + outputs);
}

function encode({ node, weights, input, statistics }: NormOperands): NativeShared {
  return {
    input: { values: input.native, parameters: partOf(weights, node) },
    statistics: statistics?.native,
  };
}

/** Returns a function that enqueues the forward pass. */
export function layerNormForward(
  operands: NormOperands,
  output: PerMember,
  activation: Activation,
): () => void {
  const call = { ...encode(operands), output: output.native, epsilon: operands.node.epsilon, activation };
  return () => runForward(call);
}

/** Returns a function that enqueues the backward pass, for whichever gradients are given a place. */
export function layerNormBackward(
  operands: NormOperands,
  outputGrad: PerMember,
  { inputGrad, gradients }: { inputGrad?: PerMember; gradients?: FlatWeights },
): () => void {
  const call = {
    ...encode(operands),
    outputGrad: outputGrad.native,
    inputGrad: inputGrad?.native,
    gradients: gradients && partOf(gradients, operands.node),
  };
  return () => runBackward(call);
}
