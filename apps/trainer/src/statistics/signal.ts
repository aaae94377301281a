import type { Evidence } from '../config/schema.ts';
import { isClear } from './accounts.ts';
import { areaUnderCurve, forEachPlacement, type Ranking } from './auc.ts';
import { bootstrap } from './bootstrap.ts';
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
}

/** `count` blocks with nothing in them. */
export function emptyBlocks(count: number): AucBlocks {
  return { counts: new Array(count).fill(0), scores: new Array(count).fill(0) };
}

/** The blocks of several folds, as one list. */
export function joinBlocks(parts: readonly AucBlocks[]): AucBlocks {
  return { counts: parts.flatMap((part) => part.counts), scores: parts.flatMap((part) => part.scores) };
}

/** One book's share of an AUC, row by row. */
export interface RowScores {
  /** 1 where the row counts. */
  readonly counts: Uint8Array;
  readonly scores: Float64Array;
}

/** Shares a book's AUC out over its rows. A book that moved only one way has no AUC, and no row of it counts. */
export function scoreRows(ranking: Ranking, rows: number): RowScores {
  const counts = new Uint8Array(rows);
  const scores = new Float64Array(rows);
  const auc = areaUnderCurve(ranking);
  if (auc === null) return { counts, scores };
  const { ups, downs } = ranking;
  forEachPlacement(ranking, (row, rose, placement) => {
    counts[row] = 1;
    scores[row] = auc + ((placement - auc) * (ups + downs)) / (rose ? ups : downs);
  });
  return { counts, scores };
}

/** An AUC and whether to believe it. Figures that cannot be taken are null. */
export interface AucEstimate {
  readonly auc: number | null;
  readonly aucDeviation: number | null;
  /** The central 95% of the block bootstrap. */
  readonly aucInterval: readonly [number, number] | null;
  readonly signal: boolean;
  /** Whether there are too few blocks to claim a signal, whatever the AUC. */
  readonly tooShort: boolean;
  readonly movedRows: number;
  /** Blocks in which the mid moved. */
  readonly blocks: number;
}

/** Judges an AUC by the rules of evidence. */
export function estimateAuc({ counts, scores }: AucBlocks, rules: Evidence): AucEstimate {
  const filled = [counts, scores].map((column) => column.filter((_, block) => counts[block] > 0));
  const blocks = filled[0].length;
  const movedRows = sum(counts);
  const auc = movedRows > 0 ? sum(scores) / movedRows : null;
  const uncertainty = bootstrap(filled, ([count, score]) => score / count, rules.resamples);
  const aucDeviation = uncertainty?.deviation ?? null;
  return {
    auc,
    aucDeviation,
    aucInterval: uncertainty && [Math.max(0, uncertainty.interval[0]), Math.min(1, uncertainty.interval[1])],
    signal: auc !== null && isClear(auc - 0.5, aucDeviation, blocks, rules),
    tooShort: blocks < rules.minBlocks,
    movedRows,
    blocks,
  };
}
