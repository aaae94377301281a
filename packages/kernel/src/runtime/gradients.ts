// What backward calls and losses share: where gradients go, and how many lanes can sum them.
import { ArgumentError, bytesPerElement, expectTensor, refuse, Tensor } from '@warpline/cuda-core';
import { BLOCK_LANES, MAX_TOTALS, SCRATCH_BYTES } from '../addon.ts';
import { isShort } from '../compiler/inputs.ts';
import type { Fields, OutputType } from '../compiler/signature.ts';
import type { FloatType } from '../ir/ir.ts';
import { type Arguments, FLOAT_DTYPES, hasRows, isSameMemory, sharedTensorOf } from './arguments.ts';
import { Call } from './call.ts';
import { rowGeometry } from './geometry.ts';
import type { Kernel } from './kernel.ts';

export interface Gradient {
  readonly name: string;
  readonly path: string;
  readonly tensor: Tensor;
  /** Whether every row reads the input, so that its gradient is a sum over the rows. */
  readonly isSum: boolean;
}

function stackedGradient(args: Arguments, path: string, target: Tensor, input: Tensor): Tensor {
  const [rows, parts, width] = input.shape;
  expectTensor(`${args.label}: ${path}`, target, { shape: [parts, rows, width] });
  // Its rows lie elsewhere than those of any other input, so it cannot be written in place.
  const [name] = args.inputs.find(([, other]) => hasRows(other) && isSameMemory(other, target)) ?? [];
  if (name) throw new ArgumentError(`${args.label}: ${path} must not share memory with inputs.${name}`);
  return args.asStack(path, target);
}

export function checkGradients(args: Arguments, noun: string, given: unknown): Gradient[] {
  return args.outputs(noun, given, FLOAT_DTYPES).map(([name, target]) => {
    const path = `${noun}.${name}`;
    const input = args.inputs.find(([each]) => each === name)?.[1];
    if (input === undefined)
      throw new ArgumentError(
        `${args.label}: ${path} has no input of that name. The inputs are ${args.inputs.map(([each]) => each).join(', ')}`,
      );
    const shared = sharedTensorOf(input);
    const original = shared ?? input;
    if (!(original instanceof Tensor) || !FLOAT_DTYPES.includes(original.dtype)) {
      refuse(`${args.label}: inputs.${name}`, 'a tensor of floats, to have a gradient', original);
    }
    const tensor = args.isStack(input) ? stackedGradient(args, path, target, input) : target;
    // A network's single output has the shape [n, 1], and may stand for [n].
    const hasOnePerRow = ({ shape, size }: Tensor): boolean =>
      !shared && shape[0] === size && size === original.size;
    if (!hasOnePerRow(original) || !hasOnePerRow(tensor))
      expectTensor(`${args.label}: ${path}`, tensor, { shape: original.shape });
    return { name, path, tensor, isSum: shared !== undefined };
  });
}

export const bindGradients = (call: Call, gradients: readonly Gradient[]): Fields<OutputType> =>
  gradients.map(({ name, path, tensor, isSum }) => [
    name,
    isSum ? call.sum(path, tensor, tensor.shape, 1) : call.rows(path, tensor, 'output'),
  ]);

// Enough threads to fill a large GPU. These fix the order of every sum, so they must not depend on the
// device.
const MAX_LANES = 2 ** 16;
const MAX_LANES_WITH_ARRAYS = 2 ** 13;

/** The most lanes whose partial sums fit in scratch memory. */
function maxLanesFor({ label, members }: Arguments, sums: readonly Tensor[], float: FloatType): number {
  if (sums.length === 0) return Infinity;
  if (sums.length > MAX_TOTALS)
    throw new ArgumentError(
      `${label}: a call may sum at most ${MAX_TOTALS} tensors over its rows. Put related ones in one tensor`,
    );
  const bytesOf = (tensors: readonly Tensor[]): number =>
    tensors.reduce((bytes, { size }) => bytes + members.count * size * bytesPerElement(float), 0);
  const perBlock = bytesOf(sums.filter(({ shape }) => isShort(shape)));
  const perLane = bytesOf(sums) - perBlock;
  const fitting = Math.floor((SCRATCH_BYTES - perBlock) / (perLane + perBlock / BLOCK_LANES));
  if (fitting < 1)
    throw new ArgumentError(
      `${label}: the gradients of whole tensors may take at most ${SCRATCH_BYTES} bytes together, but take ${perLane}`,
    );
  return Math.min(fitting, perLane > 0 ? MAX_LANES_WITH_ARRAYS : MAX_LANES);
}

/** A call that sums some gradients over its rows, and perhaps other tensors too. */
export function callWithSums(
  kernel: Kernel,
  args: Arguments,
  rows: number,
  gradients: readonly Gradient[],
  others: readonly Tensor[] = [],
): Call {
  const float = args.float(kernel);
  const sums = [...others, ...gradients.filter(({ isSum }) => isSum).map(({ tensor }) => tensor)];
  return new Call(kernel, args, rowGeometry(rows, maxLanesFor(args, sums, float)), float);
}
