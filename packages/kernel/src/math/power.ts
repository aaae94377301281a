// Powers and roots, for f64.
import type { Builder } from '../ir/builder.ts';
import type { Value } from '../ir/ir.ts';
import { expOfPair } from './exponential.ts';
import { logAsPair } from './logarithm.ts';
import { multiplyPairs, twoProduct } from './precision.ts';

export function pow(builder: Builder, base: Value, exponent: Value): Value {
  const { abs, and, not, eq, lt, mul, trunc, select, copySign } = builder.op;
  const magnitude = expOfPair(builder, multiplyPairs(builder, logAsPair(builder, abs(base)), [exponent, 0]));
  const isWhole = (value: Value): Value => eq(trunc(value), value);
  const isOdd = and(isWhole(exponent), not(isWhole(mul(exponent, 0.5))));
  const isComplex = and(and(lt(base, 0), lt(-Infinity, base)), not(isWhole(exponent)));
  const signed = select(isOdd, copySign(magnitude, base), magnitude);
  return select(eq(exponent, 0), 1, select(isComplex, Number.NaN, signed));
}

export function cbrt(builder: Builder, x: Value): Value {
  const oneThird = [1 / 3, 1.850371707708594e-17];
  const logarithm = multiplyPairs(builder, logAsPair(builder, builder.op.abs(x)), oneThird);
  return builder.op.copySign(expOfPair(builder, logarithm), x);
}

export function hypot(builder: Builder, a: Value, b: Value): Value {
  const { abs, max, min, mul, div, add, fma, sqrt, select, lt, eq, or } = builder.op;
  const [larger, smaller] = [max(abs(a), abs(b)), min(abs(a), abs(b))];
  // Keeps the squares from overflowing or underflowing.
  const scale = select(
    lt(2 ** 500, larger),
    2 ** -600,
    select(lt(larger, 2 ** -400), 2 ** 600, builder.constant('f64', 1)),
  );
  const [x, y] = [mul(larger, scale), mul(smaller, scale)];
  const [square, error] = twoProduct(builder, x, x);
  const length = div(sqrt(add(square, fma(y, y, error))), scale);
  return select(or(eq(abs(a), Infinity), eq(abs(b), Infinity)), Infinity, length);
}
