// Sine, cosine and tangent, from Taylor series on the reduced angle.
import type { Builder } from '../ir/builder.ts';
import type { Value } from '../ir/ir.ts';
import { reduceAngle } from './angle-reduction.ts';
import { dividePairs, factorial, formatOf, type Pair, series, twoSum } from './precision.ts';

/** The sine and cosine of a reduced angle, each as its leading term and the rest. */
function sineAndCosine(builder: Builder, [r, low]: Pair): { sine: Pair; cosine: Pair } {
  const { mul, fma, neg } = builder.op;
  const terms = formatOf(r).isDouble ? 8 : 4;
  const square = mul(r, r);
  const odd = series(builder, square, terms, (n) => -((-1) ** n) / factorial(2 * n + 3));
  const even = series(builder, square, terms + 1, (n) => -((-1) ** n) / factorial(2 * n + 2));
  return {
    sine: [r, fma(mul(r, square), odd, low)],
    cosine: [builder.constant(r.type, 1), fma(square, even, mul(neg(r), low))],
  };
}

/** sin(x + quarterTurns × π/2). */
function turnedSine(builder: Builder, x: Value, quarterTurns: number): Value {
  const { add, and, eq, select, neg } = builder.op;
  const { quadrant, remainder } = reduceAngle(builder, x);
  const { sine, cosine } = sineAndCosine(builder, remainder);
  const hasBit = (bit: number): Value => eq(and(add(quadrant, quarterTurns), bit), bit);
  const value = select(hasBit(1), add(...cosine), add(...sine));
  return select(hasBit(2), neg(value), value);
}

const keepingZero = ({ op: { select, eq } }: Builder, x: Value, result: Value): Value =>
  select(eq(x, 0), x, result);

export const sin = (builder: Builder, x: Value): Value => keepingZero(builder, x, turnedSine(builder, x, 0));
export const cos = (builder: Builder, x: Value): Value => turnedSine(builder, x, 1);

export function tan(builder: Builder, x: Value): Value {
  const { add, and, eq, select, neg } = builder.op;
  const { quadrant, remainder } = reduceAngle(builder, x);
  const parts = sineAndCosine(builder, remainder);
  const [sine, cosine] = [twoSum(builder, ...parts.sine), twoSum(builder, ...parts.cosine)];
  const isOdd = eq(and(quadrant, 1), 1);
  const choose = (a: Pair, b: Pair): Pair => [select(isOdd, a[0], b[0]), select(isOdd, a[1], b[1])];
  const ratio = add(...dividePairs(builder, choose(cosine, sine), choose(sine, cosine)));
  return keepingZero(builder, x, select(isOdd, neg(ratio), ratio));
}
