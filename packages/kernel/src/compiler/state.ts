// A scan's state. It stays in variables from step to step, in the form that its tensors store, so that
// cutting a sequence into several calls changes no bit.
import { sizeOf } from '@warpline/cuda-core';
import type { Context } from '../evaluator/context.ts';
import type { Term } from '../evaluator/terms.ts';
import { loadedType, type Value, type Variable } from '../ir/ir.ts';
import { CODECS, Elements, inLanesWithRows } from './elements.ts';
import { loadNumber, nest } from './inputs.ts';
import { forEachNumber } from './outputs.ts';
import type { NumberType, TensorType } from './signature.ts';

export class StateField {
  readonly #elements?: Elements;
  readonly #shape: readonly number[];
  readonly #codec: (typeof CODECS)['f32'];
  readonly #variables: Variable[];

  /** Call this in the prologue. */
  constructor(
    private readonly context: Context,
    readonly name: string,
    type: TensorType | NumberType,
  ) {
    const { builder, math } = context;
    this.#elements = type.kind === 'tensor' ? new Elements(builder, type) : undefined;
    this.#shape = this.#elements?.type.shape ?? [];
    this.#codec = this.#elements?.codec ?? CODECS[math.float];
    this.#variables = Array.from({ length: sizeOf(this.#shape) }, () =>
      builder.variable(loadedType(this.#codec.element), 0),
    );
    if (type.kind === 'number') builder.write(this.#variables[0], loadNumber(context, type));
    this.#forEachElement((elements, index, variable) => builder.write(variable, elements.load(index)));
  }

  read(): Term {
    const { context } = this;
    return nest(
      context,
      this.#variables.map((variable) => this.#codec.decode(context, context.builder.read(variable))),
      this.#shape,
    );
  }

  /** Makes the next state ready. Returns the function that moves to it. */
  prepare(next: Term): () => void {
    const { context } = this;
    const values: Value[] = [];
    forEachNumber(
      context,
      `state.${this.name}`,
      next,
      this.#shape,
      (_, x) => values.push(this.#codec.encode(context, x)),
      { unroll: true },
    );
    return () => {
      for (const [index, variable] of this.#variables.entries())
        context.builder.write(variable, values[index]);
    };
  }

  /** Call this in the epilogue. */
  finish(): void {
    this.#forEachElement((elements, index, variable) =>
      elements.store(index, this.context.builder.read(variable)),
    );
  }

  #forEachElement(visit: (elements: Elements, index: number, variable: Variable) => void): void {
    const { builder } = this.context;
    const elements = this.#elements;
    if (!elements) return;
    inLanesWithRows(builder, () => {
      for (const [index, variable] of this.#variables.entries()) visit(elements, index, variable);
    });
  }
}
