// JavaScript's numbers, in the IR's types. A number is an integer while it is certain to be whole, and
// otherwise a float of the kernel's precision. Integers are exact: each has the narrowest type that its range
// allows, and is checked where it could pass 64 bits. Numbers that are known while compiling stay doubles.
import type { Builder } from '../ir/builder.ts';
import { type FloatType, type IntegerType, isInteger, type Type, type Value } from '../ir/ir.ts';
import { OPERATIONS, type OperationName } from '../ir/operations.ts';
import { contains, I32_RANGE, isBounded, type Range, spanning, union } from '../ir/range.ts';
import type { Condition, Numeric } from './terms.ts';

export const isWhole = (x: Numeric): boolean =>
  typeof x === 'number' ? Number.isSafeInteger(x) : isInteger(x.type);

export const rangeOf = (x: Numeric): Range => (typeof x === 'number' ? spanning(x) : x.range);
export const integerTypeFor = (range: Range): IntegerType => (contains(I32_RANGE, range) ? 'i32' : 'i64');

const known = (value: Value): Numeric => (value.kind === 'constant' ? value.value : value);
const decided = (value: Value): Condition => (value.kind === 'constant' ? value.value === 1 : value);

// biome-ignore format: a table
const FOLDS = {
  add: (a: number, b: number) => a + b, sub: (a: number, b: number) => a - b, mul: (a: number, b: number) => a * b,
  min: Math.min, max: Math.max,
};
const COMPARISONS = {
  lt: (a: number, b: number) => a < b,
  le: (a: number, b: number) => a <= b,
  eq: (a: number, b: number) => a === b,
};

export class Arithmetic {
  /** Quotients of integers, so that rounding one to a whole number can be exact. */
  readonly #ratios = new WeakMap<Value, readonly [Numeric, Numeric]>();

  constructor(
    private readonly builder: Builder,
    readonly float: FloatType,
  ) {}

  // Conversions

  as(type: Type, x: Numeric | Condition): Value {
    return typeof x === 'object' ? this.builder.convert(x, type) : this.builder.constant(type, x);
  }

  toFloat(x: Numeric): Value {
    return this.as(this.float, x);
  }

  fromCondition(condition: Condition): Numeric {
    return typeof condition === 'boolean' ? Number(condition) : this.select(condition, 1, 0);
  }

  isTruthy(x: Numeric): Condition {
    if (typeof x === 'number') return Boolean(x);
    return isWhole(x) ? this.not(this.compare('eq', x, 0)) : this.compare('lt', 0, this.builder.op.abs(x));
  }

  /** JavaScript's `x | 0`: toward zero, and then modulo 2^32, with 0 for what is not finite. */
  toInt32(x: Numeric): Value {
    const { toI32, toI64, trunc, mul, fma, select, lt, abs } = this.builder.op;
    if (typeof x === 'number') return this.as('i32', x | 0);
    if (isWhole(x)) return toI32(x);
    if (this.#ratios.has(x)) return this.toInt32(this.round('trunc', x));
    return toI32(toI64(select(lt(abs(x), Infinity), fma(trunc(mul(x, 2 ** -32)), -(2 ** 32), x), 0)));
  }

  /** JavaScript's `x >>> 0`. */
  toUint32(x: Numeric): Value {
    const { and, toI64 } = this.builder.op;
    return and(toI64(this.toInt32(x)), 2 ** 32 - 1);
  }

  /**
   * The number as an i32, and whether it is a whole number in the range. Only if it is does the i32 mean
   * anything.
   */
  narrow(x: Numeric, range: Range): [value: Value, isInRange: Condition] {
    const { builder } = this;
    const asInteger = this.as('i32', typeof x === 'number' ? x | 0 : x);
    // In f32 the upper bound itself may round, so floats are compared once they are integers.
    const exact = isWhole(x) || typeof x === 'number' ? x : asInteger;
    let isInRange = this.and(this.compare('le', range.min, exact), this.compare('le', exact, range.max));
    if (!isWhole(x))
      isInRange = this.and(
        isInRange,
        this.and(this.isWholeNumber(x), this.compare('lt', this.abs(x), 2 ** 31)),
      );
    const { min, max } = asInteger.range;
    const overlaps = min <= range.max && range.min <= max;
    return [
      overlaps
        ? builder.assume(asInteger, spanning(Math.max(min, range.min), Math.min(max, range.max)))
        : asInteger,
      isInRange,
    ];
  }

  // Conditions

  not(a: Condition): Condition {
    return decided(this.builder.op.not(a));
  }

  and(a: Condition, b: Condition): Condition {
    return decided(this.builder.op.and(a, b));
  }

  or(a: Condition, b: Condition): Condition {
    return decided(this.builder.op.or(a, b));
  }

  selectCondition(condition: Condition, a: Condition, b: Condition): Condition {
    return decided(this.builder.op.select(condition, a, b));
  }

  compare(operation: keyof typeof COMPARISONS, a: Numeric, b: Numeric): Condition {
    if (typeof a === 'number' && typeof b === 'number') return COMPARISONS[operation](a, b);
    const type = this.#commonType(a, b);
    return decided(this.builder.op[operation](this.as(type, a), this.as(type, b)));
  }

  isFinite(x: Numeric): Condition {
    return isWhole(x) || this.compare('lt', this.abs(x), Infinity);
  }

  isWholeNumber(x: Numeric): Condition {
    return isWhole(x) || this.and(this.isFinite(x), this.compare('eq', this.round('trunc', x), x));
  }

  // Numbers

  select(condition: Condition, a: Numeric, b: Numeric): Numeric {
    if (typeof condition === 'boolean') return condition ? a : b;
    const type = this.#commonType(a, b);
    return this.#result(this.builder.op.select(condition, this.as(type, a), this.as(type, b)));
  }

  /** An operation that gives an integer for integers. */
  combine(operation: keyof typeof FOLDS, a: Numeric, b: Numeric): Numeric {
    if (typeof a === 'number' && typeof b === 'number') return FOLDS[operation](a, b);
    if (!isWhole(a) || !isWhole(b)) return this.apply(operation, a, b);
    const range = OPERATIONS[operation].range?.(rangeOf(a), rangeOf(b)) as Range;
    const type = integerTypeFor(union(range, union(rangeOf(a), rangeOf(b))));
    const [x, y] = [this.as(type, a), this.as(type, b)];
    const result = this.builder.op[operation](x, y);
    if (OPERATIONS[operation].wraps && !isBounded(range)) this.#checkOverflow(operation, x, y, result);
    return known(result);
  }

  /** An operation on floats. */
  apply(operation: OperationName, ...operands: Numeric[]): Value {
    return this.builder.op[operation](...operands.map((operand) => this.toFloat(operand)));
  }

  negate(x: Numeric): Numeric {
    if (typeof x === 'number') return -x;
    return isWhole(x) ? this.combine('sub', 0, x) : this.apply('neg', x);
  }

  abs(x: Numeric): Numeric {
    if (typeof x === 'number') return Math.abs(x);
    return isWhole(x) ? this.combine('max', this.combine('max', x, this.negate(x)), 0) : this.apply('abs', x);
  }

  divide(a: Numeric, b: Numeric): Numeric {
    if (typeof a === 'number' && typeof b === 'number') return a / b;
    const quotient = this.apply('div', a, b);
    if (isWhole(a) && isWhole(b) && rangeOf(b).min > 0) this.#ratios.set(quotient, [a, b]);
    return quotient;
  }

  remainder(a: Numeric, b: Numeric): Numeric {
    if (typeof a === 'number' && typeof b === 'number') return a % b;
    if (!isWhole(a) || !isWhole(b) || b === 0) return this.apply('fmod', a, b);
    this.builder.check(this.isTruthy(b), 'integerOverflow');
    return this.#onIntegers('remainder', a, b);
  }

  round(mode: 'floor' | 'ceil' | 'trunc', x: Numeric): Numeric {
    if (typeof x === 'number') return Math[mode](x);
    if (isWhole(x)) return x;
    const ratio = this.#ratios.get(x);
    if (!ratio) return this.apply(mode, x);
    const [quotient, remainder] = [
      this.#onIntegers('quotient', ...ratio),
      this.#onIntegers('remainder', ...ratio),
    ];
    if (mode === 'floor')
      return this.combine('sub', quotient, this.fromCondition(this.compare('lt', remainder, 0)));
    return mode === 'ceil'
      ? this.combine('add', quotient, this.fromCondition(this.compare('lt', 0, remainder)))
      : quotient;
  }

  power(base: Numeric, exponent: Numeric): Numeric {
    if (typeof base === 'number' && typeof exponent === 'number') return base ** exponent;
    switch (exponent) {
      case -1:
        return this.apply('div', 1, base);
      case 0:
        return 1;
      case 0.5:
        // Unlike a square root, a power gives 0 for -0, and Infinity for -Infinity.
        return this.select(
          this.compare('eq', base, -Infinity),
          Infinity,
          this.apply('sqrt', this.apply('add', base, 0)),
        );
      case 1:
        return base;
      case 2:
        return this.combine('mul', base, base);
      case 3:
        return this.combine('mul', this.power(base, 2), base);
      default:
        return this.apply('pow', base, exponent);
    }
  }

  #commonType(a: Numeric, b: Numeric): Type {
    return isWhole(a) && isWhole(b) ? integerTypeFor(union(rangeOf(a), rangeOf(b))) : this.float;
  }

  #result(value: Value): Numeric {
    return isInteger(value.type) ? known(value) : value;
  }

  #onIntegers(operation: OperationName, a: Numeric, b: Numeric): Numeric {
    const type = this.#commonType(a, b);
    return known(this.builder.op[operation](this.as(type, a), this.as(type, b)));
  }

  #checkOverflow(operation: OperationName, a: Value, b: Value, result: Value): void {
    const { and, xor, le, eq, mulHigh, shr } = this.builder.op;
    const fits =
      operation === 'mul'
        ? eq(mulHigh(a, b), shr(result, 63))
        : le(0, and(xor(a, result), operation === 'add' ? xor(b, result) : xor(a, b)));
    this.builder.check(fits, 'integerOverflow');
  }
}
