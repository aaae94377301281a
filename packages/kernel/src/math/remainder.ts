// JavaScript's % on floats, which is exact.
import type { Builder } from '../ir/builder.ts';
import type { Value } from '../ir/ir.ts';
import { formatOf } from './precision.ts';

/** x mod y, for positive numbers whose quotient is small enough to be a whole number exactly. */
function shortRemainder(
  { op: { trunc, div, fma, neg, sub, select, lt } }: Builder,
  x: Value,
  y: Value,
): Value {
  const quotient = trunc(div(x, y));
  const remainder = fma(neg(quotient), y, x);
  // The division may have rounded up to a whole number.
  return select(lt(remainder, 0), fma(neg(sub(quotient, 1)), y, x), remainder);
}

/**
 * Long division, for finite positive numbers: takes off multiples of y until the quotient is below `radix`.
 */
function reduceLongQuotient(builder: Builder, x: Value, y: Value, radix: number): Value {
  const { mul, le } = builder.op;
  const rest = builder.variable(x.type, x);
  builder.doWhile(() => {
    const multiple = builder.variable(x.type, y);
    builder.doWhile(() => {
      const larger = mul(builder.read(multiple), radix);
      builder.write(multiple, larger);
      return le(mul(larger, radix), builder.read(rest));
    });
    builder.write(rest, shortRemainder(builder, builder.read(rest), builder.read(multiple)));
    return le(mul(y, radix), builder.read(rest));
  });
  return builder.read(rest);
}

export function fmod(builder: Builder, dividend: Value, divisor: Value): Value {
  const { abs, and, lt, le, mul, select, copySign } = builder.op;
  const [x, y] = [abs(dividend), abs(divisor)];
  const radix = 2 ** (formatOf(x).fractionBits - 1);
  const isLong = and(le(mul(y, radix), x), and(lt(0, y), lt(x, Infinity)));
  const reduced = select(
    isLong,
    builder.when(isLong, () => reduceLongQuotient(builder, x, y, radix)),
    x,
  );
  return select(lt(x, y), dividend, copySign(shortRemainder(builder, reduced, y), dividend));
}
