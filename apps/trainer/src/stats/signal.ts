import type { Evidence } from '../config/schema.ts';
import { bookAuc, type RankedRows } from './auc.ts';
import type { Blocks } from './blocks.ts';
import { bootstrap, isSignificant, standardErrorOfSum } from './bootstrap.ts';
import { sum } from './describe.ts';

/**
 * An AUC shared out over blocks of time, so that it is `sum(scores) / sum(counts)`. Each moved row scores its book's AUC
 * plus its own first-order effect on it (Hájek's projection, as in DeLong's test). Resampling these totals then stands
 * in for ranking every resample again, and folds pool by joining their lists.
 */
export interface AucBlocks {
  /** Moved rows in each block. */
  readonly counts: number[];
  readonly scores: number[];
  /** What betting on the forecasts won in each block. */
  readonly bets: number[];
  /** How many blocks these are worth: a fold shorter than a block is only a part of one. */
  readonly whole: number;
}

/** Blocks with nothing in them yet. */
export function emptyBlocks({ count, whole }: Blocks): AucBlocks {
  const zeros = (): number[] => new Array(count).fill(0);
  return { counts: zeros(), scores: zeros(), bets: zeros(), whole };
}

/** The blocks of several folds, as one list. */
export function joinBlocks(parts: readonly AucBlocks[]): AucBlocks {
  return {
    counts: parts.flatMap((part) => part.counts),
    scores: parts.flatMap((part) => part.scores),
    bets: parts.flatMap((part) => part.bets),
    whole: sum(parts.map((part) => part.whole)),
  };
}

/**
 * Shares a book's AUC out over blocks, which end at these of its rows. A book that moved only one way has no AUC, and no
 * row of it counts. Even such a book is bet on: to leave it out would take hindsight.
 */
export function addToBlocks(totals: AucBlocks, ends: readonly number[], pieces: readonly RankedRows[]): void {
  const { auc, movedRows, ups, downs } = bookAuc(pieces);
  let block = 0;
  for (const piece of pieces) {
    while (ends[block] < piece.end) block++;
    totals.bets[block] += piece.bets;
    if (auc === null) continue;
    // A row's placement is the share of the other direction's rows that it wins against. Their mean is the AUC.
    const excess =
      (piece.upWins / downs - piece.ups * auc) / ups + (piece.downWins / ups - piece.downs * auc) / downs;
    totals.counts[block] += piece.ups + piece.downs;
    totals.scores[block] += (piece.ups + piece.downs) * auc + movedRows * excess;
  }
}

/** An AUC and whether to believe it. Figures that cannot be taken are null. */
export interface AucEstimate {
  readonly auc: number | null;
  /** Its standard error. */
  readonly aucDeviation: number | null;
  /** The central 95% of the block bootstrap. */
  readonly aucInterval: readonly [number, number] | null;
  readonly signal: boolean;
  /** Whether there are too few blocks to claim a signal, whatever the AUC. */
  readonly tooShort: boolean;
  /** Whether the AUC is significant, but bets on the forecasts do not bear it out. That is no signal. */
  readonly unconfirmed: boolean;
  readonly movedRows: number;
  /** Whole blocks in which the mid moved. */
  readonly blocks: number;
}

/** Estimates an AUC from its blocks, and tests it for signal. */
export function estimateAuc({ counts, scores, bets, whole }: AucBlocks, rules: Evidence): AucEstimate {
  const filled = [counts, scores].map((column) => column.filter((_, block) => counts[block] > 0));
  const blocks = Math.min(filled[0].length, Math.floor(whole));
  const movedRows = sum(counts);
  const auc = movedRows > 0 ? sum(scores) / movedRows : null;
  const tooShort = blocks < rules.minBlocks;
  // A bootstrap of a few blocks gives an interval that is far too narrow.
  const uncertainty = tooShort ? null : bootstrap(filled, ([count, score]) => score / count, rules.resamples);
  const aucDeviation = uncertainty?.standardError ?? null;
  const aboveChance = auc !== null && isSignificant(auc - 0.5, aucDeviation, blocks, rules);
  const signal =
    aboveChance && isSignificant(sum(bets), standardErrorOfSum(bets, rules.resamples), blocks, rules);
  return {
    auc,
    aucDeviation,
    aucInterval: uncertainty && [Math.max(0, uncertainty.interval[0]), Math.min(1, uncertainty.interval[1])],
    signal,
    tooShort,
    unconfirmed: aboveChance && !signal,
    movedRows,
    blocks,
  };
}
