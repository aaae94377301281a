// Makes the terms that a function receives.
import { sizeOf } from '@warpline/cuda-core';
import type { Sink } from '../derivative/differentiate.ts';
import { reject } from '../errors.ts';
import { listOf } from '../evaluator/arrays.ts';
import { callLibrary } from '../evaluator/builtins.ts';
import { type Context, Restart } from '../evaluator/context.ts';
import { structOf } from '../evaluator/properties.ts';
import { builtin, isArray, type Numeric, type Term } from '../evaluator/terms.ts';
import type { Memory, Value } from '../ir/ir.ts';
import { spanning } from '../ir/range.ts';
import { SHORT_LENGTH } from '../limits.ts';
import { Elements } from './elements.ts';
import type { IndexType, NumberType, TensorType } from './signature.ts';

const refuseChangeOfWhole = (): never =>
  reject(
    'a whole tensor cannot be changed, because all rows share it. Copy the part that you need, with slice()',
  );

// An empty axis must not hide a long one, since each index of that would still be a nested array.
export const isShort = (shape: readonly number[]): boolean =>
  sizeOf(shape.map((length) => length || 1)) <= SHORT_LENGTH;

export interface Input {
  /** The elements of a short tensor, which are all loaded at once. */
  readonly values: readonly Value[];
  /** Whatever this appends is part of the function, and is differentiated with it. */
  toTerm(): Term;
}

/** Where the gradient of a long input is added up, and the loads that have been made from it. */
export interface Accumulator {
  readonly memory: Memory;
  readonly sinks: Map<Value, Sink>;
}

/** Arranges values as nested arrays. */
export function nest(
  context: Context,
  values: readonly Term[],
  shape: readonly number[],
  refuseChange?: () => never,
): Term {
  if (shape.length === 0) return values[0];
  const [length, ...inner] = shape;
  const size = sizeOf(inner);
  const parts = Array.from({ length }, (_, index) =>
    nest(context, values.slice(index * size, (index + 1) * size), inner, refuseChange),
  );
  return listOf(context, parts, { refuseChange, isScalar: length === 1 && inner.length === 0 });
}

/** An object of named inputs, which explains itself when a name is misspelt. */
export function fieldsOf(context: Context, noun: string, fields: readonly (readonly [string, Term])[]): Term {
  const names = fields.map(([name]) => name).join(', ') || 'none';
  return structOf(context, fields, {
    describeMissing: (key) =>
      `the call has no ${noun} \`${key}\`. Pass it, or use one of those that it has: ${names}`,
  });
}

export function loadNumber({ builder, math }: Context, { type, position }: NumberType): Value {
  const number = builder.parameter(position);
  return type === 'bool'
    ? builder.op.lt(0, number)
    : builder.convert(number, type === 'float' ? math.float : type);
}

function loadIndex(context: Context, { source, downFrom }: IndexType): Value {
  const index = context.builder.parameter(source);
  return downFrom ? context.builder.op.sub(loadNumber(context, downFrom), index) : index;
}

/** A long tensor's elements are loaded where the function reads them. */
function longTensor(
  context: Context,
  type: TensorType,
  refuseChange: () => never,
  accumulator?: Accumulator,
): Term {
  const { builder, math } = context;
  const elements = new Elements(builder, type);
  const load = (position: Numeric): Value => {
    const index = math.as('i32', position);
    const value = elements.codec.decode(context, elements.load(index));
    accumulator?.sinks.set(value, { memory: accumulator.memory, index });
    return value;
  };
  const part = (first: Numeric, shape: readonly number[], given?: NumberType): Term => {
    if (isShort(shape)) {
      return nest(
        context,
        Array.from({ length: sizeOf(shape) }, (_, index) => load(math.combine('add', first, index))),
        shape,
        refuseChange,
      );
    }
    const [length, ...inner] = shape;
    return {
      kind: 'vector',
      birth: context.now(),
      type: Array,
      refuseChange,
      capacity: length,
      length: context.cell(given ? builder.assume(loadNumber(context, given), spanning(0, length)) : length),
      get: (index) => part(math.combine('add', first, math.combine('mul', index, sizeOf(inner))), inner),
      set() {},
    };
  };
  return part(0, type.shape, type.length);
}

export function loadShort(context: Context, type: TensorType): Value[] {
  const elements = new Elements(context.builder, type);
  // All the loads come first, so that neighbours can become one wide load.
  const stored = Array.from({ length: sizeOf(type.shape) }, (_, index) => elements.load(index));
  return stored.map((element) => elements.codec.decode(context, element));
}

function copyOf(context: Context, term: Term): Term {
  return isArray(term)
    ? callLibrary(context, 'map', [term, builtin((_, [part]) => copyOf(context, part))])
    : term;
}

/** A function may change its own row. If it does so to a long one, it is evaluated again on a copy. */
function longRow(context: Context, type: TensorType, accumulator?: Accumulator): Term {
  const site = context.site('input', type.position);
  const refuseChange = (): never => {
    context.hints.set(site, 'cells');
    throw new Restart();
  };
  const row = longTensor(context, type, refuseChange, accumulator);
  return context.hints.has(site) ? copyOf(context, row) : row;
}

export function loadInput(context: Context, type: TensorType | IndexType, accumulator?: Accumulator): Input {
  if (type.kind === 'index') return { values: [], toTerm: () => loadIndex(context, type) };
  const refuseChange = type.isShared ? refuseChangeOfWhole : undefined;
  if (isShort(type.shape)) {
    const values = loadShort(context, type);
    return { values, toTerm: () => nest(context, values, type.shape, refuseChange) };
  }
  return {
    values: [],
    toTerm: () =>
      refuseChange
        ? longTensor(context, type, refuseChange, accumulator)
        : longRow(context, type, accumulator),
  };
}
