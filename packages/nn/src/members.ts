// A network with members is several networks with the same layers, which run in the same kernels.
import { expectInteger, expectTensor, refuse, sizeOf, type Tensor } from '@warpline/cuda-core';
import { addon } from './addon.ts';
import type { Shape } from './layer.ts';
import { newest } from './views.ts';

type Matrix = Tensor<'f32'>;

const MAX_MEMBERS = addon.constant('maxMembers');

/** `Layout` in native/members.h. */
export type NativeLayout = Readonly<Record<'offset' | 'rows' | 'cols' | 'stride' | 'memberStride', number>>;

/** `MemberMatrix` in native/members.h. */
export interface NativeMatrix {
  readonly memory: Matrix;
  readonly layout: NativeLayout;
}

/** What `perMember` returns: one part of a tensor for each member of a network. */
export class PerMember {
  /** The whole tensor. */
  readonly tensor: Matrix;
  /** The shape of one member's part. */
  readonly shape: Shape;
  /** @internal One member's part, as a view. */
  readonly member: (index: number) => Matrix;
  readonly #first: Matrix;
  readonly #offset: number;
  readonly #memberStride?: number;
  #native?: NativeMatrix;

  private constructor(tensor: Matrix, member: (index: number) => Matrix, offset = 0, memberStride?: number) {
    this.tensor = tensor;
    this.member = member;
    this.#first = member(0);
    this.shape = this.#first.shape;
    this.#offset = offset;
    this.#memberStride = memberStride;
  }

  /** @internal The whole tensor for every member, or for a network without members. */
  static shared(tensor: Matrix): PerMember {
    return new PerMember(tensor, () => tensor);
  }

  /** @internal */
  static alongFirstAxis(tensor: Matrix): PerMember {
    const shape = tensor.shape.slice(1);
    const member = (index: number): Matrix => tensor.rows(index, index + 1).reshape(shape);
    return new PerMember(tensor, member, 0, sizeOf(shape.slice(0, -1)) * tensor.rowStride);
  }

  /** @internal */
  get isShared(): boolean {
    return this.#memberStride === undefined;
  }

  /** @internal */
  get native(): NativeMatrix {
    this.#native ??= this.#encode();
    return this.#native;
  }

  /** Each member's entries from `from` up to, but not including, `to`: in NumPy's terms, `tensor[:, from:to]`. */
  rows(from: number, to: number = this.shape[0]): PerMember {
    if (this.shape.length < 2)
      refuse('perMember: tensor', 'of three or more axes to take a part', this.tensor);
    expectInteger('rows: from', from, { min: 0, max: this.shape[0] });
    return this.#map((part) => part.rows(from, to), from * sizeOf(this.shape.slice(1, -1)));
  }

  /** One entry of each member, such as a time step: in NumPy's terms, `tensor[:, index]`. */
  at(index: number): PerMember {
    expectInteger('at: index', index, { min: 0, below: this.shape[0] });
    return this.rows(index, index + 1).#map((part) => part.reshape(this.shape.slice(1)), 0);
  }

  /** @internal The last row of each window. */
  newest(): PerMember {
    return this.#map(newest, this.shape[this.shape.length - 2] - 1);
  }

  #map(view: (part: Matrix) => Matrix, skippedRows: number): PerMember {
    if (this.isShared) return PerMember.shared(view(this.tensor));
    const offset = this.#offset + skippedRows * this.#first.rowStride;
    return new PerMember(this.tensor, (index) => view(this.member(index)), offset, this.#memberStride);
  }

  #encode(): NativeMatrix {
    const [tensor, offset, memberStride] = [this.tensor, this.#offset, this.#memberStride ?? 0];
    const [rows, cols] = [sizeOf(this.shape.slice(0, -1)), this.shape[this.shape.length - 1]];
    const layout = { offset, rows, cols, stride: this.#first.rowStride, memberStride };
    if (this.isShared || !tensor.contiguous) return { memory: tensor, layout };
    // The narrowest view that holds all parts, so that the rest of the tensor is free for other branches of a fork.
    const end = offset + (rows - 1) * layout.stride + cols;
    const memory = tensor.reshape([tensor.shape[0], memberStride]).columns(offset, end);
    return { memory, layout: { ...layout, offset: 0 } };
  }
}

/**
 * Marks a `[members, ..., width]` tensor as holding one part per member. Without this mark, all members of a
 * network share the input that it is bound to.
 */
export function perMember(tensor: Tensor<'f32'>): PerMember {
  const { shape, size } = expectTensor('perMember: tensor', tensor, { dtype: 'f32' });
  if (shape.length < 2 || size === 0) {
    refuse('perMember: tensor', 'of shape [members, ..., width], and not empty', tensor);
  }
  return PerMember.alongFirstAxis(tensor);
}

/** Returns the value if it is a number of members, or undefined. */
export function expectMembers(label: string, members: number | undefined): number | undefined {
  return members === undefined ? undefined : expectInteger(label, members, { min: 1, max: MAX_MEMBERS });
}

/** A shape with the members as its first axis, if there are members. */
export function withMembers(members: number | undefined, shape: Shape): Shape {
  return members === undefined ? shape : [members, ...shape];
}
