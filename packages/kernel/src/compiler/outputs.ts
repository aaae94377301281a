// Takes what a function returns apart, and writes it. Every output is first made ready, which may raise a
// fault, and only then are they all stored. So a row is written whole or not at all, and an output may also
// be an input.
import { sizeOf } from '@warpline/cuda-core';
import { BLOCK_LANES } from '../addon.ts';
import { reject } from '../errors.ts';
import { lengthOf } from '../evaluator/arrays.ts';
import type { Context } from '../evaluator/context.ts';
import { test, toNumeric } from '../evaluator/operators.ts';
import { getProperty } from '../evaluator/properties.ts';
import {
  alternativesOf,
  describe,
  is,
  isArray,
  isCondition,
  isNullish,
  isNumeric,
  NEVER,
  type Numeric,
  type Term,
} from '../evaluator/terms.ts';
import { type ElementType, type Local, loadedType, type Value, type Variable } from '../ir/ir.ts';
import { SHORT_LENGTH } from '../limits.ts';
import { Elements } from './elements.ts';
import { isShort, loadNumber } from './inputs.ts';
import type { SumType, TensorType } from './signature.ts';

/** A row's elements: in registers if it is short, and otherwise in a local array. */
export type Row = readonly Value[] | Local;

const describeShape = (shape: readonly number[]): string =>
  shape.length === 0 ? 'a number' : `an array of shape [${shape.join(', ')}]`;

/** Visits the numbers of nested arrays, with their indices in row-major order. */
export function forEachNumber(
  context: Context,
  name: string,
  root: Term,
  rootShape: readonly number[],
  visit: (index: Numeric, x: Numeric) => void,
  { unroll = false } = {},
): void {
  const { builder, math } = context;
  const mismatch = (found: string): never =>
    reject(
      `\`${name}\` must be ${describeShape(rootShape)}, to match its tensor, but the function gives ${found}. Change one of them`,
    );
  const isScalar = (term: Term): boolean =>
    isNumeric(term) || isCondition(term) || (is(term, 'list') && term.length.term === 1);

  const walk = (term: Term, shape: readonly number[], first: Numeric): void => {
    const defined = alternativesOf(term)
      .map((each) => each.term)
      .filter((each) => !isNullish(each));
    if (defined.length === 0 && term !== NEVER) mismatch(describe(term));
    if (sizeOf(shape) === 1 && defined.every(isScalar)) {
      if (defined.some(isArray)) walk(getProperty(context, term, 0), [], first);
      else visit(first, toNumeric(context, term));
      return;
    }
    if (shape.length === 0) mismatch(describe(term));
    const [length, ...inner] = shape;
    const fits = test(
      context,
      context.forEachDefined(term, (array) => array),
      (array) => (isArray(array) ? math.compare('eq', lengthOf(array), length) : mismatch(describe(array))),
    );
    if (fits === false && term !== NEVER)
      mismatch(
        isArray(term) && typeof term.length.term === 'number'
          ? `an array of ${term.length.term}`
          : 'another length',
      );
    builder.check(fits, 'indexOutOfRange');
    const walkElement = (index: Numeric): void =>
      walk(
        getProperty(context, term, index),
        inner,
        math.combine('add', first, math.combine('mul', index, sizeOf(inner))),
      );
    if (!unroll && length > SHORT_LENGTH && defined.every((array) => is(array, 'vector')))
      builder.forEachIndex(length, walkElement);
    else for (let index = 0; index < length; index++) walkElement(index);
  };
  walk(root, rootShape, 0);
}

/** Converts each of a term's numbers, and keeps the results. */
export function toRow(
  context: Context,
  name: string,
  term: Term,
  shape: readonly number[],
  element: ElementType,
  convert: (x: Numeric) => Value,
): Row {
  if (isShort(shape)) {
    const values: Value[] = [];
    forEachNumber(context, name, term, shape, (_, x) => values.push(convert(x)));
    return values;
  }
  const local: Local = { space: 'local', element: loadedType(element), length: sizeOf(shape) };
  forEachNumber(context, name, term, shape, (index, x) =>
    context.builder.store(local, context.math.as('i32', index), convert(x)),
  );
  return local;
}

export function forEachOfRow(
  { builder }: Context,
  row: Row,
  visit: (index: Value | number, value: Value) => void,
): void {
  if ('space' in row) builder.forEachIndex(row.length, (index) => visit(index, builder.load(row, index)));
  else for (const [index, value] of row.entries()) visit(index, value);
}

/** Makes an output ready. Returns the function that stores it. */
export function prepareOutput(context: Context, name: string, term: Term, type: TensorType): () => void {
  const elements = new Elements(context.builder, type);
  const row = toRow(context, name, term, type.shape, elements.codec.element, (x) =>
    elements.codec.encode(context, x),
  );
  return () => forEachOfRow(context, row, (index, value) => elements.store(index, value));
}

/** A short sum over all rows. Each lane adds up its own rows, and then each block its lanes. */
export class Sum {
  readonly #variables: Variable[];

  /** Call this in the prologue. */
  constructor(
    private readonly context: Context,
    private readonly type: SumType,
  ) {
    this.#variables = Array.from({ length: sizeOf(type.shape) }, () =>
      context.builder.variable(context.math.float, 0),
    );
  }

  add(values: readonly Value[]): void {
    const { builder } = this.context;
    for (const [index, variable] of this.#variables.entries())
      builder.write(variable, builder.op.add(builder.read(variable), values[index]));
  }

  /** Call this in the epilogue. */
  finish(): void {
    const { context } = this;
    const { builder } = context;
    const { and, eq, add, mul, quotient } = builder.op;
    const { target, scale } = this.type;
    const elements = new Elements(builder, target);
    const sums = this.#variables.map((variable) => builder.blockSum(builder.read(variable)));
    const lane = builder.parameter('lane');
    builder.when(eq(and(lane, BLOCK_LANES - 1), 0), () => {
      for (const [index, sum] of sums.entries()) {
        if (scale)
          elements.store(index, elements.codec.encode(context, mul(sum, loadNumber(context, scale))));
        else elements.store(add(mul(quotient(lane, BLOCK_LANES), sums.length), index), sum);
      }
    });
  }
}
