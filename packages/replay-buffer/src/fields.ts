// Checks a buffer's fields, and fills in their defaults.
import {
  ArgumentError,
  DTYPES,
  type DType,
  expectChoice,
  expectInteger,
  expectNumber,
  expectOptions,
  expectShape,
  refuse,
  sizeOf,
} from '@warpline/cuda-core';
import { addon } from './addon.ts';
import type { Field, Fields, NextField } from './options.ts';

const MAX_FIELDS = addon.constant('maxFields');
const MAX_ELEMENTS_IN_DRAW = addon.constant('maxElementsInDraw');
const MAX_STACK = 1024;

// Each episode takes one frame more than it has rows. There is room for one episode in this many steps, and for
// a few more.
const STEPS_PER_SPARE_FRAME = 128;
const SPARE_FRAMES = 8;

/** One row of a tensor. */
export interface RowType {
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** Its elements. */
  readonly size: number;
}

/** A field as it is added. A next field has the options of its source. */
export interface FieldLayout extends RowType {
  readonly name: string;
  readonly store: DType;
  readonly gathered: RowType;
  readonly scale?: number;
  readonly stack?: number;
  readonly padsWithZeros: boolean;
  /** Whether it has a stack or a next field, or is one. */
  readonly holdsFrames: boolean;
  readonly nextOf?: string;
}

/** The ring that fields of frames have in place of the ring of rows. */
export interface FramesLayout {
  readonly count: number;
  readonly maxStack: number;
}

const labelOf = (name: string): string => `ReplayBuffer: fields.${name}`;

const isNext = (field: Field | NextField): field is NextField =>
  typeof field === 'object' && field !== null && 'nextOf' in field;

function fieldOf(name: string, field: Field, length: number, hasNext: boolean): FieldLayout {
  const label = labelOf(name);
  const keys = ['dtype', 'shape', 'store', 'scale', 'stack', 'padding'] as const;
  const { dtype, shape: given = [], store, scale, stack, padding } = expectOptions(label, field, keys);
  expectChoice(`${label}.dtype`, dtype, DTYPES);
  if (stack !== undefined) expectInteger(`${label}.stack`, stack, { min: 1, max: MAX_STACK });
  if (padding !== undefined) {
    expectChoice(`${label}.padding`, padding, ['repeat', 'zeros']);
    if (stack === undefined) throw new ArgumentError(`${label}.padding needs the stack option`);
  }
  const shape = expectShape(`${label}.shape`, given);
  const [size, maxSize] = [sizeOf(shape), Math.floor(MAX_ELEMENTS_IN_DRAW / length / (stack ?? 1))];
  if (size < 1 || size > maxSize) refuse(`${label}.shape`, `a shape with 1 to ${maxSize} elements`, shape);
  if (store !== undefined) {
    expectChoice(`${label}.store`, store, ['bf16', 'f16']);
    if (dtype !== 'f32') refuse(`${label}.dtype`, `f32, to be stored as ${store}`, dtype);
  }
  if (scale !== undefined) {
    expectNumber(`${label}.scale`, scale, { min: 1e-30, max: 1e30 });
    if (dtype !== 'u8') refuse(`${label}.dtype`, 'u8, to have a scale', dtype);
  }
  const gathered: RowType = {
    dtype: scale === undefined ? dtype : 'f32',
    shape: stack === undefined ? shape : [stack, ...shape],
    size: size * (stack ?? 1),
  };
  const [padsWithZeros, holdsFrames] = [padding === 'zeros', hasNext || stack !== undefined];
  return {
    name,
    dtype,
    store: store ?? dtype,
    shape,
    size,
    gathered,
    scale,
    stack,
    padsWithZeros,
    holdsFrames,
  };
}

/** `length` is the number of rows in a draw. */
export function fieldsOf(fields: Fields, length: number): FieldLayout[] {
  const entries =
    typeof fields === 'object' && fields !== null && !Array.isArray(fields) ? Object.entries(fields) : [];
  if (entries.length < 1 || entries.length > MAX_FIELDS) {
    refuse('ReplayBuffer: fields', `an object with 1 to ${MAX_FIELDS} named fields`, fields);
  }
  const own = new Map(entries.filter((entry): entry is [string, Field] => !isNext(entry[1])));
  const sources = new Map<string, string>();
  for (const [name, field] of entries) {
    if (!isNext(field)) continue;
    const { nextOf } = expectOptions(labelOf(name), field, ['nextOf']);
    if (!own.has(nextOf) || [...sources.values()].includes(nextOf)) {
      refuse(
        `${labelOf(name)}.nextOf`,
        'the name of a field that has a dtype, and no other next field',
        nextOf,
      );
    }
    sources.set(name, nextOf);
  }
  const haveNext = new Set(sources.values());
  return entries.map(([name]) => {
    const nextOf = sources.get(name);
    const source = nextOf ?? name;
    return { ...fieldOf(source, own.get(source) as Field, length, haveNext.has(source)), name, nextOf };
  });
}

/** Undefined if no field holds frames. */
export function framesOf(
  fields: readonly FieldLayout[],
  capacity: number,
  envs: number,
): FramesLayout | undefined {
  if (!fields.some(({ holdsFrames }) => holdsFrames)) return undefined;
  const maxStack = Math.max(...fields.map(({ stack = 1 }) => stack));
  const steps = capacity / envs;
  const count = (steps + maxStack + Math.ceil(steps / STEPS_PER_SPARE_FRAME) + SPARE_FRAMES) * envs;
  const label = 'ReplayBuffer: capacity';
  if (steps < 2) refuse(label, `at least two steps (${2 * envs} rows), with stack or nextOf`, capacity);
  if (count >= 2 ** 31)
    refuse(label, `small enough to need fewer than 2^31 frames, and not ${count}`, capacity);
  return { count, maxStack };
}
