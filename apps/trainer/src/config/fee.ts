import { z } from 'zod';

/** Price units per unit traded, or basis points of the value traded, such as `0.5bp`. */
export type Fee = number | `${number}bp`;

/** Basis points in a whole. */
export const BASIS_POINTS = 10_000;

const IN_BASIS_POINTS = /^\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) *bps?\s*$/i;

/** Whether some text is a number of basis points. */
export function isBasisPoints(text: string): boolean {
  return IN_BASIS_POINTS.test(text);
}

const basisPoints = z
  .string()
  .regex(IN_BASIS_POINTS)
  .transform(Number.parseFloat)
  .refine((points) => points <= BASIS_POINTS)
  .transform((points): Fee => (points === 0 ? 0 : `${points}bp`));

/** Checks a fee, and gives each amount one spelling. */
export const feeSchema = z.union([z.number().min(0).max(1e9), basisPoints], {
  error: 'expected a price from 0 to 1e9, or basis points up to 10,000, such as "0.5bp"',
});

/** A fee as a fixed price per unit, and a share of the value traded. One of the two is 0. */
export function feeParts(fee: Fee): { readonly fixed: number; readonly rate: number } {
  if (typeof fee === 'number') return { fixed: fee, rate: 0 };
  return { fixed: 0, rate: Number.parseFloat(fee) / BASIS_POINTS };
}
