import type { Survey } from '@warpline/order-book';
import type { Snapshots } from '../dataset/snapshots.ts';
import type { Rows } from '../dataset/spans.ts';
import { byFold, type ModelFile } from '../evaluate/evaluation.ts';
import { firstWhere } from '../stats/search.ts';
import { type Batch, batchRows, type ColumnGroup, type Table } from '../table/table.ts';
import { ExtraColumns } from './extra-columns.ts';
import { EXTRAS, type Extra } from './extra-names.ts';
import { RunForecaster } from './forecaster.ts';

/** The columns that start every exported table, whose values are times and the survey's ids of books. */
export function leadingColumns({ books }: Survey): ColumnGroup[] {
  return [
    { type: 'time', names: ['time'] },
    { type: 'text', names: ['symbol', 'venue'], labels: books.map(({ symbol, venue }) => [symbol, venue]) },
  ];
}

function booksOf({ series }: Survey, { from, to }: Rows): Int32Array {
  const books = new Int32Array(to - from);
  const first = firstWhere(0, series.length, (later) => series[later].start > from) - 1;
  for (let id = first; series[id]?.start < to; id++) {
    const { book, start, snapshots } = series[id];
    books.fill(book, Math.max(start - from, 0), start + snapshots - from);
  }
  return books;
}

/**
 * A row for each snapshot, series by series. `onRows` is told
 * how many are done, and may throw to stop.
 */
export async function predictionTable(
  snapshots: Snapshots,
  models: readonly ModelFile[],
  extras: readonly Extra[],
  onRows: (done: number) => void,
): Promise<Table> {
  const { survey, columns, horizons } = snapshots;
  const ensembles = byFold(models);
  const forecaster = await RunForecaster.load(snapshots, ensembles);
  const extraColumns = new ExtraColumns(snapshots, ensembles);
  const sources = EXTRAS.filter((extra) => extras.includes(extra)).map((extra) => extraColumns.source(extra));
  const groups: ColumnGroup[] = [
    ...leadingColumns(survey),
    { type: 'probability', names: horizons.map((horizon) => `p_up_${horizon}`) },
    { type: 'f64', names: ['position'] },
    ...sources.map(({ type, names }) => ({ type, names })),
  ];

  async function* batches(): AsyncGenerator<Batch> {
    using _forecaster = forecaster;
    using _extraColumns = extraColumns;
    const size = batchRows(groups);
    for (let from = 0; from < survey.snapshots; from += size) {
      onRows(from);
      const rows = { from, to: Math.min(from + size, survey.snapshots) };
      const [times, { probabilities, positions }, added] = await Promise.all([
        columns.times.rows(rows.from, rows.to).read(),
        forecaster.forecast(rows),
        Promise.all(sources.map((source) => source.read(rows))),
      ]);
      yield {
        rows: times.length,
        values: [times, booksOf(survey, rows), probabilities, positions, ...added],
      };
    }
  }
  return { groups, batches: batches() };
}
