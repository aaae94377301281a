// Checks the arguments of a call.
import {
  ArgumentError,
  type Device,
  DisposedError,
  type DType,
  expectOptions,
  expectTensor,
  Random,
  refuse,
  sizeOf,
  Tensor,
} from '@warpline/cuda-core';
import { addressOf } from '../addon.ts';
import type { Fields, InputType, NumberType } from '../compiler/signature.ts';
import type { FloatType } from '../ir/ir.ts';
import { MAX_INDEX } from '../limits.ts';
import { memberIndex, rowIndex, Stacked, timeIndex, Whole } from '../markers.ts';
import type { CallOptions } from '../types.ts';
import type { Call } from './call.ts';
import type { Kernel } from './kernel.ts';
import { Members } from './members.ts';

export type Input = Tensor | Whole | number | boolean | symbol;

const INDICES: ReadonlySet<unknown> = new Set([memberIndex, rowIndex, timeIndex]);

export const FLOAT_DTYPES: readonly DType[] = ['f32', 'f64', 'bf16', 'f16'];

/** The tensor of an input that all rows share: one in `whole`, or one with no axes. */
export function sharedTensorOf(input: Input): Tensor | undefined {
  if (input instanceof Whole) return input.tensor;
  return input instanceof Tensor && input.shape.length === 0 ? input : undefined;
}

export const hasRows = (input: Input): input is Tensor => input instanceof Tensor && input.shape.length > 0;

/**
 * The checked arguments of one call, which are all on one device. With members, each tensor here is a view of the
 * first member's part.
 */
export class Arguments {
  readonly inputs: Fields<Input>;
  /** Begins an error's message. */
  readonly label: string;
  readonly members: Members;
  /** Views that have the shape `[rows, parts, width]`, of memory that is laid out as `[parts, rows, width]`. */
  readonly stacks = new Set<Tensor>();
  #device?: Device;

  constructor(
    kernel: Kernel,
    inputs: unknown,
    readonly name = kernel.label,
  ) {
    this.label = kernel.hasMembers ? `${name}, for each member` : name;
    this.members = new Members(name, kernel.hasMembers);
    this.inputs = this.fields('inputs', inputs).map(([name, input]) => [name, this.#input(name, input)]);
  }

  get device(): Device {
    if (!this.#device) throw new ArgumentError(`${this.label}: a call needs at least one tensor`);
    return this.#device;
  }

  /** An object's entries, less those that are undefined. */
  fields(noun: string, object: unknown): Fields<unknown> {
    const isRecord =
      typeof object === 'object' &&
      object !== null &&
      !(Symbol.iterator in object) &&
      !(object instanceof Tensor);
    if (!isRecord) refuse(`${this.label}: ${noun}`, 'an object of tensors by name, such as { x }', object);
    return Object.entries(object).filter(([, value]) => value !== undefined);
  }

  tensor(name: string, value: unknown, dtype?: readonly DType[]): Tensor {
    return this.members.firstOf(name, this.#onDevice(name, value, dtype));
  }

  #onDevice(name: string, value: unknown, dtype?: readonly DType[]): Tensor {
    const tensor = expectTensor(`${this.label}: ${name}`, value, { dtype, device: this.#device });
    this.#device = tensor.device;
    return tensor;
  }

  /** Tensors that the call writes. None may be an input that every row reads. */
  outputs(noun: string, object: unknown, dtype?: readonly DType[]): Fields<Tensor> {
    return this.fields(noun, object).map(([name, value]) => [
      name,
      this.output(`${noun}.${name}`, value, dtype),
    ]);
  }

  output(name: string, value: unknown, dtype?: readonly DType[]): Tensor {
    const tensor = this.tensor(name, value, dtype);
    for (const [inputName, input] of this.inputs) {
      const shared = this.isStack(input) ? input : sharedTensorOf(input);
      if (shared && isSameMemory(shared, tensor)) {
        throw new ArgumentError(
          `${this.label}: ${name} must not share memory with inputs.${inputName}, which other rows read`,
        );
      }
    }
    return tensor;
  }

  isStack(input: Input): input is Tensor {
    return this.stacks.has(input as Tensor);
  }

  /** A view in which a stacked tensor can be checked like any other with rows. */
  asStack(name: string, tensor: Tensor): Tensor {
    if (tensor.shape.length !== 3 || !tensor.contiguous)
      refuse(`${this.label}: ${name}`, 'contiguous, and of shape [parts, rows, width]', tensor);
    const [parts, rows, width] = tensor.shape;
    const view = this.members.reshape(tensor, [rows, parts, width]);
    this.stacks.add(view);
    return view;
  }

  random(options: CallOptions, otherOptions: readonly string[] = []): Random | undefined {
    const { random } = expectOptions(`${this.label}: options`, options, [
      'random',
      ...otherOptions,
    ] as 'random'[]);
    if (random === undefined) return undefined;
    if (!(random instanceof Random)) refuse(`${this.label}: random`, 'a Random', random);
    if (random.disposed) throw new DisposedError(`${this.label}: random has been disposed`);
    this.#onDevice('random', random.counter);
    return random;
  }

  /** The lengths of the first `count` axes, from the first tensor that has rows. */
  leadingAxes(count: number, others: Fields<Tensor>): number[] {
    const [name, first] =
      [...this.inputs, ...others].find((field): field is [string, Tensor] => hasRows(field[1])) ?? [];
    if (!first)
      throw new ArgumentError(
        `${this.label}: a call needs an input or an output with rows, to tell how many there are`,
      );
    const leading = first.shape.slice(0, count);
    if (leading.length < count)
      refuse(
        `${this.label}: ${name}`,
        `of ${count} axes or more, unless the scan has axes: ['time'] for one sequence`,
        first,
      );
    const maxRows = Math.floor(MAX_INDEX / this.members.count);
    if (Math.max(sizeOf(leading), ...leading) > maxRows)
      refuse(`${this.label}: ${name}`, `of at most ${maxRows} rows`, first);
    return leading;
  }

  /** `others` also count as inputs. */
  float({ precision }: Kernel, others: Fields<Input> = []): FloatType {
    const isDouble = ([, input]: readonly [string, Input]): boolean =>
      (sharedTensorOf(input) ?? (input as Tensor)).dtype === 'f64';
    return precision ?? ([...this.inputs, ...others].some(isDouble) ? 'f64' : 'f32');
  }

  /** `indices` says what the symbols stand for in this kind of call. */
  bindInputs(call: Call, indices: ReadonlyMap<symbol, InputType>): Fields<InputType> {
    return this.inputs.map(([name, input]) => {
      const path = `inputs.${name}`;
      if (input === memberIndex) return [name, { kind: 'index', source: 'member' }];
      if (typeof input === 'symbol')
        return [
          name,
          indices.get(input) ??
            refuse(`${this.label}: ${path}`, 'something else, since only a scan has time', input),
        ];
      if (typeof input !== 'object') return [name, call.number(input, typeOfNumber(input))];
      const shared = sharedTensorOf(input);
      return [name, shared ? call.shared(path, shared, 'input') : call.rows(path, input as Tensor, 'input')];
    });
  }

  #input(name: string, input: unknown): Input {
    if (typeof input === 'number' || typeof input === 'boolean' || INDICES.has(input)) return input as Input;
    if (input instanceof Stacked)
      return this.asStack(`inputs.${name}`, this.tensor(`inputs.${name}`, input.tensor));
    if (!(input instanceof Whole || input instanceof Tensor))
      refuse(
        `${this.label}: inputs.${name}`,
        'a tensor (from device.from, for an array), whole(tensor), a number or a boolean',
        input,
      );
    const tensor = this.#onDevice(`inputs.${name}`, input instanceof Whole ? input.tensor : input);
    if (tensor.shape.length === 0) return input;
    const first = this.members.firstOf(`inputs.${name}`, tensor);
    return input instanceof Whole ? new Whole(first) : first;
  }
}

/** The core refuses any other overlap between what a call reads and what it writes. */
export const isSameMemory = (a: Tensor, b: Tensor): boolean =>
  a.size > 0 && b.size > 0 && addressOf(a) === addressOf(b);

function typeOfNumber(value: number | boolean): NumberType['type'] {
  if (typeof value === 'boolean') return 'bool';
  if (!Number.isSafeInteger(value) || Object.is(value, -0)) return 'float';
  return value === (value | 0) ? 'i32' : 'i64';
}
