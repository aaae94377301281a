import { sum } from './describe.ts';

/** What a ranking finds in some consecutive rows of one book, at one horizon. */
export interface RankedRows {
  /** One past the last of them, counted in their book. */
  readonly end: number;
  /** The rows after which the mid rose, and fell. */
  readonly ups: number;
  readonly downs: number;
  /** For each of those rows, how many of the book's rows of the other direction it is ranked correctly against, with ties as halves. */
  readonly upWins: number;
  readonly downWins: number;
  /** What betting on the forecasts won. */
  readonly bets: number;
}

/** An AUC, with the number of rows that it was taken on. */
export interface WeightedAuc {
  readonly auc: number | null;
  readonly movedRows: number;
}

/** One book's AUC at one horizon: the chance that a rise is scored above a fall, or null unless both occur. */
export function bookAuc(pieces: readonly RankedRows[]): WeightedAuc & Pick<RankedRows, 'ups' | 'downs'> {
  let [ups, downs, wins] = [0, 0, 0];
  for (const piece of pieces) {
    ups += piece.ups;
    downs += piece.downs;
    wins += piece.upWins;
  }
  const hasBoth = ups > 0 && downs > 0;
  return { auc: hasBoth ? wins / (ups * downs) : null, movedRows: hasBoth ? ups + downs : 0, ups, downs };
}

/** The mean of several AUCs, each weighted by its rows. */
export function meanAuc(parts: readonly WeightedAuc[]): number | null {
  const rows = sum(parts.map((part) => part.movedRows));
  return rows > 0 ? sum(parts.map(({ auc, movedRows }) => (auc ?? 0) * movedRows)) / rows : null;
}

/** A forecast's ranked rows: by horizon, then by book, then in time order. */
export type Ranked = readonly (readonly (readonly RankedRows[])[])[];

/** Each horizon's AUC, taken within each book and averaged by moved rows; null where no book has both directions. */
export function aucWithinBooks(ranked: Ranked): (number | null)[] {
  return ranked.map((books) => meanAuc(books.map(bookAuc)));
}
