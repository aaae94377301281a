import {
  ArgumentError,
  expectBoolean,
  expectInteger,
  expectOptions,
  expectTensor,
  Random,
  refuse,
  sizeOf,
  type Tensor,
} from '@warpline/cuda-core';
import { whole } from './markers.ts';
import { rowwiseOf } from './rowwise.ts';
import { Kernel } from './runtime/kernel.ts';
import type { AnyRow, Draws, KernelOptions } from './types.ts';

/** A tensor that a layer learns. */
export interface LayerParameter {
  /** The length of each axis. */
  readonly shape: readonly number[];
  /** It starts uniform in plus or minus this. By default 0. */
  readonly bound?: number;
}

/** What `rowLayer` takes. `name` also names the layer in its network. */
export interface RowLayerOptions<Row> extends KernelOptions {
  /** The width of the output, or a function that gives it from the input's. By default the input's. */
  readonly outputs?: number | ((inputs: number) => number);
  /**
   * The tensors that the layer learns, for an input of this width. The function receives each of them whole.
   */
  readonly parameters?: (inputs: number) => {
    readonly [Name in Exclude<keyof Row, 'input' | 'training'>]: LayerParameter;
  };
  /** Applies the function to each number on its own, which suits a GPU far better than a wide row does. */
  readonly elementwise?: boolean;
  /** The source of the function's draws. It is saved with the network. */
  readonly random?: Random;
}

/** What a network gives a layer's forward pass. */
export interface LayerForward {
  /** Of shape `[..., inputs]`. */
  readonly input: Tensor<'f32'>;
  /** Of shape `[..., outputs]`. */
  readonly output: Tensor<'f32'>;
  /** The layer's parameters, by name. */
  readonly weights: Readonly<Record<string, Tensor<'f32'>>>;
  /** False when acting or evaluating. */
  readonly training: boolean;
}

/** What a network gives a layer's backward pass. */
export interface LayerBackward extends LayerForward {
  /** The gradient by `output`. */
  readonly outputGrad: Tensor<'f32'>;
  /** Receives the gradient by `input`. */
  readonly inputGrad: Tensor<'f32'>;
  /** Receive the gradients by the parameters. */
  readonly gradients: Readonly<Record<string, Tensor<'f32'>>>;
}

/** A `CustomLayer` of `@warpline/nn`. */
export interface RowLayer {
  /** Names it in its network. */
  readonly name?: string;
  /** The width of its output. */
  outputs(inputs: number): number;
  /** The tensors that it learns. */
  parameters(inputs: number): Readonly<Record<string, LayerParameter>>;
  /** Enqueues the work that fills `pass.output`. */
  forward(pass: LayerForward): void;
  /** Enqueues the work that fills `pass.inputGrad` and `pass.gradients`. */
  backward(pass: LayerBackward): void;
  /** The counter of its Random, if it has one. */
  state(): Record<string, Tensor>;
}

/** Makes a layer of a function from `{ input, training, ...parameters }` to `{ output }`. */
export function rowLayer<Row extends AnyRow>(
  compute: (row: Row, random: Draws) => { output: number | readonly number[] },
  options: RowLayerOptions<NoInfer<Row>> = {},
): RowLayer {
  const kernel = new Kernel('rowLayer', compute, options, ['outputs', 'parameters', 'elementwise', 'random']);
  const {
    name,
    outputs = (inputs) => inputs,
    parameters = () => ({}),
    elementwise = false,
    random,
  } = options;
  if (typeof outputs !== 'function') expectInteger('rowLayer: outputs', outputs, { min: 1 });
  if (typeof parameters !== 'function') refuse('rowLayer: parameters', 'a function', parameters);
  if (random !== undefined && !(random instanceof Random)) refuse('rowLayer: random', 'a Random', random);
  expectBoolean('rowLayer: elementwise', elementwise);
  const apply = rowwiseOf<AnyRow, AnyRow>(kernel);

  function rowsOf(pass: LayerForward, field: keyof LayerBackward): Tensor {
    const tensor = expectTensor(`${kernel.label}: ${field}`, (pass as LayerBackward)?.[field]);
    if (!elementwise) return tensor.reshape([sizeOf(tensor.shape.slice(0, -1)), tensor.shape.at(-1) ?? 1]);
    if (tensor.contiguous) return tensor.reshape([tensor.size]);
    throw new ArgumentError(
      `${kernel.label}: an elementwise layer cannot take a view of some columns as its ${field}. Leave that option out, and use map`,
    );
  }
  const inputsOf = (pass: LayerForward): AnyRow => ({
    input: rowsOf(pass, 'input'),
    training: pass.training,
    ...Object.fromEntries(Object.entries(pass.weights ?? {}).map(([key, weight]) => [key, whole(weight)])),
  });

  return {
    name,
    outputs: typeof outputs === 'function' ? outputs : () => outputs,
    parameters(inputs) {
      const described = parameters(inputs);
      for (const [key, parameter] of Object.entries<LayerParameter>(described ?? {}))
        expectOptions(`${kernel.label}: the parameter ${key}`, parameter, ['shape', 'bound']);
      return described;
    },
    forward: (pass) => apply(inputsOf(pass), { output: rowsOf(pass, 'output') }, { random }),
    backward: (pass) =>
      apply.backward(
        inputsOf(pass),
        { output: rowsOf(pass, 'outputGrad') },
        { input: rowsOf(pass, 'inputGrad'), ...pass.gradients },
        { random },
      ),
    state: () => random?.state() ?? {},
  };
}
