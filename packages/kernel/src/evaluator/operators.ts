// JavaScript's unary and binary operators, with their conversions.
import type { BinaryOperator, UnaryOperator } from 'acorn';
import { reject } from '../errors.ts';
import type { Context } from './context.ts';
import { hasProperty } from './properties.ts';
import {
  type Condition,
  describe,
  is,
  isCondition,
  isNullish,
  isNumeric,
  isRuntime,
  NEVER,
  type Numeric,
  type Term,
  typeOf,
} from './terms.ts';

/** The row of a tensor with one column is a number wherever an array would make no sense. */
const unwrapped = (term: Term): Term => (is(term, 'list') && term.isScalar ? term.cells[0].term : term);

function remedyFor(term: Term): string {
  if (is(term, 'list', 'vector')) return 'Take an element, or use map or reduce';
  if (is(term, 'struct'))
    return 'Take one of its fields. A row function receives one object of all its inputs, as in ({ x }) => …';
  return 'Check its spelling, and that it had a value when the kernel was made';
}

export function toNumeric(context: Context, given: Term): Numeric {
  const numeric = context.forEachDefined(given, (alternative) => {
    const term = unwrapped(alternative);
    if (isCondition(term)) return context.math.fromCondition(term);
    if (isNumeric(term)) return term;
    return reject(`a number is needed here, but this is ${describe(term)}. ${remedyFor(term)}`);
  });
  return numeric === NEVER ? 0 : (numeric as Numeric);
}

/** Applies a test to a term, or to whichever of its alternatives it turns out to be. */
export function test(context: Context, term: Term, holds: (term: Term) => Condition): Condition {
  const result = context.forEachAlternative(term, holds);
  return result === NEVER ? false : (result as Condition);
}

export const toCondition = (context: Context, given: Term): Condition =>
  test(context, given, (alternative) => {
    const term = unwrapped(alternative);
    if (isCondition(term)) return term;
    return isNumeric(term) ? context.math.isTruthy(term) : Boolean(term);
  });

function equals(context: Context, left: Term, right: Term, isStrict: boolean): Condition {
  const { math } = context;
  const sides: Term[] = [unwrapped(left), unwrapped(right)];
  if (isStrict && sides.some((side) => isRuntime(side) && isNumeric(side)) && sides.some(isCondition)) {
    reject('a number is never true or false, and tensors hold numbers. Test it directly, as in `if (done)`');
  }
  const compare = (a: Term, b: Term): Condition => {
    const isScalar = (term: Term): boolean => isNumeric(term) || isCondition(term);
    if (isScalar(a) && isScalar(b)) {
      return (
        (!isStrict || typeOf(a) === typeOf(b)) &&
        math.compare('eq', toNumeric(context, a), toNumeric(context, b))
      );
    }
    if (isNullish(a) || isNullish(b)) return isStrict ? a === b : isNullish(a) && isNullish(b);
    if (!isStrict && typeOf(a) !== typeOf(b))
      reject(`== cannot compare ${describe(a)} with ${describe(b)}. Use ===`);
    if (
      [a, b].every((term) => is(term, 'list', 'vector', 'struct')) &&
      [a, b].some((term) => is(term, 'list', 'struct') && term.isCopy)
    ) {
      reject('an array or object that a loop has replaced has no identity to compare. Compare its contents');
    }
    return a === b;
  };
  return test(context, left, (a) => test(context, right, (b) => compare(unwrapped(a), unwrapped(b))));
}

type NumericOperator = (context: Context, a: Numeric, b: Numeric) => Term;

function bitwise(
  operation: 'and' | 'or' | 'xor' | 'shl' | 'shr',
  fold: (a: number, b: number) => number,
): NumericOperator {
  return ({ math, builder: { op } }, a, b) => {
    if (typeof a === 'number' && typeof b === 'number') return fold(a, b);
    if (b === 0 && operation !== 'and') return math.toInt32(a);
    return op[operation](
      math.toInt32(a),
      operation.startsWith('sh') ? op.and(math.toInt32(b), 31) : math.toInt32(b),
    );
  };
}

const NUMERIC_OPERATORS: Partial<Record<BinaryOperator, NumericOperator>> = {
  '+': ({ math }, a, b) => math.combine('add', a, b),
  '-': ({ math }, a, b) => math.combine('sub', a, b),
  '*': ({ math }, a, b) => math.combine('mul', a, b),
  '/': ({ math }, a, b) => math.divide(a, b),
  '%': ({ math }, a, b) => math.remainder(a, b),
  '**': ({ math }, a, b) => math.power(a, b),
  '<': ({ math }, a, b) => math.compare('lt', a, b),
  '<=': ({ math }, a, b) => math.compare('le', a, b),
  '>': ({ math }, a, b) => math.compare('lt', b, a),
  '>=': ({ math }, a, b) => math.compare('le', b, a),
  '&': bitwise('and', (a, b) => a & b),
  '|': bitwise('or', (a, b) => a | b),
  '^': bitwise('xor', (a, b) => a ^ b),
  '<<': bitwise('shl', (a, b) => a << b),
  '>>': bitwise('shr', (a, b) => a >> b),
  '>>>': ({ math, builder: { op } }, a, b) =>
    typeof a === 'number' && typeof b === 'number'
      ? a >>> b
      : op.shr(math.toUint32(a), op.toI64(op.and(math.toInt32(b), 31))),
};

/** Strings exist only while compiling, as keys and settings. */
export function concatenate(context: Context, left: Term, right: Term): Term {
  const text = (term: Term): string =>
    typeof term === 'object' && term !== null
      ? reject(
          `${isRuntime(term) ? 'a value that is only known at run time' : describe(term)} cannot become a string. Use numbers and arrays`,
        )
      : String(term);
  return context.forEachAlternative(left, (a) => context.forEachAlternative(right, (b) => text(a) + text(b)));
}

export function binary(context: Context, operator: BinaryOperator, left: Term, right: Term): Term {
  switch (operator) {
    case '==':
    case '===':
      return equals(context, left, right, operator === '===');
    case '!=':
    case '!==':
      return context.math.not(equals(context, left, right, operator === '!=='));
    case 'in':
      return hasProperty(context, right, left);
  }
  if (operator === '+' && (typeof left === 'string' || typeof right === 'string'))
    return concatenate(context, left, right);
  // Minifiers write `typeof x === 'undefined'` as `typeof x > 'u'`.
  if ((operator === '<' || operator === '>') && typeof right === 'string') {
    return test(context, left, (text) =>
      typeof text !== 'string'
        ? reject('a string can only be compared with a string. Use numbers')
        : operator === '<'
          ? text < right
          : text > right,
    );
  }
  const apply =
    NUMERIC_OPERATORS[operator] ?? reject(`\`${operator}\` is not supported. Use typeof or Array.isArray`);
  return settled(apply(context, toNumeric(context, left), toNumeric(context, right)));
}

export function unary(context: Context, operator: UnaryOperator, term: Term): Term {
  switch (operator) {
    case '!':
      return context.math.not(toCondition(context, term));
    case '+':
      return toNumeric(context, term);
    case '-':
      return context.math.negate(toNumeric(context, term));
    case '~':
      return binary(context, '^', term, -1);
    case 'typeof':
      return context.forEachAlternative(term, typeOf);
    case 'void':
      return undefined;
    case 'delete':
      return reject('`delete` is not supported. Build a new object without the property');
  }
}

/** An integer that turned out to be constant can serve as a length or a key again. */
const settled = (term: Term): Term =>
  is(term, 'constant') && (term.type === 'i32' || term.type === 'i64') ? term.value : term;
