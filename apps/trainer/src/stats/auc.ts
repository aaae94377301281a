import { sum } from './describe.ts';

/** One column of a row-major matrix. */
interface Column {
  readonly values: Float32Array;
  /** Columns in the matrix. */
  readonly stride: number;
  readonly offset: number;
}

/** The rows on which the mid moved, in order of their score. */
export interface Ranking {
  readonly ups: number;
  readonly downs: number;
  /** Pairs of words: the row times two, plus one if the mid rose; then a key that sorts as the score does. */
  readonly words: Uint32Array;
}

const SIGN = 0x8000_0000;

/** Whether the mid rose or fell: the move is neither 0 nor NaN. */
export function hasDirection(move: number): boolean {
  return move > 0 || move < 0;
}

/** Sorts the rows that have a direction by their score. */
function rank(scores: Column, moves: Column): Ranking {
  const rows = moves.values.length / moves.stride;
  const bits = new Uint32Array(scores.values.buffer, scores.values.byteOffset, scores.values.length);
  const packed = new BigUint64Array(rows);
  const words = new Uint32Array(packed.buffer);
  let moved = 0;
  let ups = 0;
  for (let row = 0; row < rows; row++) {
    const move = moves.values[row * moves.stride + moves.offset];
    if (!hasDirection(move)) continue;
    const rose = move > 0 ? 1 : 0;
    const score = bits[row * scores.stride + scores.offset];
    words[2 * moved] = 2 * row + rose;
    // Floats order like integers once negative ones are inverted. Minus zero joins zero.
    words[2 * moved + 1] = score > SIGN ? ~score : score | SIGN;
    ups += rose;
    moved++;
  }
  packed.subarray(0, moved).sort();
  return { ups, downs: moved - ups, words: words.subarray(0, 2 * moved) };
}

/**
 * Gives each row its placement: the share of the other direction's rows that it is ranked correctly against, with
 * ties as halves. The AUC is the mean placement of either direction.
 */
export function forEachPlacement(
  { ups, downs, words }: Ranking,
  visit: (row: number, rose: boolean, placement: number) => void,
): void {
  let upsBelow = 0;
  let downsBelow = 0;
  for (let start = 0, end = 0; start < words.length; start = end) {
    let tiedUps = 0;
    for (; end < words.length && words[end + 1] === words[start + 1]; end += 2) tiedUps += words[end] & 1;
    const tiedDowns = (end - start) / 2 - tiedUps;
    const ofUp = (downsBelow + tiedDowns / 2) / downs;
    const ofDown = (ups - upsBelow - tiedUps / 2) / ups;
    for (let at = start; at < end; at += 2) {
      const rose = (words[at] & 1) === 1;
      visit(words[at] >>> 1, rose, rose ? ofUp : ofDown);
    }
    upsBelow += tiedUps;
    downsBelow += tiedDowns;
  }
}

/** The chance that a rise is scored above a fall, or null unless both occur. */
export function areaUnderCurve(ranking: Ranking): number | null {
  if (ranking.ups === 0 || ranking.downs === 0) return null;
  let total = 0;
  forEachPlacement(ranking, (_row, rose, placement) => {
    if (rose) total += placement;
  });
  return total / ranking.ups;
}

/** What an AUC needs from one book: row-major matrices with a column for each horizon. */
export interface DirectionRows {
  readonly probabilities: Float32Array;
  readonly moves: Float32Array;
}

/** Ranks one book's rows at one horizon. */
export function rankHorizon(book: DirectionRows, horizons: number, horizon: number): Ranking {
  const column = { stride: horizons, offset: horizon };
  return rank({ values: book.probabilities, ...column }, { values: book.moves, ...column });
}

/** An AUC, with the number of rows that it was taken on. */
export interface WeightedAuc {
  readonly auc: number | null;
  readonly movedRows: number;
}

/** One book's AUC at one horizon. */
export function bookAuc(book: DirectionRows, horizons: number, horizon: number): WeightedAuc {
  const ranking = rankHorizon(book, horizons, horizon);
  const auc = areaUnderCurve(ranking);
  return { auc, movedRows: auc === null ? 0 : ranking.ups + ranking.downs };
}

/** The mean of several AUCs, each weighted by its rows. */
export function meanAuc(parts: readonly WeightedAuc[]): number | null {
  const rows = sum(parts.map((part) => part.movedRows));
  return rows > 0 ? sum(parts.map(({ auc, movedRows }) => (auc ?? 0) * movedRows)) / rows : null;
}

/** Each horizon's AUC, taken within each book and averaged by moved rows; null where no book has both directions. */
export function aucWithinBooks(books: readonly DirectionRows[], horizons: number): (number | null)[] {
  return Array.from({ length: horizons }, (_, horizon) =>
    meanAuc(books.map((book) => bookAuc(book, horizons, horizon))),
  );
}
