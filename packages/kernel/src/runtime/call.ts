// One call of a kernel. It gives each argument a place in the launch, and describes it for the compiler.
import { ArgumentError, bytesPerElement, type Random, sizeOf, type Tensor } from '@warpline/cuda-core';
import { addressOf, type Binding, BLOCK_LANES, IS_EMULATED, type Total } from '../addon.ts';
import type { Target } from '../compiler/compile.ts';
import { isShort } from '../compiler/inputs.ts';
import type { NumberType, RandomType, Signature, SumType, TensorType } from '../compiler/signature.ts';
import type { FloatType } from '../ir/ir.ts';
import { MAX_ARGUMENTS, MAX_INDEX, MAX_ROW_ELEMENTS } from '../limits.ts';
import type { Arguments } from './arguments.ts';
import type { Geometry } from './geometry.ts';
import type { Kernel } from './kernel.ts';
import type { Members } from './members.ts';

type Access = 'input' | 'output';
type Walk = Omit<Binding, Access | 'memberStride'>;

const STILL: Walk = { offset: 0, laneStride: 0, stepStride: 0 };
const WIDEST_ACCESS = 16;
// Blocks take their tickets one at a time, so with more of them a second kernel is quicker.
const MAX_BLOCKS_WITH_TICKETS = 1024;

/** The bytes from one index to the next, along each axis. */
function stridesOf({ shape, rowStride, dtype }: Tensor): number[] {
  return shape.map(
    (_, axis) =>
      bytesPerElement(dtype) *
      (axis === shape.length - 1 ? 1 : rowStride * sizeOf(shape.slice(axis + 1, -1))),
  );
}

/** No more than a row can use, so that the columns of one tensor share a program. */
function alignmentOf(distances: readonly number[], rowBytes: number): number {
  let alignment = Math.min(WIDEST_ACCESS, 2 ** Math.floor(Math.log2(rowBytes)));
  while (distances.some((distance) => distance % alignment !== 0)) alignment /= 2;
  return alignment;
}

export class Call {
  private readonly label: string;
  readonly #name: string;
  readonly #members: Members;
  readonly #stacks: ReadonlySet<Tensor>;
  readonly #backend: Target['backend'];
  readonly #bindings: Binding[] = [];
  readonly #numbers: number[] = [];
  readonly #totals: Total[] = [];
  #counter?: Tensor<'u64'>;
  #scratchBytes = 0;

  constructor(
    private readonly kernel: Kernel,
    { name, label, device, members, stacks }: Arguments,
    private readonly geometry: Geometry,
    private readonly float: FloatType,
  ) {
    this.#name = name;
    this.label = label;
    this.#members = members;
    this.#stacks = stacks;
    this.#backend = device.kind === 'cuda' && !IS_EMULATED ? 'ptx' : 'bytecode';
  }

  number(value: number | boolean, type: NumberType['type'] = 'float'): NumberType {
    return { kind: 'number', type, position: this.#numbers.push(Number(value)) - 1 };
  }

  /** A tensor with one row for each of the call's. */
  rows(name: string, tensor: Tensor, access: Access): TensorType {
    const { leading, walk } = this.geometry;
    const isStack = this.#stacks.has(tensor);
    if (isStack && leading.length > 1)
      throw new ArgumentError(`${this.label}: ${name} is stacked, which needs a call with one axis of rows`);
    if (!leading.every((length, axis) => tensor.shape[axis] === length)) {
      const remedy = access === 'input' ? '. To give every row all of it, pass it in whole()' : '';
      throw new ArgumentError(
        `${this.label}: ${name} must have a shape that begins with ${leading.join(', ')}, like the other tensors, but is ${tensor}${remedy}`,
      );
    }
    if (sizeOf(tensor.shape.slice(leading.length)) > MAX_ROW_ELEMENTS) {
      throw new ArgumentError(
        `${this.label}: a row may have at most ${MAX_ROW_ELEMENTS} elements, but ${name} is ${tensor}. Reshape it into more rows`,
      );
    }
    const type = this.#tensor(name, tensor, access, leading.length, walk);
    const hasGaps = isStack || (type.shape.length > 1 && !tensor.contiguous);
    return hasGaps ? type : { ...type, rowLength: sizeOf(type.shape) };
  }

  /** A tensor with one row for each lane, or without that axis if there is one lane. */
  perLane(name: string, tensor: Tensor, hasLaneAxis: boolean): TensorType {
    return this.#tensor(name, tensor, 'output', Number(hasLaneAxis), ([laneStride = 0]) => ({
      ...STILL,
      laneStride,
    }));
  }

  /** A tensor that is the same for every row. */
  shared(name: string, tensor: Tensor, access: Access): TensorType {
    return { ...this.#tensor(name, tensor, access, 0, () => STILL), isShared: true };
  }

  /** A tensor that receives a sum over all rows, times `scale`. */
  sum(name: string, tensor: Tensor, shape: readonly number[], scale: number): SumType {
    const isPerBlock = isShort(shape);
    if (isPerBlock && this.#blocks <= 1) {
      return { kind: 'sum', shape, target: this.shared(name, tensor, 'output'), scale: this.number(scale) };
    }
    const count = isPerBlock ? this.#blocks : this.geometry.extent.lanes;
    const [offset, alignment] = [this.#scratchBytes, bytesPerElement(this.float)];
    const bytes = tensor.size * alignment;
    const memberStride = this.#members.count > 1 ? count * bytes : 0;
    this.#scratchBytes += this.#members.count * count * bytes;
    this.#totals.push({
      target: this.#members.originalOf(tensor),
      offset,
      members: this.#members.count,
      count,
      size: tensor.size,
      scale,
    });
    const laneStride = isPerBlock ? 0 : bytes;
    const position = this.#bindings.push({ ...STILL, offset, memberStride, laneStride }) - 1;
    return {
      kind: 'sum',
      shape,
      target: {
        kind: 'tensor',
        dtype: this.float,
        shape: [],
        pitch: 0,
        position,
        alignment,
        memberStride,
        laneStride,
        stepStride: 0,
        isWritten: true,
      },
    };
  }

  /** Draws from a generator and advances it. Its counter is first copied to `saved`, if that is given. */
  drawFrom(random: Random | undefined, saved?: Tensor<'u64'>): RandomType | undefined {
    if (!random) return undefined;
    const takesTickets = this.#members.count * this.#blocks <= MAX_BLOCKS_WITH_TICKETS;
    if (!takesTickets) this.#counter = random.counter;
    return {
      counter: this.shared('random', random.counter, takesTickets ? 'output' : 'input'),
      saved: saved && this.shared('random', saved, 'output'),
    };
  }

  run(given: Omit<Signature, 'float'>): void {
    const signature = this.kernel.anyLength && !given.gradients ? this.#withAnyLength(given) : given;
    const [bindings, numbers] = [this.#bindings.length, this.#numbers.length];
    if (bindings + numbers > MAX_ARGUMENTS) {
      throw new ArgumentError(
        `${this.label}: a call may have at most ${MAX_ARGUMENTS} tensors and numbers. Put related ones in the columns of one tensor`,
      );
    }
    const { extent, schedule } = this.geometry;
    const module = this.kernel.compile(
      this.label,
      { ...signature, float: this.float },
      { backend: this.#backend, bindings, numbers, schedule },
    );
    if (extent.lanes === 0) return;
    const finish = { totals: this.#totals, isDouble: this.float === 'f64', counter: this.#counter };
    this.kernel.launch(this.#name, {
      module,
      members: this.#members.count,
      extent,
      bindings: this.#bindings,
      numbers: this.#numbers,
      finish,
    });
  }

  /** For each member. One block needs no second kernel to finish its sums. */
  get #blocks(): number {
    return Math.ceil(this.geometry.extent.lanes / BLOCK_LANES);
  }

  /** Takes the lengths of whole tensors out of a signature, and passes them with the launch. */
  #withAnyLength(signature: Omit<Signature, 'float'>): Omit<Signature, 'float'> {
    const inputs = signature.inputs.map(([name, type]) => {
      if (type.kind !== 'tensor' || !type.isShared || type.shape.length === 0) return [name, type] as const;
      const [length, ...inner] = type.shape;
      const most = Math.floor(
        MAX_INDEX / Math.max(1, sizeOf(inner), sizeOf(inner.slice(0, -1)) * type.pitch),
      );
      return [name, { ...type, shape: [most, ...inner], length: this.number(length, 'i32') }] as const;
    });
    return { ...signature, inputs };
  }

  #tensor(
    name: string,
    tensor: Tensor,
    access: Access,
    leadingAxes: number,
    walk: Geometry['walk'],
  ): TensorType {
    const { dtype, rowStride } = tensor;
    const shape = tensor.shape.slice(leadingAxes);
    const isStack = this.#stacks.has(tensor);
    const pitch = shape.length < 2 ? 0 : rowStride * (isStack ? tensor.shape[0] : 1);
    if (Math.max(sizeOf(shape), sizeOf(shape.slice(0, -1)) * pitch, ...shape) > MAX_INDEX) {
      throw new ArgumentError(
        `${this.label}: ${name} spans more than ${MAX_INDEX} elements. Pass a part of it, with rows(from, to)`,
      );
    }
    const strides = isStack ? [rowStride * bytesPerElement(dtype)] : stridesOf(tensor).slice(0, leadingAxes);
    const { offset, laneStride, stepStride } = walk(strides);
    const original = this.#members.originalOf(tensor);
    const memberStride = original !== tensor && this.#members.count > 1 ? stridesOf(original)[0] : 0;
    const position =
      this.#bindings.push({ [access]: original, offset, memberStride, laneStride, stepStride }) - 1;
    const rowBytes = bytesPerElement(dtype) * Math.max(sizeOf(shape), 1);
    const alignment = alignmentOf([addressOf(tensor), memberStride, ...strides], rowBytes);
    return {
      kind: 'tensor',
      dtype,
      shape,
      pitch,
      position,
      alignment,
      memberStride,
      laneStride,
      stepStride,
      isWritten: access === 'output',
    };
  }
}
