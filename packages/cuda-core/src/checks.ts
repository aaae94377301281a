// Argument checks for every package. A label is the call and the argument, such as 'topk: scores'.
import { inspect, types } from 'node:util';
import { ArgumentError } from './errors.ts';

/** A short description of any value, for an error message. */
export function describeValue(value: unknown): string {
  if (types.isTypedArray(value)) return `${value[Symbol.toStringTag]}(${value.length})`;
  return inspect(value, { depth: 0, maxArrayLength: 8, maxStringLength: 40, breakLength: Infinity }).slice(
    0,
    120,
  );
}

/** Throws an ArgumentError that says what was expected and what was given. */
export function refuse(label: string, expected: string, value: unknown): never {
  throw new ArgumentError(`${label} must be ${expected}, but is ${describeValue(value)}`);
}

/** Bounds on a number: `min` and `max` are allowed values, `above` and `below` are not. */
export interface Bounds {
  /** The least value allowed. */
  readonly min?: number;
  /** The greatest value allowed. */
  readonly max?: number;
  /** Values must be greater than this. */
  readonly above?: number;
  /** Values must be less than this. */
  readonly below?: number;
}

function checkBounds(label: string, kind: string, value: unknown, isKind: boolean, bounds: Bounds): number {
  const { min = -Infinity, max = Infinity, above = -Infinity, below = Infinity } = bounds;
  const number = value as number;
  if (isKind && number >= min && number <= max && number > above && number < below) return number;
  const limits = Object.entries({ 'at least': min, above, 'at most': max, below })
    .filter(([, limit]) => Number.isFinite(limit))
    .map(([words, limit]) => ` ${words} ${limit}`);
  return refuse(label, kind + limits.join(' and'), value);
}

/** Returns the value if it is a finite number within the bounds. */
export function expectNumber(label: string, value: unknown, bounds: Bounds = {}): number {
  return checkBounds(label, 'a finite number', value, Number.isFinite(value), bounds);
}

/** Returns the value if it is a whole number within the bounds. */
export function expectInteger(label: string, value: unknown, bounds: Bounds = {}): number {
  return checkBounds(label, 'a whole number', value, Number.isSafeInteger(value), bounds);
}

/** Returns the value if it is one of the choices. */
export function expectChoice<const Choice>(
  label: string,
  value: unknown,
  choices: readonly Choice[],
): Choice {
  if (choices.includes(value as Choice)) return value as Choice;
  return refuse(label, `one of ${choices.map(describeValue).join(', ')}`, value);
}

/** Returns the value if it is true or false. */
export function expectBoolean(label: string, value: unknown): boolean {
  return typeof value === 'boolean' ? value : refuse(label, 'true or false', value);
}

/** Returns the value if it is an object with no keys but the known ones, so that a misspelt option is seen. */
export function expectOptions<Options extends object>(
  label: string,
  value: Options,
  known: readonly (keyof Options)[],
): Options {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) refuse(label, 'an object', value);
  for (const key in value) {
    if (known.includes(key)) continue;
    throw new ArgumentError(
      `${label} has an unknown key ${describeValue(key)}; its keys are ${known.join(', ')}`,
    );
  }
  return value;
}

/** Returns the value if it is an array with no gaps, which `map` would skip and `Array.from` would fill. */
export function expectArray<Item>(label: string, value: readonly Item[], of: string): readonly Item[] {
  const isFull = Array.isArray(value) && !value.includes(undefined);
  return isFull ? value : refuse(label, `an array of ${of}`, value);
}

const MAX_AXES = 16;
const MAX_ELEMENTS = 2 ** 48;

/** Returns a frozen copy of the value if it is a shape. */
export function expectShape(label: string, value: unknown): readonly number[] {
  const shape: unknown[] | undefined =
    Array.isArray(value) && value.length <= MAX_AXES ? [...value] : undefined;
  if (!shape?.every((length): length is number => Number.isSafeInteger(length) && (length as number) >= 0)) {
    return refuse(label, `an array of up to ${MAX_AXES} whole numbers, none negative`, value);
  }
  if (shape.reduce((size, length) => size * Math.max(length, 1), 1) > MAX_ELEMENTS) {
    refuse(label, 'of at most 2^48 elements', value);
  }
  return Object.freeze(shape);
}
