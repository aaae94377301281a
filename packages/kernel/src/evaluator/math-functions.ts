// All of `Math`. With arguments that are known while compiling, JavaScript's own function gives the result.
import type { OperationName } from '../ir/operations.ts';
import { type Arithmetic, isWhole } from './arithmetic.ts';
import { roundToF32 } from './arrays.ts';
import type { Context } from './context.ts';
import { toNumeric } from './operators.ts';
import type { Builtin, Numeric } from './terms.ts';

type Rule = (math: Arithmetic, operands: Numeric[], context: Context) => Numeric;

// biome-ignore format: one line for each family
const SAME_AS_OPERATION = [
  'sqrt', 'cbrt', 'exp', 'expm1', 'log', 'log1p', 'log2', 'log10',
  'sin', 'cos', 'tan', 'asin', 'acos', 'atan', 'atan2',
  'sinh', 'cosh', 'tanh', 'asinh', 'acosh', 'atanh',
] as const satisfies OperationName[];

const RULES: Partial<Record<keyof Math, Rule>> = {
  ...Object.fromEntries(
    SAME_AS_OPERATION.map((name): [string, Rule] => [
      name,
      (math, operands) => math.apply(name, ...operands),
    ]),
  ),
  abs: (math, [x]) => math.abs(x),
  floor: (math, [x]) => math.round('floor', x),
  ceil: (math, [x]) => math.round('ceil', x),
  trunc: (math, [x]) => math.round('trunc', x),
  // Halves go up. Adding a half and rounding down would be wrong just below a half.
  round(math, [x]) {
    if (isWhole(x)) return x;
    const above = math.apply('ceil', x);
    return math.select(
      math.compare('lt', x, math.apply('sub', above, 0.5)),
      math.apply('sub', above, 1),
      above,
    );
  },
  sign: (math, [x]) =>
    math.select(
      math.compare('lt', 0, x),
      1,
      math.select(math.compare('lt', x, 0), -1, isWhole(x) ? 0 : math.apply('trunc', x)),
    ),
  min: (math, operands) => operands.reduce((a, b) => math.combine('min', a, b)),
  max: (math, operands) => operands.reduce((a, b) => math.combine('max', a, b)),
  hypot: (math, [first, ...others]) => others.reduce((a, b) => math.apply('hypot', a, b), math.abs(first)),
  pow: (math, [base, exponent]) => math.power(base, exponent),
  fround: (_, [x], context) => roundToF32(context, x),
  imul: (math, [a, b], { builder }) => builder.op.mul(math.toInt32(a), math.toInt32(b)),
  clz32: (math, [x], { builder }) => builder.op.clz(math.toInt32(x)),
};

const TAKE_ANY_NUMBER = ['min', 'max', 'hypot'];

export const MATH_FUNCTIONS = Object.entries(RULES).map(([name, rule]): [unknown, Builtin['call']] => {
  const original = Reflect.get(Math, name) as (...operands: number[]) => number;
  return [
    original,
    (context, parameters) => {
      // As a callback of `map`, a function also gets the index and the array.
      const used = TAKE_ANY_NUMBER.includes(name)
        ? parameters
        : Array.from({ length: original.length }, (_, index) => parameters[index]);
      const operands = used.map((term) => toNumeric(context, term));
      return operands.every((operand) => typeof operand === 'number')
        ? original(...operands)
        : rule(context.math, operands, context);
    },
  ];
});
