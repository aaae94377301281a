// Makes the terms that a function receives.
import { sizeOf } from '@warpline/cuda-core';
import type { Sink } from '../derivative/differentiate.ts';
import { listOf } from '../evaluator/arrays.ts';
import type { Context } from '../evaluator/context.ts';
import { structOf } from '../evaluator/properties.ts';
import type { Numeric, Term } from '../evaluator/terms.ts';
import type { Memory, Value } from '../ir/ir.ts';
import { SHORT_LENGTH } from '../limits.ts';
import { Elements } from './elements.ts';
import type { IndexType, NumberType, TensorType } from './signature.ts';

const READ_ONLY = 'a long input cannot be changed in place. Copy it first, with slice()';

// An empty axis must not hide a long one, since each index of that would still be a nested array.
export const isShort = (shape: readonly number[]): boolean =>
  sizeOf(shape.map((length) => length || 1)) <= SHORT_LENGTH;

export interface Input {
  readonly term: Term;
  /** The elements of a short tensor, which are all loaded at once. */
  readonly values: readonly Value[];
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
  readOnly?: string,
): Term {
  if (shape.length === 0) return values[0];
  const [length, ...inner] = shape;
  const size = sizeOf(inner);
  const parts = Array.from({ length }, (_, index) =>
    nest(context, values.slice(index * size, (index + 1) * size), inner, readOnly),
  );
  return listOf(context, parts, { readOnly, isScalar: length === 1 && inner.length === 0 });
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
function longTensor(context: Context, type: TensorType, accumulator?: Accumulator): Term {
  const { builder, math } = context;
  const elements = new Elements(builder, type);
  const load = (position: Numeric): Value => {
    const index = math.as('i32', position);
    const value = elements.codec.decode(context, elements.load(index));
    accumulator?.sinks.set(value, { memory: accumulator.memory, index });
    return value;
  };
  const part = (first: Numeric, shape: readonly number[]): Term => {
    if (isShort(shape)) {
      return nest(
        context,
        Array.from({ length: sizeOf(shape) }, (_, index) => load(math.combine('add', first, index))),
        shape,
        READ_ONLY,
      );
    }
    const [length, ...inner] = shape;
    return {
      kind: 'vector',
      birth: context.now(),
      type: Array,
      readOnly: READ_ONLY,
      capacity: length,
      length: context.cell(length),
      get: (index) => part(math.combine('add', first, math.combine('mul', index, sizeOf(inner))), inner),
      set() {},
    };
  };
  return part(0, type.shape);
}

export function loadShort(context: Context, type: TensorType): Value[] {
  const elements = new Elements(context.builder, type);
  // All the loads come first, so that neighbours can become one wide load.
  const stored = Array.from({ length: sizeOf(type.shape) }, (_, index) => elements.load(index));
  return stored.map((element) => elements.codec.decode(context, element));
}

export function loadInput(context: Context, type: TensorType | IndexType, accumulator?: Accumulator): Input {
  if (type.kind === 'index') return { term: loadIndex(context, type), values: [] };
  if (!isShort(type.shape)) return { term: longTensor(context, type, accumulator), values: [] };
  const values = loadShort(context, type);
  return { term: nest(context, values, type.shape), values };
}
