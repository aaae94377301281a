import {
  arrayClassOf,
  bytesPerElement,
  type Device,
  type DType,
  Resource,
  sizeOf,
  type Tensor,
  type TypedArray,
} from '@warpline/cuda-core';

const ALIGNMENT = 16;

/** One tensor of an arena. */
export interface Part {
  readonly dtype: DType;
  readonly shape: readonly number[];
}

/** Several tensors in one allocation, so that one transfer moves them all. */
export class Arena extends Resource {
  readonly bytes: Tensor<'u8'>;
  readonly tensors: readonly Tensor[];
  readonly #offsets: number[] = [];

  constructor(device: Device, parts: readonly Part[]) {
    super();
    const lengths = parts.map(({ dtype, shape }) => sizeOf(shape) * bytesPerElement(dtype));
    let end = 0;
    for (const length of lengths) {
      this.#offsets.push(end);
      end += Math.ceil(length / ALIGNMENT) * ALIGNMENT;
    }
    this.bytes = this.own(device.tensor('u8', [end]));
    this.tensors = parts.map(({ dtype, shape }, index) => {
      const from = this.#offsets[index];
      return this.bytes
        .rows(from, from + lengths[index])
        .reinterpret(dtype)
        .reshape(shape);
    });
  }

  /** Each tensor's place in a host copy of `bytes`. */
  split(copy: Uint8Array): TypedArray[] {
    return this.tensors.map(
      ({ dtype, size }, index) => new (arrayClassOf(dtype))(copy.buffer, this.#offsets[index], size),
    );
  }
}
