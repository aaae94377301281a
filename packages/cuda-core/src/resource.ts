import { DisposedError } from './errors.ts';

/** Something that holds device memory. Disposing of it twice is harmless. */
export interface Owned extends Disposable {
  /** Releases the memory. Queued work and graphs keep what they still use. */
  dispose(): void;
}

/** The base of a class that owns tensors or other resources, and disposes of them with itself. */
export abstract class Resource implements Owned {
  #children: Owned[] | undefined = [];

  /** Whether `dispose()` has been called. */
  get disposed(): boolean {
    return this.#children === undefined;
  }

  /** Releases the memory. Queued work and graphs that use it keep it until they are done. */
  dispose(): void {
    const children = this.#children ?? [];
    this.#children = undefined;
    for (const child of children.reverse()) child.dispose();
  }

  /** Calls `dispose()` at the end of a `using` block. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Returns `child`, which will be disposed of with this. */
  protected own<Child extends Owned>(child: Child): Child {
    if (this.#children === undefined) {
      child.dispose();
      throw new DisposedError(`This ${this.constructor.name} has been disposed`);
    }
    this.#children.push(child);
    return child;
  }
}
