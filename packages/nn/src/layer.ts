import type { Setting, Tensor } from '@warpline/cuda-core';

/** The lengths of a tensor's axes. */
export type Shape = readonly number[];

/** One learnt tensor of a layer. */
export interface Parameter {
  /** The length of each axis. */
  readonly shape: Shape;
  /** It starts uniform in plus or minus this. By default 0. */
  readonly bound?: number;
}

/** What a layer's forward pass is given. Both tensors have the same leading axes, and may be views. */
export interface ForwardPass {
  /** What the layer before gave. */
  readonly input: Tensor<'f32'>;
  /** What the forward pass writes. */
  readonly output: Tensor<'f32'>;
  /** Its parameters, by the names it gave. */
  readonly weights: Readonly<Record<string, Tensor<'f32'>>>;
  /** False when acting or evaluating: running statistics must then stay as they are. */
  readonly training: boolean;
}

/** What a layer's backward pass is given. It overwrites `inputGrad` and `gradients`. */
export interface BackwardPass extends ForwardPass {
  /** The gradient by `output`. */
  readonly outputGrad: Tensor<'f32'>;
  /** Receives the gradient by `input`. */
  readonly inputGrad: Tensor<'f32'>;
  /** Receive the gradients by the layer's parameters, by name. */
  readonly gradients: Readonly<Record<string, Tensor<'f32'>>>;
}

/** A layer from outside this package, which treats each row alone. Both passes must be capturable. */
export interface CustomLayer {
  /** Names its output, parameters and state. By default its position: `layer2`. */
  readonly name?: string;
  /** The length of its output's last axis. By default that of its input. */
  outputs?(inputs: number): number;
  /** The tensors that it learns, by name, for an input of this width. None by default. */
  parameters?(inputs: number): Readonly<Record<string, Parameter>>;
  /** Enqueues the work that fills `pass.output`. It must be capturable. */
  forward(pass: ForwardPass): void;
  /** Enqueues the work that fills `pass.inputGrad` and `pass.gradients`. It must be capturable. */
  backward(pass: BackwardPass): void;
  /**
   * Promises that each output is its input or zero, and that only kept inputs get gradient. After a ReLU its
   * backward pass is then part of its neighbours' launch, and `backward` is not called.
   */
  readonly selects?: boolean;
  /** Tensors that are not learned by gradient descent, such as running statistics. They are saved with the network. */
  state?(): Record<string, Tensor>;
  /**
   * Returns a layer of the same class and name with state tensors of its own, for `Network.clone()`, which later
   * calls its `dispose()` if it has one. Without this method, a clone swaps its state in and out around each call.
   */
  clone?(): CustomLayer;
  /** What gives the network's weights their meaning. A file saved with other settings is refused. */
  settings?(): Record<string, Setting>;
}
