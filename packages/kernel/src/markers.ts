// Inputs that are not rows of a tensor.
import { expectTensor, type Tensor } from '@warpline/cuda-core';

/** What `whole` returns. */
export class Whole {
  readonly #tensor: Tensor;

  /** @internal */
  constructor(tensor: Tensor) {
    this.#tensor = tensor;
  }

  /** The tensor that every row sees. */
  get tensor(): Tensor {
    return this.#tensor;
  }
}

/** As an input, gives every row all of a tensor, as nested arrays that it may read anywhere. */
export function whole(tensor: Tensor): Whole {
  return new Whole(expectTensor('whole: tensor', tensor));
}

/** As an input, gives each row its own index, from 0. */
export const rowIndex: unique symbol = Symbol('rowIndex');

/** As an input of a kernel with `members`, gives each row the index of its member, from 0. */
export const memberIndex: unique symbol = Symbol('memberIndex');

/** As an input of a scan, gives each step its index along the time axis, from 0. */
export const timeIndex: unique symbol = Symbol('timeIndex');
