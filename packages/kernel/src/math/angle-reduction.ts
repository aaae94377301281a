// Writes an angle as a whole number of quarter turns plus a remainder of at most π/4.
import type { Builder } from '../ir/builder.ts';
import type { Table, Value } from '../ir/ir.ts';
import {
  exponentField,
  formatOf,
  HALF_PI,
  multiplyPairs,
  type Pair,
  partsOf,
  twoProduct,
  twoSum,
} from './precision.ts';

export interface ReducedAngle {
  /** An i32, of which only the lowest two bits matter. */
  readonly quadrant: Value;
  readonly remainder: Pair;
}

export function reduceAngle(builder: Builder, x: Value): ReducedAngle {
  const { select, le, abs } = builder.op;
  return builder.once(`angle ${x.id}`, () => {
    const { isDouble } = formatOf(x);
    const isLarge = le(2 ** (isDouble ? LARGE_F64 : LARGE_F32), abs(x));
    const small = reduceSmall(builder, x);
    const large = builder.when(isLarge, () => (isDouble ? reduceLargeF64 : reduceLargeF32)(builder, x));
    const [high, low] = small.remainder.map((part, index) => select(isLarge, large.remainder[index], part));
    return { quadrant: select(isLarge, large.quadrant, small.quadrant), remainder: [high, low] };
  });
}

/** Cody and Waite's method: subtracts the multiple of π/2 in three parts. */
function reduceSmall(builder: Builder, x: Value): ReducedAngle {
  const { rint, mul, fma, sub, toI32 } = builder.op;
  const [high, middle, low] = partsOf(HALF_PI, formatOf(x));
  const k = rint(mul(x, 2 / Math.PI));
  const exact = fma(k, -high, x);
  // Not fused: only with a rounded product is `exact - rounded` exact, which the low part relies on.
  const rounded = sub(exact, mul(k, middle));
  return { quadrant: toI32(k), remainder: [rounded, fma(k, -low, fma(k, -middle, sub(exact, rounded)))] };
}

// From these powers of two on, Payne and Hanek's method takes over. A large angle is a whole number times
// 2^e, and whole turns do not matter, so its quarter turns are that number times (2^e × 2/π mod 4), which is
// in a table.
const LARGE_F32 = 15;
const LARGE_F64 = 28;

const PI_BITS = 1300n;
let twoOverPi: bigint | undefined;

/** 2^PI_BITS × atan(1 / n). */
function arctangentOfInverse(n: bigint): bigint {
  let sum = 0n;
  for (let power = (1n << PI_BITS) / n, odd = 1n; power !== 0n; power /= -n * n, odd += 2n)
    sum += power / odd;
  return sum;
}

/** 2^exponent × 2/π mod 4, cut into numbers with the given counts of bits. */
function quarterTurnsOf(exponent: number, widths: readonly number[]): number[] {
  // Machin's formula.
  twoOverPi ??= (2n << (2n * PI_BITS)) / (16n * arctangentOfInverse(5n) - 4n * arctangentOfInverse(239n));
  const fixedPoint = twoOverPi << BigInt(exponent);
  let lowestBit = 2;
  return widths.map((width) => {
    lowestBit -= width;
    return Number(BigInt.asUintN(width, fixedPoint >> (PI_BITS + BigInt(lowestBit)))) * 2 ** lowestBit;
  });
}

function lazyTable(rows: number, rowOf: (row: number) => number[]): () => Table {
  let table: Table | undefined;
  return () => {
    table ??= {
      space: 'table',
      element: 'f64',
      values: Array.from({ length: rows }, (_, row) => rowOf(row)).flat(),
    };
    return table;
  };
}

// One row for each exponent. The first part has 29 bits, so its product with an f32 is exact in f64.
const tableF32 = lazyTable(129 - LARGE_F32, (row) => {
  const exponent = row + LARGE_F32 - 23;
  return quarterTurnsOf(exponent, [29, 53]).map((part) => part * 2 ** -exponent);
});

function reduceLargeF32(builder: Builder, angle: Value): ReducedAngle {
  const { toF64, toF32, toI32, mul, sub, add, fma, rint } = builder.op;
  const index = mul(sub(exponentField(builder, angle), 127 + LARGE_F32), 2);
  const [x, high, low] = [
    toF64(angle),
    builder.load(tableF32(), index),
    builder.load(tableF32(), add(index, 1)),
  ];
  const exact = mul(x, high);
  const k = rint(fma(x, low, exact));
  const remainder = mul(fma(x, low, sub(exact, k)), Math.PI / 2);
  return {
    quadrant: toI32(k),
    remainder: [toF32(remainder), toF32(sub(remainder, toF64(toF32(remainder))))],
  };
}

// One row for every 16 exponents: 2^-e, and then four parts.
const FIRST_EXPONENT_F64 = LARGE_F64 - 52;
const tableF64 = lazyTable(63, (row) => {
  const exponent = 16 * row + FIRST_EXPONENT_F64;
  return [2 ** -exponent, ...quarterTurnsOf(exponent, [53, 53, 53, 53])];
});

function reduceLargeF64(builder: Builder, x: Value): ReducedAngle {
  const { toI32, mul, sub, add, fma, rint, shr } = builder.op;
  const index = mul(shr(sub(exponentField(builder, x), 1023 + LARGE_F64), 4), 5);
  const [scale, ...parts] = [0, 1, 2, 3, 4].map((column) => builder.load(tableF64(), add(index, column)));
  let turns = builder.constant('f64', 0);
  let fraction: Pair = [turns, turns];
  for (const term of parts.flatMap((part) => twoProduct(builder, mul(x, scale), part))) {
    const [sum, error] = twoSum(builder, fraction[0], fma(rint(mul(term, 0.25)), -4, term));
    turns = add(turns, rint(sum));
    fraction = twoSum(builder, sub(sum, rint(sum)), add(fraction[1], error));
  }
  return { quadrant: toI32(turns), remainder: multiplyPairs(builder, fraction, HALF_PI) };
}
