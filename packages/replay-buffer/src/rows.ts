// Checks the rows that callers add, and the tensors that they gather into.
import { ArgumentError, type Device, expectOptions, expectTensor, refuse, Tensor } from '@warpline/cuda-core';
import type { FieldLayout, RowType } from './fields.ts';
import type { Layout } from './layout.ts';
import type { AddedType, Fields } from './options.ts';
import { type HostValues, hostValues, type Values } from './uploads.ts';

/** One row or many for each field, in time order. */
export type Rows<F extends Fields> = { readonly [Name in keyof F]: Tensor<AddedType<F, Name>> | Values };

/** Options of `ReplayBuffer.add`. */
export interface AddOptions {
  /** A flag for each row. A row whose flag is 0 is left out, and no return or sequence runs across it. */
  readonly keep?: Tensor<'u8'> | Values;
  /** With `prioritized`: a TD error for each row, which sets its priority as `updatePriorities` would. */
  readonly errors?: Tensor<'f32'> | Values;
}

/** The shape that a field's rows must have. `axes` shows the leading axes in messages, and `fits` tests them. */
export interface RowsExpectation {
  readonly field: RowType;
  readonly axes: readonly (number | string)[];
  fits(leading: readonly number[]): boolean;
}

// A row may also be flat, which is how a view of some columns holds it.
function holdsRows(shape: readonly number[], { field, fits }: RowsExpectation): boolean {
  return [field.shape, [field.size]].some((row) => {
    const split = shape.length - row.length;
    return (
      split >= 0 && row.every((length, axis) => shape[split + axis] === length) && fits(shape.slice(0, split))
    );
  });
}

/** Returns the value if it is a tensor of the field's rows. */
export function expectRows(label: string, value: unknown, device: Device, expected: RowsExpectation): Tensor {
  const { field, axes } = expected;
  const tensor = expectTensor(label, value, { dtype: field.dtype, device });
  const hasWholeRows = tensor.contiguous || tensor.shape.at(-1) === field.size;
  if (hasWholeRows && holdsRows(tensor.shape, expected)) return tensor;
  const row = tensor.contiguous ? field.shape : [field.size];
  const kind = tensor.contiguous ? '' : ', as a view of some columns';
  return refuse(label, `of shape [${[...axes, ...row].join(', ')}]${kind}`, tensor);
}

const stackHint = ({ stack = 1 }: FieldLayout): string =>
  stack > 1 ? ' (one frame per row, not a whole stack)' : '';

function inputOf(device: Device, envs: number, field: FieldLayout, value: unknown): Tensor | HostValues {
  const label = `ReplayBuffer.add: ${field.name}${stackHint(field)}`;
  const expected: RowsExpectation = {
    field,
    axes: envs === 1 ? ['rows'] : ['steps', envs],
    fits: (leading) =>
      (envs === 1 && leading.length <= 1) || (leading.length <= 2 && leading.at(-1) === envs),
  };
  if (value instanceof Tensor) return expectRows(label, value, device, expected);
  const values = hostValues(label, field.dtype, value);
  if (values.shape.length > 1 && !holdsRows(values.shape, expected)) {
    const [wanted, found] = [[...expected.axes, ...field.shape].join(', '), values.shape.join(', ')];
    throw new ArgumentError(`${label} must be of shape [${wanted}], or flat, but is of shape [${found}]`);
  }
  const step = field.size * envs;
  if (values.array.length % step !== 0) refuse(label, `a multiple of ${step} values`, values.array);
  return values;
}

const elementsOf = (input: Tensor | HostValues): number =>
  input instanceof Tensor ? input.size : input.array.length;

/** The checked values of an add: each field's in order, then the keep flags and the errors, if given. */
export function inputsOf(
  device: Device,
  { fields, envs, prioritized }: Layout,
  rows: Rows<Fields>,
  options: AddOptions,
): { count: number; inputs: (Tensor | HostValues)[] } {
  const { keep, errors } = expectOptions('ReplayBuffer.add: options', options, ['keep', 'errors']);
  if (errors !== undefined && !prioritized) {
    throw new ArgumentError('ReplayBuffer.add: errors needs a buffer made with the prioritized option');
  }
  expectOptions(
    'ReplayBuffer.add: rows',
    rows,
    fields.map(({ name }) => name),
  );
  const inputs = fields.map((field) => inputOf(device, envs, field, rows[field.name]));
  const counts = inputs.map((input, index) => elementsOf(input) / fields[index].size);
  const [count] = counts;
  const mismatch = counts.findIndex((other) => other !== count);
  if (mismatch >= 0) {
    const found = [0, mismatch]
      .map((at) => `${fields[at].name} has ${counts[at]}${stackHint(fields[at])}`)
      .join(' and ');
    throw new ArgumentError(`ReplayBuffer.add: every field must have the same number of rows, but ${found}`);
  }
  const perRow = (name: string, item: string, dtype: 'u8' | 'f32', value: unknown): Tensor | HostValues => {
    const label = `ReplayBuffer.add: ${name}`;
    const input =
      value instanceof Tensor
        ? expectTensor(label, value, { dtype, device })
        : hostValues(label, dtype, value);
    if (elementsOf(input) !== count) refuse(label, `one ${item} per row (${count} in all)`, value);
    const axes = input.shape.filter((length) => length !== 1);
    if (envs > 1 && axes.length > 1 && axes.at(-1) !== envs)
      refuse(label, `of shape [steps, ${envs}]`, value);
    return input;
  };
  if (keep !== undefined) inputs.push(perRow('keep', 'flag', 'u8', keep));
  if (errors !== undefined) inputs.push(perRow('errors', 'error', 'f32', errors));
  return { count, inputs };
}
