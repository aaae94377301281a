// The inverse trigonometric functions, for f64. All of them are cases of atan2.
import type { Builder } from '../ir/builder.ts';
import type { Value } from '../ir/ir.ts';
import { dividePairs, HALF_PI, type Pair, series, twoSum } from './precision.ts';

/**
 * The larger and the smaller side, changed so that they are finite and of moderate size, at the same angle.
 */
function normalizedSides(builder: Builder, a: Value, b: Value): { larger: Value; smaller: Value } {
  const { min, max, mul, select, eq, lt } = builder.op;
  const one = builder.constant('f64', 1);
  const [larger, smaller] = [max(a, b), min(a, b)];
  const scale = select(lt(2 ** 1000, larger), 0.25, select(lt(larger, 2 ** -500), 2 ** 500, one));
  const isInfinite = eq(larger, Infinity);
  return {
    larger: select(isInfinite, 1, select(eq(larger, 0), 1, mul(larger, scale))),
    smaller: select(isInfinite, select(eq(smaller, Infinity), one, 0), mul(smaller, scale)),
  };
}

export function atan2(builder: Builder, y: Value, x: Value): Value {
  const { abs, add, sub, mul, fma, neg, lt, select, copySign, xor } = builder.op;
  const { larger, smaller } = normalizedSides(builder, abs(x), abs(y));
  // Above tan(π/8), atan(t) = π/4 + atan((t - 1) / (t + 1)). So the series never sees more than tan(π/8).
  const isSteep = lt(mul(larger, Math.SQRT2 - 1), smaller);
  const [t, tLow]: Pair = dividePairs(
    builder,
    twoSum(builder, smaller, select(isSteep, neg(larger), 0)),
    twoSum(builder, larger, select(isSteep, smaller, 0)),
  );
  const square = mul(t, t);
  const rest = fma(
    mul(t, square),
    series(builder, square, 20, (n) => -((-1) ** n) / (2 * n + 3)),
    tLow,
  );

  // The angle is a number of right angles, plus or minus atan(t).
  const [isSwapped, isLeft] = [lt(abs(x), abs(y)), lt(copySign(1, x), 0)];
  let rightAngles = select(isSteep, 0.5, builder.constant('f64', 0));
  rightAngles = select(isSwapped, sub(1, rightAngles), rightAngles);
  rightAngles = select(isLeft, sub(2, rightAngles), rightAngles);
  const signed = (value: Value): Value => select(xor(isSwapped, isLeft), neg(value), value);
  const [angle, error] = twoSum(builder, mul(rightAngles, HALF_PI[0]), signed(t));
  return copySign(add(angle, add(error, fma(rightAngles, HALF_PI[1], signed(rest)))), y);
}

const otherSide = ({ op: { sqrt, fma, neg } }: Builder, x: Value): Value => sqrt(fma(neg(x), x, 1));

export const atan = (builder: Builder, x: Value): Value => atan2(builder, x, builder.constant('f64', 1));
export const asin = (builder: Builder, x: Value): Value => atan2(builder, x, otherSide(builder, x));
export const acos = (builder: Builder, x: Value): Value => atan2(builder, otherSide(builder, x), x);
