import { z } from 'zod';

/** How far ahead to forecast: a number of snapshots, or a time such as `100ms`. */
export type Horizon = number | `${number}${keyof typeof UNITS}`;

/** Nanoseconds in each unit, from the largest. */
const UNITS = { s: 1e9, ms: 1e6, us: 1e3, ns: 1 } as const;
const TIME = /^\s*(\d+\.?\d*|\.\d+) *(s|ms|us|µs|ns)\s*$/i;
const MAX_SNAPSHOTS = 1_000_000;
const MAX_NANOSECONDS = 86_400e9;

/** Whether some text is a time with its unit. */
export const isTime = (text: string): boolean => TIME.test(text);

/** A horizon in time, in nanoseconds. It is 0 for a horizon in snapshots. */
export function nanosecondsOf(horizon: number | string): number {
  const [, amount = 0, unit = 'ns'] = TIME.exec(String(horizon).toLowerCase()) ?? [];
  return Math.round(Number(amount) * UNITS[unit.replace('µ', 'u') as 'us']);
}

/** A horizon in snapshots. It is 0 for a horizon in time. */
export const snapshotsOf = (horizon: Horizon): number => (typeof horizon === 'number' ? horizon : 0);

/** The longest horizon of each kind, or 0 if there is none. */
export function longestOf(horizons: readonly Horizon[]): { snapshots: number; nanoseconds: number } {
  return {
    snapshots: Math.max(...horizons.map(snapshotsOf)),
    nanoseconds: Math.max(...horizons.map(nanosecondsOf)),
  };
}

function spell(nanoseconds: number): Horizon {
  const [unit, size] = Object.entries(UNITS).find(([, each]) => nanoseconds % each === 0) ?? ['ns', 1];
  return `${nanoseconds / size}${unit}` as Horizon;
}

const time = z
  .string()
  .transform(nanosecondsOf)
  .refine((nanoseconds) => nanoseconds >= 1 && nanoseconds <= MAX_NANOSECONDS)
  .transform(spell);

const error = 'expected 1 to 1,000,000 snapshots, or a time of up to a day, such as "100ms" or "5s"';

/** Checks horizons, gives each one spelling, and sorts them: those in snapshots, and then those in time. */
export const horizonsSchema = z
  .array(z.union([z.int().min(1, error).max(MAX_SNAPSHOTS, error), time], { error }))
  .min(1)
  .max(16)
  .transform((horizons): Horizon[] =>
    [...new Set(horizons)].sort(
      (a, b) => nanosecondsOf(a) - nanosecondsOf(b) || snapshotsOf(a) - snapshotsOf(b),
    ),
  );
