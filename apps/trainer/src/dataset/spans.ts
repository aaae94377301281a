import { rowIndex, rowwise, whole } from '@warpline/kernel';
import type { Survey } from '@warpline/order-book';
import { longestOf } from '../config/horizon.ts';
import { cached } from '../kernel-cache.ts';
import { firstWhere } from '../stats/search.ts';
import { endsBefore, type Reach } from './labels.ts';
import { fillRow } from './market.ts';
import type { Snapshots } from './snapshots.ts';
import type { TimeRange } from './splits.ts';

/** Rows in a piece of thinned validation. */
const PIECE_ROWS = 4096;

/** Consecutive rows, numbered through all series. `to` is not included. */
export interface Rows {
  readonly from: number;
  readonly to: number;
}

/** Rows of one series. */
export interface Span extends Rows {
  readonly series: number;
  /** Where the series, or the range of time, ends. Nothing may look this far ahead. */
  readonly end: number;
  /** An order sent before this row fills before the last row. */
  readonly ordersEnd: number;
  /** Before this row, every horizon is over by the last row. */
  readonly labelsEnd: number;
}

/** The number of rows in some spans. */
export function rowsIn(spans: readonly Rows[]): number {
  return spans.reduce((rows, { from, to }) => rows + to - from, 0);
}

interface Search extends Reach {
  readonly series: number;
  readonly ends: readonly number[];
  readonly fills: readonly number[];
  /** The last nanoseconds before the range, and in it. */
  readonly bounds: readonly number[];
  readonly warmup: number;
}

const locateSpans = rowwise((search: Search) => {
  const { series, ends, times, fills, bounds, warmup } = search;
  const [start, end] = [series === 0 ? 0 : ends[Math.max(series - 1, 0)], ends[series]];
  const from = firstWhere(Math.min(start + warmup, end), end, (row) => times[row] > bounds[0]);
  const to = firstWhere(from, end, (row) => times[row] > bounds[1]);
  const ordersEnd = firstWhere(from, to, (row) => fillRow(fills[row]) >= to - 1);
  return { span: [from, to, ordersEnd, firstWhere(from, to, (row) => !endsBefore(search, row, to))] };
}, cached('spans'));

/** The rows of each series that has any in a range of time, without its warm-up rows. */
export function findSpans(snapshots: Snapshots, range: TimeRange): Span[] {
  const { device, survey, columns, horizons, warmupRows: warmup } = snapshots;
  using span = device.tensor('i32', [survey.series.length, 4]);
  using limits = device.from(BigInt64Array.of(range.from - 1n, range.to - 1n));
  const [ends, times, fills, bounds] = [snapshots.ends, columns.times, columns.fills, limits].map(whole);
  locateSpans({ series: rowIndex, ends, times, fills, bounds, warmup, ...longestOf(horizons) }, { span });
  const found = span.readSync();
  return survey.series
    .map(({ id }) => {
      const [from, to, ordersEnd, labelsEnd] = found.subarray(4 * id);
      return { series: id, from, to, end: to, ordersEnd, labelsEnd };
    })
    .filter(({ from, to }) => from < to);
}

/** Cuts spans into pieces of at most `rows` rows. */
export function cutSpans(spans: readonly Span[], rows: number): Span[] {
  return spans.flatMap((span) =>
    Array.from({ length: Math.ceil((span.to - span.from) / rows) }, (_, piece) => {
      const from = span.from + piece * rows;
      return { ...span, from, to: Math.min(from + rows, span.to) };
    }),
  );
}

/** The spans themselves if they have at most `rows` rows; otherwise evenly spread pieces with about that many. */
export function thinSpans(spans: readonly Span[], rows: number): readonly Span[] {
  const share = rows / rowsIn(spans);
  if (share >= 1) return spans;
  const pieces = cutSpans(spans, Math.min(PIECE_ROWS, rows));
  return pieces.filter((_, index) => Math.floor(index * share) > Math.floor((index - 1) * share));
}

/** Sorts one item for each span into a list for each of the survey's books. */
export function byBook<Item>(survey: Survey, spans: readonly Span[], items: readonly Item[]): Item[][] {
  const books = survey.books.map((): Item[] => []);
  for (const [index, { series }] of spans.entries()) books[survey.series[series].book].push(items[index]);
  return books;
}
