import {
  ArgumentError,
  DisposedError,
  expectBoolean,
  expectChoice,
  expectInteger,
  expectOptions,
  expectTensor,
  Resource,
  refuse,
  sizeOf,
  type Tensor,
} from '@warpline/cuda-core';
import { addon } from './addon.ts';
import { planBackward } from './backward.ts';
import { planForward } from './forward.ts';
import type { Shape } from './layer.ts';
import type { LayerGraph } from './layer-graph.ts';
import type { NativeProgram } from './program.ts';

type Matrix = Tensor<'f32'>;

const runForward = addon.operation<NativeProgram>('Pass.forward');
const runBackward = addon.operation<NativeProgram>('Pass.backward');

// The workspace for split-K weight gradients has room for one partial per 32 rows, up to these limits.
const MAX_SPLITS = addon.constant('maxSplits');
const ROWS_PER_SPLIT = 32;
const MAX_WORKSPACE = 2 ** 23;

/** Options of `Network.bind`. */
export interface BindOptions<Kept extends string = string> {
  /** Set to false for inference: there is then no backward pass, and less is written to memory. */
  readonly training?: boolean;
  /**
   * The layers whose outputs should appear in `activations`. The last layer of a residual block gives the
   * sum.
   */
  readonly keep?: readonly Kept[];
  /** The backward pass covers only this many leading entries of the input's first axis. */
  readonly backwardBatch?: number;
  /** Whether the backward pass also gives the gradient of the input. */
  readonly inputGrad?: boolean;
  /** After the last filter, computes only each window's last row. Implies `training: false`. */
  readonly newestOnly?: boolean;
  /** A tensor or view of your own to write the output to. */
  readonly output?: Tensor<'f32'>;
}

/** @internal */
export interface Model {
  readonly layerGraph: LayerGraph;
  readonly weights: Matrix;
  readonly gradients: Matrix;
  readonly tensorCores: boolean;
}

function checkInput({ layerGraph, weights }: Model, input: Matrix, newestOnly: boolean): void {
  const { shape } = expectTensor('bind: input', input, { dtype: 'f32', device: weights.device });
  const hasTime = newestOnly || layerGraph.nodes.some(({ kind }) => kind === 'filter');
  if (shape.at(-1) !== layerGraph.inputs || (hasTime && shape.length < 2) || input.size === 0) {
    refuse(
      'bind: input',
      `of shape [..., ${hasTime ? 'time, ' : ''}${layerGraph.inputs}], with at least one row`,
      input,
    );
  }
}

function checkOptions(layerGraph: LayerGraph, options: BindOptions): void {
  const flags = ['training', 'inputGrad', 'newestOnly'] as const;
  expectOptions('bind: options', options, [...flags, 'keep', 'backwardBatch', 'output']);
  for (const flag of flags) if (options[flag] !== undefined) expectBoolean(`bind: ${flag}`, options[flag]);
  const { keep = [], training, newestOnly, inputGrad, backwardBatch } = options;
  if (!Array.isArray(keep)) refuse('bind: keep', 'an array of layer names', keep);
  for (const name of keep) expectChoice('bind: each name in keep', name, [...layerGraph.named.keys()]);
  if (newestOnly && training)
    throw new ArgumentError('bind: newestOnly cannot be combined with training: true');
  if ((newestOnly || training === false) && (inputGrad || backwardBatch !== undefined)) {
    throw new ArgumentError('bind: inputGrad and backwardBatch need training: true');
  }
}

function leadingPart(values: readonly Matrix[], batch: number | undefined): readonly Matrix[] {
  if (batch === undefined) return values;
  const [input] = values;
  if (input.shape.length < 2)
    refuse('bind: input', 'a tensor with at least two axes when backwardBatch is given', input);
  expectInteger('bind: backwardBatch', batch, { min: 1, max: input.shape[0] });
  return values.map((value) => value.rows(0, batch));
}

/** A network bound to one input tensor. It owns the memory of its activations and their gradients. */
export class Pass<Kept extends string = string> extends Resource {
  /** The bound tensor. Write to it, then call `forward()`. */
  readonly input: Tensor<'f32'>;
  /** The tensor that `forward()` fills. */
  readonly output: Tensor<'f32'>;
  /** The outputs of the layers named in `keep`. */
  readonly activations: Readonly<Record<Kept, Tensor<'f32'>>>;
  readonly #forward: () => void;
  readonly #backward?: { outputGrad: Matrix; inputGrad?: Matrix; run: () => void };

  /** @internal */
  constructor(model: Model, input: Matrix, options: BindOptions<Kept>) {
    super();
    const { layerGraph, weights, tensorCores } = model;
    checkOptions(layerGraph, options);
    const { newestOnly = false, training = !newestOnly, keep = [] } = options;
    checkInput(model, input, newestOnly);
    const shape = [...input.shape.slice(0, newestOnly ? -2 : -1), layerGraph.width()];
    if (options.output !== undefined) {
      expectTensor('bind: output', options.output, { dtype: 'f32', shape, device: input.device });
      if (options.output === input) throw new ArgumentError('bind: output must not be the input');
    }
    this.input = input;
    try {
      const output = options.output ?? this.#allocate(shape);
      const allocate = (needed: Shape): Matrix => this.#allocate(needed);
      const { plan, values } = planForward({
        layerGraph,
        weights,
        input,
        output,
        training,
        newestOnly,
        allocate,
      });
      const kept = keep.map((name) => [name, values[layerGraph.named.get(name) as number]] as const);
      plan.keep(...kept.map(([, value]) => value));
      this.output = output;
      this.activations = Object.freeze(Object.fromEntries(kept) as Record<Kept, Matrix>);
      this.#forward = plan.compile(runForward, { weights, tensorCores });
      if (training)
        this.#backward = this.#planBackward(model, leadingPart(values, options.backwardBatch), options);
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /** Where a loss writes the gradient of `output`, for `backward()` to read. It starts as zeros. */
  get outputGrad(): Tensor<'f32'> {
    return this.#backward?.outputGrad ?? this.#throwMissing('outputGrad', 'training');
  }

  /** The gradient of the input, after `backward()`. */
  get inputGrad(): Tensor<'f32'> {
    return this.#backward?.inputGrad ?? this.#throwMissing('inputGrad', 'inputGrad');
  }

  /** Enqueues the forward pass. It reads `input` and the weights when it runs, not when it is enqueued. */
  forward(): void {
    this.#expectLive('forward');
    this.#forward();
  }

  /**
   * Enqueues the backward pass of the last `forward()`. It reads `outputGrad` and overwrites the network's
   * gradients.
   */
  backward(): void {
    this.#expectLive('backward');
    (this.#backward ?? this.#throwMissing('backward', 'training')).run();
  }

  #allocate(shape: Shape): Matrix {
    return this.own(this.input.device.tensor('f32', shape));
  }

  #planBackward(
    { layerGraph, weights, gradients, tensorCores }: Model,
    values: readonly Matrix[],
    options: BindOptions,
  ): { outputGrad: Matrix; inputGrad?: Matrix; run: () => void } {
    const allocate = (shape: Shape): Matrix => this.#allocate(shape);
    const outputGrad = allocate(values[values.length - 1].shape);
    const inputGrad = options.inputGrad ? allocate(values[0].shape) : undefined;
    const splits = Math.min(MAX_SPLITS, Math.ceil(sizeOf(outputGrad.shape.slice(0, -1)) / ROWS_PER_SPLIT));
    const floats = Math.min(MAX_WORKSPACE, splits * Math.ceil(layerGraph.size / 4) * 4);
    const workspace = splits > 1 ? allocate([floats]) : undefined;
    const plan = planBackward({ layerGraph, weights, gradients, values, outputGrad, inputGrad, allocate });
    const run = plan.compile(runBackward, { weights, gradients, workspace, tensorCores });
    return { outputGrad, inputGrad, run };
  }

  #expectLive(call: string): void {
    if (this.disposed) throw new DisposedError(`Pass.${call}: the pass has been disposed`);
  }

  #throwMissing(member: string, option: string): never {
    throw new ArgumentError(`Pass.${member} needs a pass that was bound with ${option}: true`);
  }
}
