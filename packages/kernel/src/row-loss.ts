import { expectChoice, type Tensor } from '@warpline/cuda-core';
import { ROW_INDICES } from './rowwise.ts';
import { Arguments, FLOAT_DTYPES } from './runtime/arguments.ts';
import { bindGradients, callWithSums, checkGradients } from './runtime/gradients.ts';
import { Kernel } from './runtime/kernel.ts';
import type { AnyRow, CallOptions, Draws, Inputs, KernelOptions, MemberOptions, Tensors } from './types.ts';

/** How `rowLoss` reads its function, and combines the rows. */
export interface RowLossOptions extends KernelOptions, MemberOptions {
  /** By default `mean`. */
  readonly reduction?: 'mean' | 'sum';
}

/**
 * What a loss writes. A tensor of one element receives the mean or sum of its field over the rows, and a
 * tensor with rows receives each row's own value.
 */
export type LossOutputs<Row, Result> = Tensors<Result extends number ? { loss: Result } : Result> & {
  /** Overwritten with the gradient of the mean or sum, by any of the inputs. */
  readonly gradients?: Tensors<Row>;
};

/** What `rowLoss` returns. It only enqueues work, so it can be captured. */
export type RowLoss<Row, Result> = (
  inputs: Inputs<Row>,
  outputs: LossOutputs<Row, Result>,
  options?: CallOptions,
) => void;

/**
 * Makes one kernel that computes a loss and its gradients. The function returns one row's loss, or an object
 * with that as `loss` and any other values that are wanted, such as TD errors.
 */
export function rowLoss<Row extends AnyRow, Result extends number | { loss: number }>(
  compute: (row: Row, random: Draws) => Result,
  options: RowLossOptions = {},
): RowLoss<Row, Result> {
  const kernel = new Kernel('rowLoss', compute, options, ['reduction', 'members']);
  const { reduction = 'mean' } = options;
  expectChoice('rowLoss: reduction', reduction, ['mean', 'sum']);

  return function loss(inputs, givenOutputs, callOptions = {}) {
    const args = new Arguments(kernel, inputs);
    const { gradients: givenGradients = {}, ...others } = Object.fromEntries(
      args.fields('outputs', givenOutputs),
    );
    const outputs = args.outputs('outputs', others);
    const gradients = checkGradients(args, 'gradients', givenGradients);
    const random = args.random(callOptions);
    const [rows] = args.leadingAxes(1, outputs);

    // With one row, its value and the sum are the same.
    const isSum = ({ size, shape }: Tensor): boolean => size === 1 && shape[0] !== rows;
    const call = callWithSums(
      kernel,
      args,
      rows,
      gradients,
      outputs.map(([, tensor]) => tensor).filter(isSum),
    );
    const scale = reduction === 'mean' ? 1 / Math.max(rows, 1) : 1;
    call.run({
      inputs: args.bindInputs(call, ROW_INDICES),
      outputs: outputs.map(([name, tensor]) => {
        const path = `outputs.${name}`;
        return [
          name,
          isSum(tensor)
            ? call.sum(path, args.tensor(path, tensor, FLOAT_DTYPES), [], scale)
            : call.rows(path, tensor, 'output'),
        ];
      }),
      seeds: [['loss', call.number(scale)]],
      gradients: bindGradients(call, gradients),
      random: call.drawFrom(random),
      defaultOutput: 'loss',
    });
  };
}
