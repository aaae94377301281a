import type { Evaluation } from '../../evaluate/evaluation.ts';
import { byName, count } from '../../format.ts';
import { sum } from '../../stats/describe.ts';
import { costTables, FORECAST_HEADINGS, forecastCells, MODEL_HEADINGS, modelCells } from './results.ts';
import { table } from './text.ts';

/** Each fold's ensemble on each part of the rows: all books together, and then each by itself. */
function forecastTable({ folds, horizons: pooled }: Evaluation): string {
  const byBook = folds.some(({ ensemble }) => ensemble.books.length > 1);
  const rows = folds.flatMap(({ part, fold, overlapsTraining, ensemble }) => {
    const books = byBook
      ? [{ ...ensemble, name: 'all' }, ...ensemble.books.toSorted(byName)]
      : ensemble.books;
    return books.map(({ name, rows, horizons }) => {
      const cells = forecastCells(horizons);
      return [part, fold, name, count(rows), ...(overlapsTraining ? cells.with(-1, 'not a test') : cells)];
    });
  });
  const tested = folds.filter(({ part }) => part === 'test');
  if (pooled !== undefined && tested.length > 1) {
    rows.unshift([
      'test',
      'all',
      'all',
      count(sum(tested.map((fold) => fold.rows))),
      ...forecastCells(pooled),
    ]);
  }
  return table(['Rows', 'Fold', 'Book', 'Count', ...FORECAST_HEADINGS], rows);
}

/** An evaluation's tables, how to read them, and its verdict, as paragraphs. */
export function describeEvaluation(evaluation: Evaluation): string[] {
  const { runs, folds, books = [], verdict } = evaluation;
  const models = table(
    ['Rows', 'Fold', 'Seed', ...MODEL_HEADINGS],
    runs.map((run) => [run.part, run.fold, run.seed, ...modelCells(run)]),
  );
  const notes: string[] = [];
  if (runs.length > folds.length) notes.push("The first table scores the mean of each fold's trials.");
  if (runs.some((run) => run.overlapsTraining)) {
    notes.push(
      'Rows that overlap training lie in the time that a model learned from. They flatter it, and the verdict leaves them out.',
    );
  }
  const paragraphs = [forecastTable(evaluation), models, ...costTables(books), notes.join('\n')];
  return [...paragraphs.filter(Boolean), verdict.headline, verdict.details.join('\n')];
}
