import type { Evaluation } from '../../evaluate/evaluation.ts';
import { byName, count } from '../../format.ts';
import { sum } from '../../stats/describe.ts';
import { FORECAST_HEADINGS, forecastCells, MODEL_HEADINGS, modelCells } from './results.ts';
import { table } from './text.ts';

/** Each fold's ensemble on each part of the rows: all books together, and then each by itself. */
function forecastTable({ folds, horizons: pooled }: Evaluation): string {
  const byBook = folds.some(({ ensemble }) => ensemble.books.length > 1);
  const rows = folds.flatMap(({ part, fold, overlapsTraining, ensemble }) => {
    const books = byBook
      ? [{ ...ensemble, name: 'all' }, ...ensemble.books.toSorted(byName)]
      : ensemble.books;
    return books.map(({ name, rows, horizons }) => {
      const [auc, baseline, signal] = forecastCells(horizons);
      return [part, fold, name, count(rows), auc, baseline, overlapsTraining ? 'not a test' : signal];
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

/** An evaluation's tables, then how to read them, as paragraphs. */
export function describeEvaluation(evaluation: Evaluation, fee: number): string[] {
  const { runs, folds, synthetic } = evaluation;
  const models = table(
    ['Rows', 'Fold', 'Seed', ...MODEL_HEADINGS],
    runs.map((run) => [run.part, run.fold, run.seed, ...modelCells(run)]),
  );
  const notes = [`Net results are in price units, ${fee === 0 ? 'before fees' : 'after fees'}.`];
  if (runs.length > folds.length) notes.push("The first table judges the mean of each fold's trials.");
  if (runs.some((run) => run.overlapsTraining)) {
    notes.push(
      'Rows that overlap training lie in the time that the model learned from: their figures flatter it.',
    );
  }
  if (synthetic !== null) notes.push(`The data is synthetic (${synthetic}).`);
  return [forecastTable(evaluation), models, notes.join('\n')];
}
