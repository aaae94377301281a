import type { Setting, Tensor } from '@warpline/cuda-core';

/** The lengths of a tensor's axes. */
export type Shape = readonly number[];

/** One learnt tensor of a layer. */
export interface Parameter {
  readonly shape: Shape;
  /** It starts uniform in plus or minus this. By default 0. */
  readonly bound?: number;
}

/** What a layer's forward pass is given. Both tensors have the same leading axes, and may be views. */
export interface ForwardPass {
  readonly input: Tensor<'f32'>;
  readonly output: Tensor<'f32'>;
  /** Its parameters, by the names it gave. */
  readonly weights: Readonly<Record<string, Tensor<'f32'>>>;
  /** False when acting or evaluating: running statistics must then stay as they are. */
  readonly training: boolean;
}

/** What a layer's backward pass is given. It overwrites `inputGrad` and `gradients`. */
export interface BackwardPass extends ForwardPass {
  readonly outputGrad: Tensor<'f32'>;
  readonly inputGrad: Tensor<'f32'>;
  readonly gradients: Readonly<Record<string, Tensor<'f32'>>>;
}

/** A layer from outside this package, which treats each row alone. Both passes must be capturable. */
export interface CustomLayer {
  /** Names its output, parameters and state. By default its position: `layer2`. */
  readonly name?: string;
  /** The length of its output's last axis. By default that of its input. */
  outputs?(inputs: number): number;
  parameters?(inputs: number): Readonly<Record<string, Parameter>>;
  forward(pass: ForwardPass): void;
  backward(pass: BackwardPass): void;
  /**
   * Promises that each output is its input or zero, and that only kept inputs get gradient. After a ReLU its
   * backward pass is then part of its neighbours' launch, and `backward` is not called.
   */
  readonly selects?: boolean;
  /** Running statistics, saved with the network. */
  state?(): Record<string, Tensor>;
  /** What gives the network's weights their meaning. A file saved with other settings is refused. */
  settings?(): Record<string, Setting>;
}
