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

/** The arrays that every batch starts with. */
type Arrays = [times: BigInt64Array, books: Int32Array, probabilities: Float32Array, positions: Float64Array];

function findBooks({ series }: Survey, { from, to }: Rows, books: Int32Array): void {
  const first = firstWhere(0, series.length, (later) => series[later].start > from) - 1;
  for (let id = first; series[id]?.start < to; id++) {
    const { book, start, snapshots } = series[id];
    books.fill(book, Math.max(start - from, 0), start + snapshots - from);
  }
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

  const spares: Batch[] = [];
  function arraysFor(rows: number): Arrays {
    const spare = spares.pop();
    if (spare?.rows === rows) return spare.values.slice(0, 4) as Arrays;
    return [
      new BigInt64Array(rows),
      new Int32Array(rows),
      new Float32Array(rows * horizons.length),
      new Float64Array(rows),
    ];
  }

  async function* batches(): AsyncGenerator<Batch> {
    using _forecaster = forecaster;
    using _extraColumns = extraColumns;
    const size = batchRows(groups);
    for (let from = 0; from < survey.snapshots; from += size) {
      onRows(from);
      const rows = { from, to: Math.min(from + size, survey.snapshots) };
      const arrays = arraysFor(rows.to - from);
      const [times, books, probabilities, positions] = arrays;
      findBooks(survey, rows, books);
      const [added] = await Promise.all([
        Promise.all(sources.map((source) => source.read(rows))),
        forecaster.forecast(rows, { probabilities, positions }),
        columns.times.rows(rows.from, rows.to).read(times),
      ]);
      yield { rows: times.length, values: [...arrays, ...added] };
    }
  }
  return { groups, batches: batches(), recycle: (batch) => spares.push(batch) };
}
