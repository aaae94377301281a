// What the math functions share: the float formats, polynomials, and arithmetic in twice the precision.
import type { Builder, Operand } from '../ir/builder.ts';
import type { IntegerType, Value } from '../ir/ir.ts';

interface Format {
  readonly isDouble: boolean;
  /** Bits of the significand that are stored. */
  readonly fractionBits: number;
  /** The exponent's bias, which is also the largest exponent. */
  readonly bias: number;
  /** The integer type of the same width. */
  readonly bits: IntegerType;
  readonly round: (value: number) => number;
}

const F32: Format = { isDouble: false, fractionBits: 23, bias: 127, bits: 'i32', round: Math.fround };
const F64: Format = { isDouble: true, fractionBits: 52, bias: 1023, bits: 'i64', round: (value) => value };

export const formatOf = ({ type }: Value): Format => (type === 'f64' ? F64 : F32);

/** A number that is the exact sum of its two parts. */
export type Pair = readonly [high: Value, low: Value];

/** Constants, each as a sum of doubles. */
export const LN2: readonly number[] = [Math.LN2, 2.3190468138462996e-17];
export const HALF_PI: readonly number[] = [Math.PI / 2, 6.123233995736766e-17, -1.4973849048591698e-33];

/** The same constant as a sum of numbers of another format. */
export function partsOf(constant: readonly number[], { isDouble }: Format): readonly number[] {
  if (isDouble) return constant;
  const high = Math.fround(constant[0]);
  const middle = Math.fround(constant[0] - high);
  return [high, middle, constant[0] - high - middle + constant[1]];
}

export const factorial = (n: number): number => (n > 1 ? n * factorial(n - 1) : 1);

/** The sum of `coefficient(n) × x^n` for n below `terms`, by Horner's rule. */
export function series({ op }: Builder, x: Value, terms: number, coefficient: (n: number) => number): Value {
  let sum: Operand = coefficient(terms - 1);
  for (let n = terms - 2; n >= 0; n--) sum = op.fma(sum, x, coefficient(n));
  return sum as Value;
}

/** 2^exponent, for an i32 within the format's normal range. */
export function powerOfTwo(builder: Builder, exponent: Value, { bias, bits, fractionBits }: Format): Value {
  const { add, shl, bitCast } = builder.op;
  return bitCast(shl(builder.convert(add(exponent, bias), bits), fractionBits));
}

/** The stored exponent, with its bias, as an i32. */
export function exponentField({ op: { toI32, shr, bitCast, and } }: Builder, x: Value): Value {
  const { fractionBits, bias } = formatOf(x);
  return and(toI32(shr(bitCast(x), fractionBits)), 2 * bias + 1);
}

/** a + b and its rounding error, by Knuth's method. */
export function twoSum({ op: { add, sub } }: Builder, a: Operand, b: Operand): Pair {
  const sum = add(a, b);
  const fromB = sub(sum, a);
  return [sum, add(sub(a, sub(sum, fromB)), sub(b, fromB))];
}

/** a × b and its rounding error. */
export function twoProduct({ op: { mul, fma, neg } }: Builder, a: Value, b: Operand): Pair {
  const product = mul(a, b);
  return [product, fma(a, b, neg(product))];
}

export function multiplyPairs(builder: Builder, [a, aLow]: Pair, [b, bLow]: readonly Operand[]): Pair {
  const { fma } = builder.op;
  const [product, error] = twoProduct(builder, a, b);
  return [product, fma(a, bLow, fma(aLow, b, error))];
}

export function dividePairs({ op: { div, fma, neg, add } }: Builder, [a, aLow]: Pair, [b, bLow]: Pair): Pair {
  const quotient = div(a, b);
  const residual = fma(neg(quotient), bLow, add(fma(neg(quotient), b, a), aLow));
  return [quotient, div(residual, b)];
}

type MathFunction = (builder: Builder, ...operands: Value[]) => Value;

/** Makes a function that is written for f64 serve f32 too, by rounding its result. */
export function inDoublePrecision(compute: MathFunction): MathFunction {
  return (builder, ...operands) =>
    builder.convert(
      compute(builder, ...operands.map((operand) => builder.op.toF64(operand))),
      operands[0].type,
    );
}
