import { z } from 'zod';

const DAYS = /^(\d{4}-\d\d-\d\d)(?:\.\.(\d{4}-\d\d-\d\d))?$/;

/** The first and the last of some trading days, as YYYYMMDD. They are written `2024-07-01..2024-07-05`, or as one day. */
export function daysOf(text: string): { first: number; last: number } {
  const [, first = '', last = first] = DAYS.exec(text) ?? [];
  const numberOf = (day: string): number =>
    z.iso.date().safeParse(day).success ? Number(day.replaceAll('-', '')) : Number.NaN;
  return { first: numberOf(first), last: numberOf(last) };
}

/** Checks a range of days. TOML dates need no quotes. */
export const daysSchema = z
  .union([z.string(), z.date().transform((date) => date.toISOString())])
  .refine(
    (text) => daysOf(text).first <= daysOf(text).last,
    'expected a day, or a first and a last one, such as 2024-07-01..2024-07-05',
  );
