import { byName } from '../format.ts';
import { meanAuc } from '../stats/auc.ts';
import { type AucBlocks, joinBlocks } from '../stats/signal.ts';
import { testProfit } from './profit-test.ts';
import {
  type BookLabel,
  type EnsembleHorizon,
  type FoldScore,
  labelOf,
  type PooledBook,
  type PooledScore,
} from './results.ts';
import { type ScoreSettings, scoreHorizons } from './score-fold.ts';
import { answer, reachVerdict } from './verdict.ts';

/** What pooling needs of one fold's ensemble, on one book or on all. Blocks are listed by horizon. */
interface FoldForecast extends Pick<FoldScore, 'fillAucs'> {
  readonly ensemble: readonly AucBlocks[];
  readonly baseline: readonly AucBlocks[];
}

function poolHorizons(folds: readonly FoldForecast[], settings: ScoreSettings): EnsembleHorizon[] {
  const joined = (forecaster: 'ensemble' | 'baseline'): AucBlocks[] =>
    settings.horizons.map((_, column) => joinBlocks(folds.map((fold) => fold[forecaster][column])));
  return scoreHorizons(joined('ensemble'), joined('baseline'), settings).map((score, column) => ({
    ...score,
    fillAuc: meanAuc(folds.flatMap(({ fillAucs }) => fillAucs.map((book) => book[column]))),
  }));
}

function poolBook(book: BookLabel, folds: readonly FoldScore[], settings: ScoreSettings): PooledBook {
  const places = folds
    .map((fold) => ({ fold, index: fold.ensemble.books.findIndex(({ name }) => name === book.name) }))
    .filter(({ index }) => index >= 0);
  const forecasts = places.map(({ fold: { blocks, fillAucs }, index }) => ({
    ensemble: blocks.ensemble.books[index],
    baseline: blocks.baseline.books[index],
    fillAucs: [fillAucs[index]],
  }));
  const results = places.flatMap(({ fold, index }) =>
    fold.models.map(({ seed, books }) => ({ seed, ...books[index] })),
  );
  const horizons = poolHorizons(forecasts, settings);
  const profit = testProfit(results, settings.evidence);
  const { net, netBp, trades } = profit.median;
  return {
    ...labelOf(book),
    feedDelayMs: places[0]?.fold.ensemble.books[places[0].index].feedDelayMs ?? null,
    horizons,
    verdict: { ...answer(horizons, profit), net, netBp, trades },
  };
}

/** The ensembles' figures on all books together, from scores whose rows do not overlap. */
export function poolForecasts(folds: readonly FoldScore[], settings: ScoreSettings): EnsembleHorizon[] {
  const forecasts = folds.map(({ blocks, fillAucs }) => ({
    ensemble: blocks.ensemble.together,
    baseline: blocks.baseline.together,
    fillAucs,
  }));
  return poolHorizons(forecasts, settings);
}

/** Judges scores whose rows do not overlap, all together and book by book. `notes` end the verdict's details. */
export function poolScores(
  folds: readonly FoldScore[],
  labels: readonly BookLabel[],
  settings: ScoreSettings,
  notes: readonly string[],
): PooledScore {
  const horizons = poolForecasts(folds, settings);
  const books = labels.toSorted(byName).map((book) => poolBook(book, folds, settings));
  const runs = folds.flatMap((fold) => fold.models);
  return { verdict: reachVerdict({ horizons, books, runs, notes }, settings), horizons, books };
}
