// Arrays. A short one is a list of cells, so its elements stay in registers. A long one lives in local
// memory.
import { reject } from '../errors.ts';
import type { Table } from '../ir/ir.ts';
import { spanning } from '../ir/range.ts';
import { MAX_ARRAY_LENGTH, SHORT_LENGTH } from '../limits.ts';
import { isWhole, rangeOf } from './arithmetic.ts';
import type { Context } from './context.ts';
import { localVector } from './local-vectors.ts';
import { NeedsUnrolling } from './loop-state.ts';
import { binary, toNumeric } from './operators.ts';
import { describe, isArray, type List, NEVER, type Numeric, type Term, type Vector } from './terms.ts';

export type AnyArray = List | Vector;

const CANNOT_GROW =
  'an array cannot grow in a loop whose length is only known at run time. Make it with its full length, and assign to its elements';

const wrapTo = (bits: number, shiftBack: '>>' | '>>>') => (context: Context, x: Numeric) =>
  binary(context, shiftBack, binary(context, '<<', x, 32 - bits), 32 - bits);

export const roundToF32 = ({ math }: Context, x: Numeric): Numeric =>
  typeof x === 'number' ? Math.fround(x) : math.toFloat(math.as('f32', x));

/** What each class of typed array does to a number that is stored in it. */
export const TYPED_ARRAYS = new Map<unknown, (context: Context, x: Numeric) => Term>([
  [Float64Array, (_, x) => x],
  [Float32Array, roundToF32],
  [Int32Array, wrapTo(32, '>>')],
  [Int16Array, wrapTo(16, '>>')],
  [Int8Array, wrapTo(8, '>>')],
  [Uint32Array, wrapTo(32, '>>>')],
  [Uint16Array, wrapTo(16, '>>>')],
  [Uint8Array, wrapTo(8, '>>>')],
]);

export const lengthOf = (array: AnyArray): Numeric => array.length.term as Numeric;
const capacityOf = (array: AnyArray): number => (array.kind === 'list' ? array.cells.length : array.capacity);

function checkCapacity(capacity: number): void {
  if (capacity > MAX_ARRAY_LENGTH) {
    reject(
      `an array may have at most ${MAX_ARRAY_LENGTH} elements, and its greatest length must be known when compiling. Use a constant, or Math.min(length, limit)`,
    );
  }
}

export function listOf(context: Context, terms: readonly Term[], traits: Partial<List> = {}): List {
  checkCapacity(terms.length);
  context.spend(terms.length);
  const birth = traits.birth ?? context.now();
  const cells = terms.map((term) => context.cell(term, birth));
  return { kind: 'list', birth, type: Array, length: context.cell(terms.length, birth), cells, ...traits };
}

/** `new type(length)`. Where every element is sure to be assigned, `initial` is NEVER. */
export function allocate(context: Context, type: unknown, length: Numeric, initial: Term): AnyArray {
  if (!isWhole(length) || rangeOf(length).max < 0)
    reject("an array's length must be a whole number that is not negative. Use a constant");
  context.builder.check(context.math.compare('le', 0, length), 'valueOutOfRange');
  const capacity = rangeOf(length).max;
  checkCapacity(capacity);
  const site = context.site(capacity);
  const isList = capacity <= SHORT_LENGTH || context.hints.get(site) === 'cells';
  const array = isList
    ? listOf(context, Array(capacity).fill(initial), { type })
    : localVector(context, type, capacity, site, initial);
  array.length.term = length;
  return array;
}

/** The index as a number or an i32, once it is sure to be in range. Undefined if it never is. */
function checkedIndex(context: Context, array: AnyArray, index: Numeric): Numeric | undefined {
  const { math, builder } = context;
  const length = lengthOf(array);
  const [narrowed, isInCapacity] = math.narrow(index, spanning(0, Math.max(capacityOf(array) - 1, 0)));
  const isInRange = capacityOf(array) > 0 && math.and(isInCapacity, math.compare('lt', narrowed, length));
  if (isInRange === false) {
    const shown =
      typeof index === 'number' && typeof length === 'number'
        ? `${index} is out of range for an array of ${length}`
        : 'is out of range';
    context.fail(
      'indexOutOfRange',
      `the index ${shown}. Check the shapes of the inputs, or give a default with ??`,
    );
    return undefined;
  }
  builder.check(isInRange, 'indexOutOfRange');
  return narrowed.kind === 'constant' ? narrowed.value : narrowed;
}

/** The positions that an index may have. */
function* candidates(index: Numeric): Generator<number> {
  for (let position = rangeOf(index).min; position <= rangeOf(index).max; position++) yield position;
}

/** A loop that walks a long list would run a chain of selects as long as the list, in every iteration. */
function preferUnrolling(context: Context, list: List, index: Numeric): void {
  for (let pass = context.pass; pass && list.cells.length > SHORT_LENGTH; pass = pass.outer) {
    if (typeof index === 'object' && index === pass.count && rangeOf(index).max < MAX_ARRAY_LENGTH) {
      throw new NeedsUnrolling(
        'this array holds more than numbers, or was built by push, so a loop over it must be unrolled. Give the loop a constant bound',
      );
    }
  }
}

const tables = new WeakMap<List, Table>();

/**
 * A long list of constants is looked up in a table, since a chain of selects would be as long as the list.
 */
function lookUp({ builder, math }: Context, list: List, index: Numeric): Numeric | undefined {
  const values = list.cells.map(({ term }) => term);
  if (values.length <= SHORT_LENGTH || !values.every((term) => typeof term === 'number')) return undefined;
  const known = tables.get(list);
  const table: Table = known && list.refuseChange ? known : { space: 'table', element: 'f64', values };
  tables.set(list, table);
  const value = builder.load(table, math.as('i32', index));
  if (!values.every(isWhole)) return math.toFloat(value);
  return builder.assume(
    math.as('i64', value),
    spanning(
      values.reduce((a, b) => Math.min(a, b)),
      values.reduce((a, b) => Math.max(a, b)),
    ),
  );
}

/** An element, or undefined where there is none. */
export function findElement(context: Context, array: AnyArray, index: Numeric): Term {
  const { math } = context;
  const isInRange = math.and(math.compare('le', 0, index), math.compare('lt', index, lengthOf(array)));
  return context.branch(math.and(math.isWholeNumber(index), isInRange), () =>
    getElement(context, array, index),
  );
}

export function getElement(context: Context, array: AnyArray, given: Numeric): Term {
  const index = checkedIndex(context, array, given);
  if (index === undefined) return NEVER;
  if (array.kind === 'vector') return array.get(index);
  if (typeof index === 'number') return array.cells[index].term;
  let element: Term = lookUp(context, array, index) ?? NEVER;
  if (element !== NEVER) return element;
  preferUnrolling(context, array, given);
  for (const position of candidates(index)) {
    element = context.merge(context.math.compare('eq', index, position), array.cells[position].term, element);
  }
  return element;
}

export function setElement(context: Context, array: AnyArray, given: Numeric, value: Term): void {
  array.refuseChange?.();
  const convert = TYPED_ARRAYS.get(array.type);
  const term = convert ? convert(context, toNumeric(context, value)) : value;
  if (!convert && array.kind === 'list') {
    if (given === lengthOf(array)) {
      push(context, array, term);
      return;
    }
    // No value of the index is in range, so a loop must be filling the array from its end.
    if (context.pass && rangeOf(given).min === lengthOf(array)) throw new NeedsUnrolling(CANNOT_GROW);
    preferUnrolling(context, array, given);
  }
  const index = checkedIndex(context, array, given);
  if (index === undefined || term === NEVER) return;
  if (array.kind === 'vector') {
    array.set(index, term);
    return;
  }
  for (const position of candidates(index)) {
    const cell = array.cells[position];
    context.assign(cell, context.merge(context.math.compare('eq', index, position), term, cell.term));
  }
}

export function push(context: Context, array: AnyArray, term: Term): void {
  array.refuseChange?.();
  if (array.kind === 'vector')
    reject(
      `an array that is made with more than ${SHORT_LENGTH} elements cannot grow. Make it with its full length`,
    );
  const index = lengthOf(array);
  if (array.birth < (context.pass?.start ?? -Infinity)) throw new NeedsUnrolling(CANNOT_GROW);
  checkCapacity(rangeOf(index).max + 1);
  for (const position of candidates(index)) {
    array.cells[position] ??= context.cell(NEVER, array.birth);
    context.assign(
      array.cells[position],
      context.merge(context.math.compare('eq', index, position), term, array.cells[position].term),
    );
  }
  context.assign(array.length, context.math.combine('add', index, 1));
}

/** An assignment to `length`, which may only shorten an array. */
export function truncate(context: Context, array: AnyArray, given: Numeric): void {
  array.refuseChange?.();
  const { math, builder } = context;
  const [length, isInCapacity] = math.narrow(given, spanning(0, capacityOf(array)));
  const fits = math.and(isInCapacity, math.compare('le', length, lengthOf(array)));
  if (fits === false)
    context.fail(
      'indexOutOfRange',
      'assigning to `length` can only shorten an array. Use push to lengthen it',
    );
  else builder.check(fits, 'indexOutOfRange');
  context.assign(array.length, length.kind === 'constant' ? length.value : length);
}

/** All the elements, for spreading. The length must be known. */
export function elementsOf(context: Context, term: Term): Term[] {
  if (term === NEVER) return [];
  const length = knownLength(context, term);
  context.spend(length);
  return Array.from({ length }, (_, index) =>
    context.forEachDefined(term, (array) => getElement(context, array as AnyArray, index)),
  );
}

export function knownLength(context: Context, term: Term): number {
  const length = context.forEachDefined(term, (array) =>
    isArray(array)
      ? lengthOf(array)
      : reject(`an array is needed here, but this is ${describe(array)}. Check the shapes of the inputs`),
  );
  return typeof length === 'number'
    ? length
    : reject("this array's length is only known at run time. Use a loop, reduce or an index");
}
