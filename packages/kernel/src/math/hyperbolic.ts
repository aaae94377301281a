// The hyperbolic functions and their inverses. tanh serves both formats, and the others are for f64.
import type { Builder } from '../ir/builder.ts';
import type { Value } from '../ir/ir.ts';
import { exp, scaledExp } from './exponential.ts';
import { log, log1p } from './logarithm.ts';
import { factorial, formatOf, series, twoSum } from './precision.ts';

// The coefficients of x, x³, x⁵, … in tanh's Taylor series, which follow from tanh' = 1 - tanh².
const TANH_SERIES = [1];
for (let n = 1; n <= 21; n++) {
  const square = TANH_SERIES.reduce((sum, coefficient, k) => sum + coefficient * TANH_SERIES[n - 1 - k], 0);
  TANH_SERIES.push(-square / (2 * n + 1));
}

export function tanh(builder: Builder, x: Value): Value {
  const { abs, add, sub, mul, div, fma, lt, select, copySign } = builder.op;
  const [size, square] = [abs(x), mul(x, x)];
  const higher = series(builder, square, formatOf(x).isDouble ? 21 : 9, (n) => TANH_SERIES[n + 1]);
  const large = sub(1, div(2, add(exp(builder, add(size, size)), 1)));
  return copySign(select(lt(size, 0.625), fma(mul(size, square), higher, size), large), x);
}

export function sinh(builder: Builder, x: Value): Value {
  const { abs, sub, mul, div, fma, lt, select, copySign } = builder.op;
  const [size, square] = [abs(x), mul(x, x)];
  const higher = series(builder, square, 9, (n) => 1 / factorial(2 * n + 3));
  const half = scaledExp(builder, size, -1);
  return copySign(select(lt(size, 1), fma(mul(size, square), higher, size), sub(half, div(0.25, half))), x);
}

export function cosh(builder: Builder, x: Value): Value {
  const { abs, add, div } = builder.op;
  const half = scaledExp(builder, abs(x), -1);
  return add(half, div(0.25, half));
}

/** Past 2^28, x² ± 1 rounds to x², so asinh and acosh are both log(2x). Their usual forms would overflow. */
function unlessHuge(builder: Builder, x: Value, usual: Value): Value {
  const { select, lt, add } = builder.op;
  const isHuge = lt(2 ** 28, x);
  return select(
    isHuge,
    builder.when(isHuge, () => add(log(builder, x), Math.LN2)),
    usual,
  );
}

export function asinh(builder: Builder, x: Value): Value {
  const { abs, add, mul, div, fma, sqrt, copySign } = builder.op;
  const size = abs(x);
  const usual = log1p(
    builder,
    ...twoSum(builder, size, mul(size, div(size, add(sqrt(fma(size, size, 1)), 1)))),
  );
  return copySign(unlessHuge(builder, size, usual), x);
}

export function acosh(builder: Builder, x: Value): Value {
  const { sub, fma, sqrt, select, lt } = builder.op;
  const usual = log1p(builder, ...twoSum(builder, sub(x, 1), sqrt(fma(x, x, -1))));
  return select(lt(x, 1), Number.NaN, unlessHuge(builder, x, usual));
}

export function atanh(builder: Builder, x: Value): Value {
  const { abs, add, sub, mul, div, fma, select, lt, copySign } = builder.op;
  const size = abs(x);
  const [twice, rest] = [add(size, size), sub(1, size)];
  const ratio = select(lt(size, 0.5), fma(twice, div(size, rest), twice), div(twice, rest));
  return copySign(mul(log1p(builder, ratio), 0.5), x);
}
