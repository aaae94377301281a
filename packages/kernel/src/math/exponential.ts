// exp(x) = 2^k × exp(r), where x = k ln 2 + r, and exp(r) is a Taylor series.
import type { Builder } from '../ir/builder.ts';
import type { Value } from '../ir/ir.ts';
import { factorial, formatOf, LN2, type Pair, partsOf, powerOfTwo, series, twoSum } from './precision.ts';

/**
 * Beyond these bounds the result is zero or infinite, and k would not fit in an exponent. NaN passes through.
 */
function clamped({ op: { select, lt } }: Builder, x: Value): Value {
  const { bias, fractionBits } = formatOf(x);
  const limit = (bias + fractionBits + 3) * Math.LN2;
  return select(lt(x, -limit), -limit, select(lt(limit, x), limit, x));
}

/** x - k ln 2. The first part is exact. */
function remainder({ op: { fma, mul } }: Builder, x: Value, k: Value): Pair {
  const [high, low] = partsOf(LN2, formatOf(x));
  return [fma(k, -high, x), mul(k, -low)];
}

/** (exp(r) - 1 - r) / r², for r up to about 0.4 in size. */
const higherTerms = (builder: Builder, r: Value, extraTerms = 0): Value =>
  series(builder, r, (formatOf(r).isDouble ? 12 : 6) + extraTerms, (n) => 1 / factorial(n + 2));

/** value × 2^k. In two steps, because 2^k itself may be out of range when the product is not. */
function scaled(builder: Builder, value: Value, k: Value): Value {
  const { mul, shr, sub, toI32 } = builder.op;
  const half = shr(toI32(k), 1);
  const [first, second] = [half, sub(toI32(k), half)].map((part) =>
    powerOfTwo(builder, part, formatOf(value)),
  );
  return mul(mul(value, first), second);
}

/** exp(x) × 2^shift. */
export function scaledExp(builder: Builder, given: Value, shift: number): Value {
  const { rint, mul, add, sub, fma } = builder.op;
  const x = clamped(builder, given);
  const k = rint(mul(x, Math.LOG2E));
  const r = add(...remainder(builder, x, k));
  return scaled(builder, fma(fma(higherTerms(builder, r), r, 1), r, 1), sub(k, -shift + 0));
}

export const exp = (builder: Builder, x: Value): Value => scaledExp(builder, x, 0);

/** exp of a pair. Its error before the last rounding is small enough that exact results come out exact. */
export function expOfPair(builder: Builder, [given, givenLow]: Pair): Value {
  const { rint, mul, add, fma, select, eq } = builder.op;
  const x = clamped(builder, given);
  const k = rint(mul(x, Math.LOG2E));
  const [high, low] = remainder(builder, x, k);
  const [r, rLow] = twoSum(builder, high, add(low, select(eq(x, given), givenLow, 0)));
  const [leading, error] = twoSum(builder, 1, r);
  const rest = fma(mul(r, r), higherTerms(builder, r, 1), fma(rLow, leading, error));
  return scaled(builder, add(leading, rest), k);
}

export function expm1(builder: Builder, given: Value): Value {
  const { rint, mul, add, sub, fma, select, lt, abs, eq, toI32, max } = builder.op;
  const format = formatOf(given);
  // Below this, the result rounds to -1.
  const x = max(clamped(builder, given), -40);
  // Taking k as 0 a little beyond ln 2 / 2 avoids cancellation in the last step.
  const k = select(lt(abs(x), 0.41), 0, rint(mul(x, Math.LOG2E)));
  const [high, low] = remainder(builder, x, k);
  const r = add(high, low);
  const small = add(high, fma(mul(r, r), higherTerms(builder, r, 1), low));
  // 2^k × small + 2^k - 1, of which half is computed where 2^k could overflow.
  const isLarge = lt(2, k);
  const scale = powerOfTwo(
    builder,
    toI32(select(isLarge, builder.op.min(sub(k, 1), format.bias), k)),
    format,
  );
  const sum = fma(scale, small, sub(scale, select(isLarge, 0.5, builder.constant(x.type, 1))));
  const overflows = lt(format.bias + 1, k);
  return select(eq(x, 0), x, select(overflows, Infinity, select(isLarge, add(sum, sum), sum)));
}
