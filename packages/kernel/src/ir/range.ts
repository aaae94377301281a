// Interval arithmetic on integers. It chooses between 32 and 64 bits, and removes checks that cannot fail.
import type { ElementType } from './ir.ts';

/** Both bounds are included. A bound that a double cannot hold exactly is infinite. */
export interface Range {
  readonly min: number;
  readonly max: number;
}

export const UNBOUNDED: Range = { min: -Infinity, max: Infinity };
export const I32_RANGE: Range = { min: -(2 ** 31), max: 2 ** 31 - 1 };

const RANGES: Partial<Record<ElementType, Range>> = {
  u8: { min: 0, max: 255 },
  u16: { min: 0, max: 65_535 },
  i32: I32_RANGE,
};

export const rangeOfType = (type: ElementType): Range => RANGES[type] ?? UNBOUNDED;

/** The smallest range that holds the numbers. */
export function spanning(...numbers: number[]): Range {
  const [min, max] = [Math.min(...numbers), Math.max(...numbers)];
  // Adding zero turns -0 into 0.
  return {
    min: Number.isSafeInteger(min) ? min + 0 : -Infinity,
    max: Number.isSafeInteger(max) ? max + 0 : Infinity,
  };
}

export const union = (a: Range, b: Range): Range => spanning(a.min, a.max, b.min, b.max);
export const contains = (outer: Range, inner: Range): boolean =>
  outer.min <= inner.min && inner.max <= outer.max;
export const isBelow = (a: Range, b: Range): boolean => a.max < b.min;
export const isAtMost = (a: Range, b: Range): boolean => a.max <= b.min;
export const isBounded = ({ min, max }: Range): boolean => Number.isFinite(min) && Number.isFinite(max);

/** The range of a function that takes its extremes at the corners of its operands' ranges. */
export function atCorners(apply: (a: number, b: number) => number): (a: Range, b: Range) => Range {
  return (a, b) =>
    spanning(apply(a.min, b.min), apply(a.min, b.max), apply(a.max, b.min), apply(a.max, b.max));
}
