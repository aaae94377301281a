import type { Evaluation } from '../../evaluate/evaluation.ts';
import { byName, count, list } from '../../format.ts';
import { costTables, FORECAST_HEADINGS, forecastCells, MODEL_HEADINGS, modelCells } from './results.ts';
import { table } from './text.ts';

/** Each fold's ensemble on each part of the rows: all books together, and then each by itself. */
function forecastTable({ folds, test }: Evaluation): string {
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
  if (test !== null && folds.filter(({ part }) => part === 'test').length > 1)
    rows.unshift(['test', 'all', 'all', count(test.rows), ...forecastCells(test.horizons)]);
  return table(['Rows', 'Fold', 'Book', 'Count', ...FORECAST_HEADINGS], rows);
}

/** An evaluation's tables, how to read them, and its verdict, as paragraphs. */
export function describeEvaluation(evaluation: Evaluation): string[] {
  const { runs, folds, books = [], judged, verdict } = evaluation;
  const models = table(
    ['Rows', 'Fold', 'Seed', ...MODEL_HEADINGS],
    runs.map((run) => [run.part, run.fold, run.seed, ...modelCells(run)]),
  );
  const notes: string[] = [];
  if (runs.length > folds.length) notes.push("The first table scores the mean of each fold's trials.");
  if (books.length > 1 && folds.some(({ part }) => part !== 'test')) {
    const parts = list(judged.parts.map((part) => `"${part}"`));
    notes.push(`The table of books is on the verdict's ${count(judged.rows)} rows, from ${parts}.`);
  }
  if (runs.some((run) => run.overlapsTraining)) {
    notes.push(
      'Rows that overlap training lie in the time that a model learned from. They flatter it, and the verdict leaves them out.',
    );
  }
  const paragraphs = [forecastTable(evaluation), models, ...costTables(books), notes.join('\n')];
  return [...paragraphs.filter(Boolean), verdict.headline, verdict.details.join('\n')];
}
