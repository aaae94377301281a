// A call with members is checked and compiled as a call on the first member's part of each tensor. The other
// members lie a fixed distance further on.
import { refuse, type Tensor } from '@warpline/cuda-core';
import { MAX_MEMBERS } from '../limits.ts';

export class Members {
  #count?: number;
  readonly #originals = new Map<Tensor, Tensor>();

  constructor(
    private readonly label: string,
    private readonly areWanted: boolean,
  ) {}

  get count(): number {
    return this.#count ?? 1;
  }

  /** The first member's part of a tensor. Without members, that is all of it. */
  firstOf(name: string, tensor: Tensor): Tensor {
    if (!this.areWanted || this.#originals.has(tensor)) return tensor;
    const [count = 0, ...shape] = tensor.shape;
    if (count < 1 || count > MAX_MEMBERS)
      refuse(`${this.label}: ${name}`, `of a shape that begins with 1 to ${MAX_MEMBERS} members`, tensor);
    this.#count ??= count;
    if (count !== this.#count)
      refuse(
        `${this.label}: ${name}`,
        `of ${this.#count} members, like the other tensors (for rows that all members share, use stacked() without the members option)`,
        tensor,
      );
    const first = tensor.rows(0, 1).reshape(shape);
    this.#originals.set(first, tensor);
    return first;
  }

  /** Another view of what `firstOf` returned, with the same original. */
  reshape(first: Tensor, shape: readonly number[]): Tensor {
    const view = first.reshape(shape);
    this.#originals.set(view, this.originalOf(first));
    return view;
  }

  /** The tensor that the caller gave. */
  originalOf(tensor: Tensor): Tensor {
    return this.#originals.get(tensor) ?? tensor;
  }
}
