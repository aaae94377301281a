import { ArgumentError, type Tensor } from '@warpline/cuda-core';
import type { InputType } from './compiler/signature.ts';
import { rowIndex } from './markers.ts';
import { Arguments, FLOAT_DTYPES, hasRows, isSameMemory } from './runtime/arguments.ts';
import { Call } from './runtime/call.ts';
import { rowGeometry } from './runtime/geometry.ts';
import { bindGradients, callWithSums, checkGradients } from './runtime/gradients.ts';
import { Kernel } from './runtime/kernel.ts';
import { SavedDraws } from './runtime/saved-draws.ts';
import type { AnyRow, CallOptions, Draws, Inputs, KernelOptions, MemberOptions, Tensors } from './types.ts';

/** How `rowwise` reads its function, and its tensors. */
export interface RowwiseOptions extends KernelOptions, MemberOptions {}

/** What `rowwise` returns. Both calls only enqueue work, so they can be captured. */
export interface Rowwise<Row, Result> {
  /** Applies the function to each row. Results that have no tensor in `outputs` are dropped. */
  (inputs: Inputs<Row>, outputs: Tensors<Result>, options?: CallOptions): void;
  /**
   * From the gradients with respect to some outputs, writes those with respect to some inputs. It computes the function
   * again, so the inputs must be as they were. With `random`, it repeats the draws of the latest call with
   * these inputs.
   */
  backward(
    inputs: Inputs<Row>,
    outputGradients: Tensors<Result>,
    inputGradients: Tensors<Row>,
    options?: CallOptions,
  ): void;
}

/** @internal */
export const ROW_INDICES: ReadonlyMap<symbol, InputType> = new Map([
  [rowIndex, { kind: 'index', source: 'row' }],
]);

/** Makes a kernel of a function from one row of the inputs to one row of the outputs. */
export function rowwise<Row extends AnyRow, Result extends object>(
  compute: (row: Row, random: Draws) => Result,
  options: RowwiseOptions = {},
): Rowwise<Row, Result> {
  return rowwiseOf(new Kernel('rowwise', compute, options, ['members']));
}

/** @internal */
export function rowwiseOf<Row, Result>(kernel: Kernel): Rowwise<Row, Result> {
  const savedDraws = new SavedDraws();
  /** The inputs that the latest call with each has overwritten. */
  const overwritten = new WeakSet<Tensor>();

  function forward(inputs: unknown, givenOutputs: unknown, options: CallOptions = {}): void {
    const args = new Arguments(kernel, inputs);
    const outputs = args.outputs('outputs', givenOutputs);
    const random = args.random(options);
    const [rows] = args.leadingAxes(1, outputs);
    const call = new Call(kernel, args, rowGeometry(rows), args.float(kernel));
    call.run({
      inputs: args.bindInputs(call, ROW_INDICES),
      outputs: outputs.map(([name, tensor]) => [name, call.rows(`outputs.${name}`, tensor, 'output')]),
      random: call.drawFrom(random, random && savedDraws.rowFor(random, args)),
    });
    for (const [, input] of args.inputs) {
      if (!hasRows(input)) continue;
      const original = args.members.originalOf(input);
      if (outputs.some(([, output]) => isSameMemory(input, output))) overwritten.add(original);
      else overwritten.delete(original);
    }
  }

  function backward(
    inputs: unknown,
    outputGradients: unknown,
    inputGradients: unknown,
    options: CallOptions = {},
  ): void {
    const args = new Arguments(kernel, inputs, `${kernel.label}.backward`);
    const [lost] =
      args.inputs.find(([, input]) => hasRows(input) && overwritten.has(args.members.originalOf(input))) ??
      [];
    if (lost)
      throw new ArgumentError(
        `${args.label}: the forward call overwrote inputs.${lost}, which the gradient needs. Give that output a tensor of its own`,
      );
    const seeds = args
      .fields('outputGradients', outputGradients)
      .map(([name, seed]) => [name, args.tensor(`outputGradients.${name}`, seed, FLOAT_DTYPES)] as const);
    const gradients = checkGradients(args, 'inputGradients', inputGradients);
    const random = args.random(options);
    const [rows] = args.leadingAxes(1, seeds);
    const call = callWithSums(kernel, args, rows, gradients);
    call.run({
      inputs: args.bindInputs(call, ROW_INDICES),
      outputs: [],
      seeds: seeds.map(([name, tensor]) => [name, call.rows(`outputGradients.${name}`, tensor, 'input')]),
      gradients: bindGradients(call, gradients),
      random: random && { counter: call.shared('random', savedDraws.find(random, args), 'input') },
    });
  }

  return Object.assign(forward, { backward });
}
