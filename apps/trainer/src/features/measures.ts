// Formulas that several built-in features share.
import type { Config } from '../config/schema.ts';
import type { Book } from './book.ts';
import type { Feature, Past, Usual } from './past.ts';

/** The settings that features depend on. */
export type FeatureSettings = Config['features'];

/** A feature with its name. If it is `mirrored`, it is computed on the mirrored book. */
export interface Definition {
  readonly name: string;
  readonly compute: Feature;
  readonly mirrored?: boolean;
}

/** A formula about bids, and the same about asks, which are the mirrored book's bids. */
export function bothSides(name: string, compute: Feature): Definition[] {
  return [
    { name: `bid${name}`, compute },
    { name: `ask${name}`, compute, mirrored: true },
  ];
}

/** A ratio to nothing is 0, and none overflows a float. */
export const ratio = (value: number, unit: number): number =>
  unit > 0 ? Math.min(Math.max(value / unit, -1e30), 1e30) : 0;

/** The logarithm of a ratio, or 0 if it has none. */
export function logRatio(value: number, unit: number): number {
  const quotient = ratio(value, unit);
  return Math.log(quotient > 0 ? quotient : 1);
}

/** The mean size at the best bid and ask. */
export const bestSize = (book: Book): number => (book.bidSize[0] + book.askSize[0]) / 2;

/** The spread. A locked book counts as half a tick wide, so that it has a logarithm. */
export const width = (book: Book): number => Math.max(book.spread, 0.5);

/** The mid's change since the snapshot before. */
export const midChange = (book: Book, past: Past): number => book.mid - past.book.mid;

/** How each of `past.usual` is computed. */
export function usualFeatures({
  slowSpan: snapshots,
  sigmaFloor,
}: FeatureSettings): Record<keyof Usual, Feature> {
  return {
    size: (book, past) => past.average(bestSize(book), { snapshots }),
    spread: (book, past) => past.average(width(book), { snapshots }),
    volatility: (book, past) =>
      sigmaFloor + Math.sqrt(past.average(midChange(book, past) ** 2, { snapshots })),
  };
}

/** The two features that say what regime the market is in, which also weighs its rows in the losses. */
export function regimeFeatures({
  fastSpan,
  trendSpan,
}: FeatureSettings): Record<'agitation' | 'efficiency', Feature> {
  return {
    agitation: (book, past) =>
      Math.sqrt(past.average(midChange(book, past) ** 2, { snapshots: fastSpan })) / past.usual.volatility,
    efficiency: (book, past) => {
      const drift = past.average(midChange(book, past), { snapshots: trendSpan });
      const travel = past.average(Math.abs(midChange(book, past)), { snapshots: trendSpan });
      return Math.min(ratio(Math.abs(drift), travel), 1);
    },
  };
}
