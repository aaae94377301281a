import type { Setting, Tensor } from '@warpline/cuda-core';

/** The lengths of a tensor's axes. */
export type Shape = readonly number[];

/** One trainable tensor of a layer. */
export interface Parameter {
  /** The length of each axis. */
  readonly shape: Shape;
  /** Initial values are uniform between `-bound` and `bound`. The default is 0. */
  readonly bound?: number;
}

/** The arguments of a layer's forward pass. Both tensors have the same leading axes, and may be views. */
export interface ForwardPass {
  /** The previous layer's output. */
  readonly input: Tensor<'f32'>;
  /** The tensor that the forward pass must fill. */
  readonly output: Tensor<'f32'>;
  /** The layer's parameters, under the names that `parameters()` gave. */
  readonly weights: Readonly<Record<string, Tensor<'f32'>>>;
  /** False when acting or evaluating: running statistics must then stay as they are. */
  readonly training: boolean;
}

/** The arguments of a layer's backward pass, which must overwrite `inputGrad` and `gradients`. */
export interface BackwardPass extends ForwardPass {
  /** The gradient of the loss with respect to `output`. */
  readonly outputGrad: Tensor<'f32'>;
  /** Receives the gradient with respect to `input`. */
  readonly inputGrad: Tensor<'f32'>;
  /** Receive the gradients with respect to the layer's parameters, by name. */
  readonly gradients: Readonly<Record<string, Tensor<'f32'>>>;
}

/** A user-defined layer. It must process each row independently, and both passes must be capturable. */
export interface CustomLayer {
  /** Names the layer's output, parameters and state. The default is its position, such as `layer2`. */
  readonly name?: string;
  /** The length of the output's last axis. The default is that of the input. */
  outputs?(inputs: number): number;
  /** The trainable tensors, by name, for an input of this width. By default there are none. */
  parameters?(inputs: number): Readonly<Record<string, Parameter>>;
  /** Enqueues the work that fills `pass.output`. It must be capturable. */
  forward(pass: ForwardPass): void;
  /** Enqueues the work that fills `pass.inputGrad` and `pass.gradients`. It must be capturable. */
  backward(pass: BackwardPass): void;
  /**
   * Declares that each output is either its input or zero, and that only the kept inputs get gradient. After
   * a ReLU, the backward pass is then fused with that of the neighbouring layers, and `backward` is not
   * called.
   */
  readonly selects?: boolean;
  /** Tensors that are not learned by gradient descent, such as running statistics. They are saved with the network. */
  state?(): Record<string, Tensor>;
  /**
   * Returns a layer of the same class and name with state tensors of its own, for `Network.clone()`, which later
   * calls its `dispose()` if it has one. Without this method, a clone swaps its state in and out around each call.
   */
  clone?(): CustomLayer;
  /** Options that the weights depend on. Loading refuses a file that was saved with different ones. */
  settings?(): Record<string, Setting>;
}
