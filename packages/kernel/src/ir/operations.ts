// Every operation, with all of its rules. A primitive has PTX, and a line in native/arithmetic.cc. Any other
// operation expands into primitives, once it has been differentiated. All float primitives are correctly
// rounded, so the two back ends give the same bits.
import { exp, expm1 } from '../math/exponential.ts';
import { acosh, asinh, atanh, cosh, sinh, tanh } from '../math/hyperbolic.ts';
import { acos, asin, atan, atan2 } from '../math/inverse-trigonometric.ts';
import { log, log1p, log2, log10 } from '../math/logarithm.ts';
import { cbrt, hypot, pow } from '../math/power.ts';
import { inDoublePrecision } from '../math/precision.ts';
import { fmod } from '../math/remainder.ts';
import { cos, sin, tan } from '../math/trigonometric.ts';
import type { Builder, Operand, Operators } from './builder.ts';
import { isConstant, isFloat, isInteger, type Type, type Value } from './ir.ts';
import {
  bitwise,
  convertedTo,
  extreme,
  type PtxRule,
  ptxType,
  rounded,
  roundedToWhole,
  shift,
  typed,
  withoutFusing,
} from './ptx-rules.ts';
import { atCorners, isAtMost, isBelow, type Range, spanning, UNBOUNDED, union } from './range.ts';

// biome-ignore format: one line for each family
export type OperationName =
  | 'add' | 'sub' | 'mul' | 'div' | 'fma' | 'neg' | 'abs' | 'min' | 'max' | 'sqrt' | 'copySign'
  | 'floor' | 'ceil' | 'trunc' | 'rint'
  | 'quotient' | 'remainder' | 'mulHigh' | 'and' | 'or' | 'xor' | 'not' | 'shl' | 'shr' | 'clz'
  | 'lt' | 'le' | 'eq' | 'select'
  | 'toF32' | 'toF64' | 'toI32' | 'toI64' | 'toF16' | 'fromF16' | 'bitCast'
  | 'exp' | 'expm1' | 'log' | 'log1p' | 'log2' | 'log10' | 'pow' | 'cbrt' | 'hypot' | 'fmod'
  | 'sin' | 'cos' | 'tan' | 'asin' | 'acos' | 'atan' | 'atan2'
  | 'sinh' | 'cosh' | 'tanh' | 'asinh' | 'acosh' | 'atanh'
  | 'stopGradient' | 'chain';

/** A partial derivative, or a function that applies one to a gradient where a product would not do. */
type PartialDerivative = Operand | ((gradient: Value) => Value);

/** An operation's type is that of its last operand. */
export interface Operation {
  /** The type of the result, where it differs. */
  readonly result?: (type: Type) => Type;
  readonly ptx?: PtxRule;
  readonly expand?: (builder: Builder, ...operands: Value[]) => Value;
  /** The partial derivative by each operand. Without this rule, all are 0. */
  readonly partials?: (op: Operators, operands: readonly Value[], result: Value) => PartialDerivative[];
  /** Bounds on an integer result, if nothing overflows. */
  readonly range?: (...operands: Range[]) => Range;
  /** Whether an integer result can overflow, in which case it wraps around. */
  readonly wraps?: boolean;
  /** A cheaper way to get exactly the same result, if there is one. */
  readonly simplify?: (builder: Builder, ...operands: Value[]) => Value | undefined;
}

const isNegationOf = (a: Value, b: Value): boolean =>
  a.kind === 'compute' && a.operation === 'not' && a.operands[0] === b;
const isPowerOfTwo = (value: number): boolean => 2 ** Math.round(Math.log2(value)) === value;

/**
 * The gradient for an operand of min or max. A tie splits it evenly, so that a smooth function which is built from
 * them, such as the stable form of softplus, has its true slope there.
 */
function shareUnless({ select, eq, mul }: Operators, loses: Value, a: Value, b: Value): PartialDerivative {
  return (gradient) => select(loses, 0, select(eq(a, b), mul(gradient, 0.5), gradient));
}

function withoutIdentity(identity: number, a: Value, b: Value): Value | undefined {
  if (isConstant(b, identity)) return a;
  return isConstant(a, identity) ? b : undefined;
}

type RangeTest = (a: Range, b: Range) => boolean;

function comparison(mnemonic: string, alwaysHolds: RangeTest, neverHolds: RangeTest): Operation {
  return {
    result: () => 'bool',
    ptx: typed(`setp.${mnemonic}`),
    simplify(builder, a, b) {
      if (!isInteger(a.type)) return undefined;
      if (alwaysHolds(a.range, b.range)) return builder.constant('bool', true);
      return neverHolds(a.range, b.range) ? builder.constant('bool', false) : undefined;
    },
  };
}

// `dominant` is the operand that decides the result alone: false for `and`, and true for `or`.
function logical(dominant: 0 | 1): Operation['simplify'] {
  return (builder, a, b) => {
    if (a.type !== 'bool') return undefined;
    if (isConstant(a, dominant) || isConstant(b, dominant) || isNegationOf(a, b) || isNegationOf(b, a)) {
      return builder.constant('bool', dominant);
    }
    if (isConstant(a) || a === b) return b;
    return isConstant(b) ? a : undefined;
  };
}

function conversion(to: Type): Operation {
  return {
    result: () => to,
    ptx: convertedTo(to),
    partials: () => [1],
    range: (operand) => operand,
    wraps: to === 'i32',
    simplify(builder, value) {
      if (value.type === to) return value;
      if (isConstant(value) && isFloat(to)) return builder.constant(to, value.value);
      if (value.kind !== 'compute') return undefined;
      const [first, ...choices] = value.operands;
      if (value.operation === 'toI64' && first.type === 'i32') return builder.convert(first, to);
      if (value.operation !== 'select' || !choices.every((choice) => isConstant(choice))) return undefined;
      return builder.op.select(first, ...choices.map((choice) => builder.convert(choice, to)));
    },
  };
}

export const OPERATIONS: Record<OperationName, Operation> = {
  // Arithmetic

  add: {
    ptx: rounded('add'),
    partials: () => [1, 1],
    range: (a, b) => spanning(a.min + b.min, a.max + b.max),
    wraps: true,
    // A float plus zero is not always the same float: -0 + 0 is 0.
    simplify: (_, a, b) => (isInteger(a.type) ? withoutIdentity(0, a, b) : undefined),
  },
  sub: {
    ptx: rounded('sub'),
    partials: () => [1, -1],
    range: (a, b) => spanning(a.min - b.max, a.max - b.min),
    wraps: true,
    simplify: (_, a, b) => (isConstant(b, 0) ? a : undefined),
  },
  mul: {
    ptx: rounded('mul', 'mul.lo'),
    partials: (_, [a, b]) => [b, a],
    range: atCorners((a, b) => (a === 0 || b === 0 ? 0 : a * b)),
    wraps: true,
    simplify: (_, a, b) => withoutIdentity(1, a, b),
  },
  div: {
    ptx: rounded('div'),
    partials: ({ div, neg }, [, b], result) => [div(1, b), neg(div(result, b))],
    simplify: ({ op }, a, b) =>
      isConstant(b) && isPowerOfTwo(b.value) && Math.abs(Math.log2(b.value)) < 100
        ? op.mul(a, 1 / b.value)
        : undefined,
  },
  fma: { ptx: rounded('fma'), partials: (_, [a, b]) => [b, a, 1] },
  neg: { ptx: typed('neg'), partials: () => [-1], range: (a) => spanning(-a.min, -a.max), wraps: true },
  abs: {
    ptx: typed('abs'),
    partials: ({ select, lt }, [x]) => [select(lt(0, x), 1, select(lt(x, 0), -1, x))],
  },
  min: {
    ptx: extreme('min'),
    partials: (op, [a, b]) => [shareUnless(op, op.lt(b, a), a, b), shareUnless(op, op.lt(a, b), a, b)],
    range: atCorners(Math.min),
  },
  max: {
    ptx: extreme('max'),
    partials: (op, [a, b]) => [shareUnless(op, op.lt(a, b), a, b), shareUnless(op, op.lt(b, a), a, b)],
    range: atCorners(Math.max),
  },
  sqrt: { ptx: rounded('sqrt'), partials: ({ div }, _, result) => [div(0.5, result)] },
  // The first operand's magnitude with the second's sign. The back ends do not agree on the sign of a NaN.
  copySign: { ptx: (type) => `copysign.${type} $0, $2, $1;` },
  floor: { ptx: roundedToWhole('rmi') },
  ceil: { ptx: roundedToWhole('rpi') },
  trunc: { ptx: roundedToWhole('rzi') },
  // To the nearest whole number, with ties to even.
  rint: { ptx: roundedToWhole('rni') },

  // Integers and booleans

  // Rounded toward zero. The divisor must be positive.
  quotient: {
    ptx: typed('div'),
    range: atCorners((a, b) => (Number.isFinite(a) ? Math.trunc(a / Math.max(b, 1)) : a)),
  },
  // With the sign of the dividend. The divisor must not be zero.
  remainder: {
    ptx: typed('rem'),
    range(a, b) {
      const largest = Math.max(-b.min, b.max, 1) - 1;
      return spanning(Math.max(Math.min(a.min, 0), -largest), Math.min(Math.max(a.max, 0), largest));
    },
  },
  // The upper half of the product: unsigned for i32, as Philox needs, and signed for i64.
  mulHigh: { ptx: (type) => (type === 'i32' ? 'mul.hi.u32' : 'mul.hi.s64') },
  and: {
    ptx: bitwise('and'),
    range(...operands) {
      const masks = operands.filter(({ min }) => min >= 0).map(({ max }) => max);
      return masks.length > 0 ? spanning(0, Math.min(...masks)) : UNBOUNDED;
    },
    simplify: logical(0),
  },
  or: { ptx: bitwise('or'), simplify: logical(1) },
  xor: { ptx: bitwise('xor') },
  not: {
    ptx: bitwise('not'),
    simplify(builder, a) {
      if (a.type === 'bool' && isConstant(a)) return builder.constant('bool', !a.value);
      return a.kind === 'compute' && a.operation === 'not' ? a.operands[0] : undefined;
    },
  },
  // The count of a shift must be below the width of the type.
  shl: { ptx: shift(bitwise('shl')) },
  shr: {
    ptx: shift(typed('shr')),
    range: (a, count) =>
      count.min === count.max ? atCorners((x, n) => Math.floor(x / 2 ** n))(a, count) : union(a, spanning(0)),
  },
  clz: { ptx: bitwise('clz'), range: () => spanning(0, 32) },

  // Comparisons

  lt: comparison('lt', isBelow, (a, b) => isAtMost(b, a)),
  le: comparison('le', isAtMost, (a, b) => isBelow(b, a)),
  eq: comparison(
    'eq',
    (a, b) => isAtMost(a, b) && isAtMost(b, a),
    (a, b) => isBelow(a, b) || isBelow(b, a),
  ),
  select: {
    ptx: (type) => withoutFusing(type, `selp.${ptxType(type)} $0, $2, $3, $1;`),
    partials: ({ select }, [condition]) => [
      0,
      (gradient) => select(condition, gradient, 0),
      (gradient) => select(condition, 0, gradient),
    ],
    range: (_, a, b) => union(a, b),
    simplify({ op: { and, or, not } }, condition, a, b) {
      if (a === b) return a;
      if (isConstant(condition)) return condition.value ? a : b;
      if (a.type !== 'bool') return undefined;
      if (isConstant(a, 1) || a === condition) return or(condition, b);
      return isConstant(b, 1)
        ? or(not(condition), a)
        : or(and(condition, a), b === condition ? false : and(not(condition), b));
    },
  },

  // Conversions. A float becomes an integer by rounding toward zero, and must be in range.

  toF32: conversion('f32'),
  toF64: conversion('f64'),
  toI32: conversion('i32'),
  toI64: conversion('i64'),
  // Between f32 and the bits of an f16.
  toF16: {
    result: () => 'i32',
    ptx: () => '{ .reg .b16 half; cvt.rn.f16.f32 half, $1; cvt.u32.u16 $0, half; }',
  },
  fromF16: {
    result: () => 'f32',
    ptx: () => '{ .reg .b16 half; cvt.u16.u32 half, $1; cvt.f32.f16 $0, half; }',
  },
  // Between a float and the integer of the same width.
  bitCast: {
    result: (type) => (isFloat(type) ? type.replace('f', 'i') : type.replace('i', 'f')) as Type,
    ptx: bitwise('mov'),
  },

  // The math library

  exp: { expand: exp, partials: (_, __, result) => [result] },
  expm1: { expand: expm1, partials: ({ exp }, [x]) => [exp(x)] },
  log: { expand: log, partials: ({ div }, [x]) => [div(1, x)] },
  log1p: { expand: log1p, partials: ({ div, add }, [x]) => [div(1, add(x, 1))] },
  log2: { expand: inDoublePrecision(log2), partials: ({ div }, [x]) => [div(Math.LOG2E, x)] },
  log10: { expand: inDoublePrecision(log10), partials: ({ div }, [x]) => [div(Math.LOG10E, x)] },
  pow: {
    expand: inDoublePrecision(pow),
    partials: ({ chain, pow, sub, log }, [base, exponent], result) => [
      chain(exponent, pow(base, sub(exponent, 1))),
      chain(result, log(base)),
    ],
  },
  cbrt: {
    expand: inDoublePrecision(cbrt),
    partials: ({ div, mul }, _, result) => [div(1 / 3, mul(result, result))],
  },
  hypot: {
    expand: inDoublePrecision(hypot),
    partials: ({ select, eq, div }, operands, result) =>
      operands.map((x) => select(eq(result, 0), 0, div(x, result))),
  },
  fmod: {
    expand: fmod,
    partials: ({ rint, div, sub }, [a, b], result) => [1, rint(div(sub(result, a), b))],
  },
  sin: { expand: sin, partials: ({ cos }, [x]) => [cos(x)] },
  cos: { expand: cos, partials: ({ neg, sin }, [x]) => [neg(sin(x))] },
  tan: { expand: inDoublePrecision(tan), partials: ({ fma }, _, result) => [fma(result, result, 1)] },
  asin: {
    expand: inDoublePrecision(asin),
    partials: ({ div, sqrt, fma, neg }, [x]) => [div(1, sqrt(fma(neg(x), x, 1)))],
  },
  acos: {
    expand: inDoublePrecision(acos),
    partials: ({ div, sqrt, fma, neg }, [x]) => [div(-1, sqrt(fma(neg(x), x, 1)))],
  },
  atan: { expand: inDoublePrecision(atan), partials: ({ div, fma }, [x]) => [div(1, fma(x, x, 1))] },
  atan2: {
    expand: inDoublePrecision(atan2),
    partials: ({ div, neg, hypot }, [y, x]) =>
      [x, neg(y)].map((side) => div(div(side, hypot(x, y)), hypot(x, y))),
  },
  sinh: { expand: inDoublePrecision(sinh), partials: ({ cosh }, [x]) => [cosh(x)] },
  cosh: { expand: inDoublePrecision(cosh), partials: ({ sinh }, [x]) => [sinh(x)] },
  tanh: { expand: tanh, partials: ({ fma, neg }, _, result) => [fma(neg(result), result, 1)] },
  asinh: { expand: inDoublePrecision(asinh), partials: ({ div, hypot }, [x]) => [div(1, hypot(x, 1))] },
  acosh: {
    expand: inDoublePrecision(acosh),
    partials: ({ div, mul, sqrt, sub, add }, [x]) => [div(1, mul(sqrt(sub(x, 1)), sqrt(add(x, 1))))],
  },
  atanh: {
    expand: inDoublePrecision(atanh),
    partials: ({ div, fma, neg }, [x]) => [div(1, fma(neg(x), x, 1))],
  },

  // Gradients

  stopGradient: { expand: (_, x) => x },
  // A gradient times a partial derivative. A zero gradient stays zero even if the partial is NaN or infinite,
  // so a value that was computed but not used adds nothing.
  chain: {
    expand({ op: { select, eq, mul } }, gradient, partial) {
      const isSafe = isConstant(partial)
        ? Number.isFinite(partial.value)
        : isConstant(gradient) && gradient.value !== 0;
      return isSafe ? mul(gradient, partial) : select(eq(gradient, 0), 0, mul(gradient, partial));
    },
  },
};

/** Appends an operation as primitives. */
export function expandOperation(
  builder: Builder,
  operation: OperationName,
  operands: readonly Value[],
): Value {
  return OPERATIONS[operation].expand?.(builder, ...operands) ?? builder.op[operation](...operands);
}
