import type { Config } from '../config/schema.ts';
import type { FoldResult, FoldScore, HorizonScore, Manifest, Summary } from '../evaluate/results.ts';
import { labelOf, scoreHorizons } from '../evaluate/score-fold.ts';
import { reachVerdict } from '../evaluate/verdict.ts';
import { byName } from '../format.ts';
import { minMedianMax } from '../stats/describe.ts';
import { type AucBlocks, joinBlocks } from '../stats/signal.ts';

type Forecaster = keyof FoldScore['blocks'];

/** Judges the blocks that `pick` takes from each fold, all together. */
function judgeTogether(
  folds: readonly FoldScore[],
  pick: (fold: FoldScore, forecaster: Forecaster) => AucBlocks[] | undefined,
  config: Config,
): HorizonScore[] {
  const joined = (forecaster: Forecaster): AucBlocks[] =>
    config.horizons.map((_, column) =>
      joinBlocks(folds.flatMap((fold) => pick(fold, forecaster)?.[column] ?? [])),
    );
  return scoreHorizons(joined('ensemble'), joined('baseline'), config);
}

/** The AUCs of several folds' ensembles, with all their test blocks taken together. */
export function poolFolds(folds: readonly FoldScore[], config: Config): HorizonScore[] {
  return judgeTogether(folds, (fold, forecaster) => fold.blocks[forecaster].together, config);
}

function poolBook(folds: readonly FoldScore[], name: string, config: Config): HorizonScore[] {
  const place = (fold: FoldScore): number => fold.ensemble.books.findIndex((book) => book.name === name);
  return judgeTogether(folds, (fold, forecaster) => fold.blocks[forecaster].books[place(fold)], config);
}

/** Sums up the finished folds of a run. */
export function summarize({ config, data }: Manifest, folds: readonly FoldResult[]): Summary {
  const runs = folds.flatMap((fold) =>
    fold.models.map((model, trial) => ({ ...fold.outcomes[trial], ...model })),
  );
  const horizons = poolFolds(folds, config);
  const finished = new Set(folds.map(({ fold }) => fold));
  const missingFolds = Array.from({ length: config.folds }, (_, fold) => fold).filter(
    (fold) => !finished.has(fold),
  );
  return {
    device: [...new Set(runs.map((run) => run.device))].join(', '),
    verdict: reachVerdict({ config, horizons, runs, missingFolds }),
    horizons,
    books: data.books
      .toSorted(byName)
      .map((book) => ({ ...labelOf(book), horizons: poolBook(folds, book.name, config) })),
    spread: {
      horizons: config.horizons.map((horizon, column) => ({
        horizon,
        auc: minMedianMax(runs.map((run) => run.horizons[column].auc)),
      })),
      net: minMedianMax(runs.map((run) => run.policy.net)),
    },
    missingFolds,
    runs,
    folds: folds.map(({ fold, split, ensemble }) => ({ fold, split, ensemble })),
    data,
  };
}
