// Inputs that are not rows of a tensor.
import { expectTensor, refuse, type Tensor } from '@warpline/cuda-core';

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

/** What `stacked` returns. */
export class Stacked {
  readonly #tensor: Tensor;

  /** @internal */
  constructor(tensor: Tensor) {
    this.#tensor = tensor;
  }

  /** The tensor whose second axis counts rows. */
  get tensor(): Tensor {
    return this.#tensor;
  }
}

/**
 * As an input, reads a tensor of shape `[parts, rows, width]`, such as the output of an ensemble. Each row sees an
 * array with its own row of every part.
 */
export function stacked(tensor: Tensor): Stacked {
  if (expectTensor('stacked: tensor', tensor, { contiguous: true }).shape.length < 3)
    refuse('stacked: tensor', 'of shape [parts, rows, width]', tensor);
  return new Stacked(tensor);
}

/** As an input, gives each row its own index, from 0. */
export const rowIndex: unique symbol = Symbol('rowIndex');

/** As an input of a kernel with `members`, gives each row the index of its member, from 0. */
export const memberIndex: unique symbol = Symbol('memberIndex');

/** As an input of a scan, gives each step its index along the time axis, from 0. */
export const timeIndex: unique symbol = Symbol('timeIndex');
