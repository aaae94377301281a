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
import { type ForwardPlan, planForward } from './forward.ts';
import type { Shape } from './layer.ts';
import type { LayerGraph } from './layer-graph.ts';
import { PerMember, withMembers } from './members.ts';
import type { Model } from './model.ts';
import { Packing } from './packing.ts';
import type { NativeProgram, SharedArguments } from './program.ts';
import type { Step } from './step.ts';
import { FlatWeights, paddedSize } from './weights.ts';

type Matrix = Tensor<'f32'>;

const runForward = addon.operation<NativeProgram>('Pass.forward');
const runBackward = addon.operation<NativeProgram>('Pass.backward');
const runAccumulate = addon.operation<{ terms: Matrix; sums: Matrix }>('Pass.accumulate');

// The workspace for split-K weight gradients has room for one partial per 32 rows, up to these limits.
const MAX_SPLITS = addon.constant('maxSplits');
const ROWS_PER_SPLIT = 32;
const MAX_WORKSPACE = 2 ** 23;
const MAX_WORKSPACE_OF_ALL_MEMBERS = 2 ** 25;

const MIN_CHAIN_ROWS = 96;
const MIN_CHAIN_ROWS_OF_ALL_MEMBERS = 12_288;

/** Options of `Network.bind`. */
export interface BindOptions<Kept extends string = string> {
  /** Set to false for inference: there is then no backward pass, and less is written to memory. */
  readonly training?: boolean;
  /**
   * The layers whose outputs should appear in `activations`. The last layer of a residual block gives the
   * sum.
   */
  readonly keep?: readonly Kept[];
  /** The backward pass covers only this many leading entries of the first axis of each member's input. */
  readonly backwardBatch?: number;
  /** Whether `backward()` also gives the gradient of the input. `backwardInput()` needs it too. */
  readonly inputGrad?: boolean;
  /** Makes `backward()` add to the network's gradients instead of overwriting them. */
  readonly accumulate?: boolean;
  /** After the last filter, computes only each window's last row. Implies `training: false`. */
  readonly newestOnly?: boolean;
  /** A tensor or view of your own to write the output to. */
  readonly output?: Tensor<'f32'> | PerMember;
}

interface Backward {
  readonly outputGrad: Matrix;
  readonly inputGrad?: Matrix;
  readonly run: () => void;
  readonly runForInput?: () => void;
}

function expectPerMember(label: string, value: PerMember, { members, weights }: Model): PerMember {
  const { shape } = expectTensor(label, value.tensor, { device: weights.memory.device });
  if (members === undefined)
    throw new ArgumentError(`${label} is per member, but the network has no members`);
  if (shape[0] !== members) refuse(label, `of shape [${members}, ...], one part per member`, value.tensor);
  return value;
}

function expectInput(model: Model, given: Matrix | PerMember, newestOnly: boolean): PerMember {
  const { layerGraph, weights } = model;
  const input =
    given instanceof PerMember
      ? expectPerMember('bind: input', given, model)
      : PerMember.shared(expectTensor('bind: input', given, { dtype: 'f32', device: weights.memory.device }));
  const { shape } = input;
  const hasTime = newestOnly || layerGraph.nodes.some(({ kind }) => kind === 'filter');
  if (shape.at(-1) !== layerGraph.inputs || (hasTime && shape.length < 2) || sizeOf(shape) === 0) {
    const axes = `${input.isShared ? '' : 'members, '}..., ${hasTime ? 'time, ' : ''}${layerGraph.inputs}`;
    refuse('bind: input', `of shape [${axes}], with at least one row`, input.tensor);
  }
  return input;
}

function partsOf({ members }: Model, tensor: Matrix): PerMember {
  return members === undefined ? PerMember.shared(tensor) : PerMember.alongFirstAxis(tensor);
}

function expectOutput(model: Model, given: Matrix | PerMember, shape: Shape): PerMember {
  if (given instanceof PerMember) {
    const found = expectPerMember('bind: output', given, model).shape;
    return `${found}` === `${shape}`
      ? given
      : refuse("bind: each member's output", `of shape [${shape}]`, found);
  }
  const expected = { shape: withMembers(model.members, shape), device: model.weights.memory.device };
  return partsOf(model, expectTensor('bind: output', given, { dtype: 'f32', ...expected }));
}

function sharedArguments({ weights, precision, members = 1 }: Model): SharedArguments {
  return { weights: weights.memory, precision, members, weightStride: paddedSize(weights.size) };
}

// With fewer rows the narrow kernel is slower than the others.
function hasManyRows({ members = 1 }: Model, { shape, tensor }: PerMember): boolean {
  const rows = sizeOf(shape.slice(0, -1));
  return (
    tensor.device.kind === 'cuda' && rows >= MIN_CHAIN_ROWS && members * rows >= MIN_CHAIN_ROWS_OF_ALL_MEMBERS
  );
}

function checkOptions(layerGraph: LayerGraph, options: BindOptions): void {
  const flags = ['training', 'inputGrad', 'accumulate', 'newestOnly'] as const;
  expectOptions('bind: options', options, [...flags, 'keep', 'backwardBatch', 'output']);
  for (const flag of flags) if (options[flag] !== undefined) expectBoolean(`bind: ${flag}`, options[flag]);
  const { keep = [], training, newestOnly, inputGrad, accumulate, backwardBatch } = options;
  if (!Array.isArray(keep)) refuse('bind: keep', 'an array of layer names', keep);
  for (const name of keep) expectChoice('bind: each name in keep', name, [...layerGraph.named.keys()]);
  if (newestOnly && training)
    throw new ArgumentError('bind: newestOnly cannot be combined with training: true');
  if ((newestOnly || training === false) && accumulate)
    throw new ArgumentError('bind: accumulate needs training: true');
  if ((newestOnly || training === false) && (inputGrad || backwardBatch !== undefined)) {
    throw new ArgumentError('bind: inputGrad and backwardBatch need training: true');
  }
}

function leadingPart(forward: ForwardPlan, batch: number | undefined): Omit<ForwardPlan, 'plan'> {
  if (batch === undefined) return forward;
  const [{ shape, tensor }] = forward.values;
  if (shape.length < 2)
    refuse('bind: input', 'a tensor with at least two axes when backwardBatch is given', tensor);
  expectInteger('bind: backwardBatch', batch, { min: 1, max: shape[0] });
  const values = forward.values.map((value) => value.rows(0, batch));
  // A program loads a matrix once if its steps name the same object.
  const saved = forward.saved.map((value, index) =>
    value === forward.values[index] ? values[index] : value.rows(0, batch),
  );
  const statistics = new Map(Array.from(forward.statistics, ([node, rows]) => [node, rows.rows(0, batch)]));
  return { ...forward, values, saved, statistics };
}

/** A network bound to one input tensor. It owns the memory of its activations and their gradients. */
export class Pass<Kept extends string = string> extends Resource {
  /** The bound tensor. Write to it, then call `forward()`. */
  readonly input: Tensor<'f32'>;
  /** The tensor that `forward()` fills. */
  readonly output: Tensor<'f32'>;
  /** The outputs of the layers named in `keep`. */
  readonly activations: Readonly<Record<Kept, Tensor<'f32'>>>;
  readonly #model: Model;
  readonly #forward: () => void;
  readonly #backward?: Backward;

  /** @internal */
  constructor(model: Model, given: Matrix | PerMember, options: BindOptions<Kept>) {
    super();
    const { layerGraph } = model;
    checkOptions(layerGraph, options);
    const { newestOnly = false, training = !newestOnly, keep = [] } = options;
    const input = expectInput(model, given, newestOnly);
    const shape = [...input.shape.slice(0, newestOnly ? -2 : -1), layerGraph.width()];
    const ownOutput = options.output === undefined ? undefined : expectOutput(model, options.output, shape);
    if (options.output === given) throw new ArgumentError('bind: output must not be the input');
    this.#model = model;
    this.input = input.tensor;
    try {
      const output = ownOutput ?? this.#allocate(shape);
      const allocate = (needed: Shape): PerMember => this.#allocate(needed);
      const allocateCounter = (): Tensor<'u64'> => this.own(this.input.device.tensor('u64', [1]));
      const forward = planForward({ model, input, output, training, newestOnly, allocate, allocateCounter });
      const kept = keep.map((name) => forward.values[layerGraph.named.get(name) as number]);
      // With backwardBatch, the backward pass reads views of the values, which have no packed copies.
      forward.plan.keep(...kept, ...(options.backwardBatch === undefined ? [] : forward.values));
      this.output = output.tensor;
      const activations = keep.map((name, index) => [name, kept[index].tensor]);
      this.activations = Object.freeze(Object.fromEntries(activations));
      const packing = Packing.of(model, input, (memory) => this.own(memory));
      const chain = !packing && hasManyRows(model, input) ? forward.plan.denseChain() : [];
      this.#forward = forward.plan.compile(runForward, sharedArguments(model), chain, packing);
      if (training) this.#backward = this.#planBackward(forward, options, chain, packing);
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /** Where a loss writes the gradient of `output`, for `backward()` to read. It starts as zeros. */
  get outputGrad(): Tensor<'f32'> {
    return this.#backward?.outputGrad ?? this.#throwMissing('outputGrad', 'training');
  }

  /** The gradient of the input, after a backward pass. Each member has its own, even of a shared input. */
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
   * gradients, or adds to them if the pass was bound with `accumulate`.
   */
  backward(): void {
    this.#expectLive('backward');
    (this.#backward ?? this.#throwMissing('backward', 'training')).run();
  }

  /** Like `backward()`, but only fills `inputGrad`, and leaves the network's gradients as they are. */
  backwardInput(): void {
    this.#expectLive('backwardInput');
    (this.#backward?.runForInput ?? this.#throwMissing('backwardInput', 'inputGrad'))();
  }

  #allocate(shape: Shape): PerMember {
    const model = this.#model;
    return partsOf(model, this.own(this.input.device.tensor('f32', withMembers(model.members, shape))));
  }

  #allocateGradients(): FlatWeights {
    return this.own(FlatWeights.allocate(this.input.device, this.#model.weights.size, this.#model.members));
  }

  #allocateWorkspace(rows: number): Matrix | undefined {
    const { weights, members = 1 } = this.#model;
    const splits = Math.min(MAX_SPLITS, Math.ceil(rows / ROWS_PER_SPLIT));
    const limit = Math.min(MAX_WORKSPACE, paddedSize(MAX_WORKSPACE_OF_ALL_MEMBERS / members));
    return splits > 1
      ? this.#allocate([Math.min(limit, splits * paddedSize(weights.size))]).tensor
      : undefined;
  }

  #planBackward(
    forward: ForwardPlan,
    options: BindOptions,
    chain: readonly Step[],
    packing?: Packing,
  ): Backward {
    const model = this.#model;
    const covered = leadingPart(forward, options.backwardBatch);
    const { values } = covered;
    const outputGrad = this.#allocate(values[values.length - 1].shape);
    const inputGrad = options.inputGrad ? this.#allocate(values[0].shape) : undefined;
    const request = { ...covered, outputGrad, inputGrad };
    // Both kinds of backward pass ask for the same tensors in the same order, so they share them.
    const tensors: PerMember[] = [];
    const compile = (gradients: FlatWeights, inputOnly: boolean): (() => void) => {
      let next = 0;
      const allocate = (shape: Shape): PerMember => {
        tensors[next] ??= this.#allocate(shape);
        return tensors[next++];
      };
      const plan = planBackward({ ...request, model: { ...model, gradients }, inputOnly, allocate });
      if (inputOnly) return plan.compile(runBackward, sharedArguments(model), chain, packing?.backward());
      const workspace = this.#allocateWorkspace(sizeOf(outputGrad.shape.slice(0, -1)));
      return plan.compile(
        runBackward,
        { ...sharedArguments(model), gradients: gradients.memory, workspace },
        chain,
        packing?.backward(),
      );
    };
    // A custom layer always writes its weights' gradients, so backwardInput() gives it a spare place for them.
    const needsSpare = model.layerGraph.nodes.some(
      ({ layer, slices }) => layer && Object.keys(slices).length > 0,
    );
    const gradients = options.accumulate ? this.#allocateGradients() : model.gradients;
    const overwrite = compile(gradients, false);
    const accumulate = (): void => {
      overwrite();
      runAccumulate({ terms: gradients.memory, sums: model.gradients.memory });
    };
    return {
      outputGrad: outputGrad.tensor,
      inputGrad: inputGrad?.tensor,
      run: options.accumulate ? accumulate : overwrite,
      runForInput: inputGrad && compile(needsSpare ? this.#allocateGradients() : model.gradients, true),
    };
  }

  #expectLive(call: string): void {
    if (this.disposed) throw new DisposedError(`Pass.${call}: the pass has been disposed`);
  }

  #throwMissing(member: string, option: string): never {
    throw new ArgumentError(`Pass.${member} needs a pass that was bound with ${option}: true`);
  }
}
