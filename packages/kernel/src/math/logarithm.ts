// log(x) = k ln 2 + log(1 + f), where x = 2^k (1 + f) and 1 + f lies within a factor of √2 of 1. With
// s = f / (2 + f), log(1 + f) = 2s + 2s³/3 + 2s⁵/5 + …
import type { Builder, Operand } from '../ir/builder.ts';
import type { Value } from '../ir/ir.ts';
import {
  dividePairs,
  formatOf,
  LN2,
  multiplyPairs,
  type Pair,
  partsOf,
  series,
  twoSum,
} from './precision.ts';

const LOG2_E = [Math.LOG2E, 2.0355273740931033e-17];
const LOG10_E = [Math.LOG10E, 1.098319650216765e-17];
const TWO_THIRDS = [2 / 3, 3.700743415417188e-17];

function decompose(builder: Builder, x: Value): { k: Value; f: Value } {
  const { select, lt, mul, bitCast, sub, shr, shl, toI32 } = builder.op;
  const { fractionBits, bias, isDouble } = formatOf(x);
  const sqrtHalfBits = isDouble ? 0x3fe6a09e * 2 ** 32 : 0x3f3504f3;
  const isSubnormal = lt(x, 2 ** (1 - bias));
  const bits = bitCast(select(isSubnormal, mul(x, 2 ** fractionBits), x));
  const exponent = shr(sub(bits, sqrtHalfBits), fractionBits);
  const k = builder.convert(toI32(exponent), x.type);
  return {
    k: select(isSubnormal, sub(k, fractionBits), k),
    f: sub(bitCast(sub(bits, shl(exponent, fractionBits))), 1),
  };
}

/** The result if x is positive and finite, and otherwise what every logarithm gives. */
function withSpecialCases({ op: { select, lt, eq, and } }: Builder, x: Value, result: Value): Value {
  const special = select(eq(x, 0), -Infinity, select(lt(x, 0), Number.NaN, x));
  return select(and(lt(0, x), lt(x, Infinity)), result, special);
}

/** log(x) + correction, where the correction is tiny. */
function correctedLog(builder: Builder, x: Value, correction: Operand): Value {
  const { add, sub, mul, div, fma } = builder.op;
  const format = formatOf(x);
  const { k, f } = decompose(builder, x);
  const s = div(f, add(f, 2));
  const square = mul(s, s);
  const halfSquare = mul(mul(f, 0.5), f);
  const [ln2, ln2Low] = partsOf(LN2, format);
  // 2s = f - f²/2 + s f²/2, which keeps the rounding error of s out of the leading terms.
  const tail = fma(
    square,
    series(builder, square, format.isDouble ? 10 : 4, (n) => 2 / (2 * n + 3)),
    halfSquare,
  );
  const small = sub(fma(s, tail, fma(k, ln2Low, correction)), halfSquare);
  return withSpecialCases(builder, x, fma(k, ln2, add(f, small)));
}

export const log = (builder: Builder, x: Value): Value => correctedLog(builder, x, 0);

/** log(1 + x + low), where `low` is a rounding error of x. */
export function log1p(builder: Builder, x: Value, low?: Value): Value {
  const { add, sub, div, select, eq } = builder.op;
  const sum = add(x, 1);
  const lost = sub(x, sub(sum, 1));
  return select(eq(x, 0), x, correctedLog(builder, sum, div(low ? add(lost, low) : lost, sum)));
}

/** log(x) to about 64 bits, for an f64. The low part means nothing unless x is positive and finite. */
export function logAsPair(builder: Builder, x: Value): Pair {
  const { add, mul } = builder.op;
  const zero = builder.constant('f64', 0);
  const { k, f } = decompose(builder, x);
  const s = dividePairs(builder, [f, zero], twoSum(builder, 2, f));
  const square = multiplyPairs(builder, s, s);
  const higher = mul(
    square[0],
    series(builder, square[0], 11, (n) => 2 / (2 * n + 5)),
  );
  const [factor, factorLow] = twoSum(builder, TWO_THIRDS[0], higher);
  const cubic = multiplyPairs(builder, multiplyPairs(builder, square, s), [
    factor,
    add(factorLow, TWO_THIRDS[1]),
  ]);

  let [high, low] = multiplyPairs(builder, [k, zero], LN2);
  for (const [term, termLow] of [[add(s[0], s[0]), add(s[1], s[1])], cubic]) {
    const [sum, error] = twoSum(builder, high, term);
    [high, low] = [sum, add(low, add(error, termLow))];
  }
  [high, low] = twoSum(builder, high, low);
  return [withSpecialCases(builder, x, high), low];
}

// The extra precision makes the logarithm of a power of the base exact.
const logToBase = (logOfE: number[]) => (builder: Builder, x: Value) =>
  withSpecialCases(builder, x, builder.op.add(...multiplyPairs(builder, logAsPair(builder, x), logOfE)));

export const log2 = logToBase(LOG2_E);
export const log10 = logToBase(LOG10_E);
