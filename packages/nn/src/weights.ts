import type { Device, Tensor } from '@warpline/cuda-core';

/** One float per weight and member: a network's weights, or their gradients. */
export class FlatWeights {
  /** `[size]`, or `[members, stride]`, where padding keeps every member aligned for vector loads. */
  readonly memory: Tensor<'f32'>;
  /** `memory` without the padding. */
  readonly values: Tensor<'f32'>;
  /** The number of weights of one member. */
  readonly size: number;

  private constructor(memory: Tensor<'f32'>, size: number) {
    this.memory = memory;
    this.values = memory.shape.length === 1 ? memory : memory.columns(0, size);
    this.size = size;
  }

  /** Allocates zeros. */
  static allocate(device: Device, size: number, members: number | undefined): FlatWeights {
    const shape = members === undefined ? [size] : [members, paddedSize(size)];
    return new FlatWeights(device.tensor('f32', shape), size);
  }

  /** A view of one member's part. */
  member(index: number): FlatWeights {
    if (this.memory.shape.length === 1) return this;
    return new FlatWeights(this.values.rows(index, index + 1).reshape([this.size]), this.size);
  }

  /** Releases the memory, or a member's view of it. */
  dispose(): void {
    this.memory.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

/** The floats from one member's weights to the next: whole cache lines, which a GPU loads fastest. */
export function paddedSize(size: number): number {
  return Math.ceil(size / 32) * 32;
}
