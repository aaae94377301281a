import { joinField } from './arrays.ts';
import type { Snapshots } from './snapshots.ts';
import { byBook, type Span } from './spans.ts';

/** One book's rows in a range, in time order, with warm-up left out. Matrices have a column for each horizon. */
export interface BookRows {
  /** The survey's id. */
  readonly book: number;
  readonly times: BigInt64Array;
  /** mid[t + h] - mid[t] in ticks; NaN where t + h leaves the series or the range. */
  readonly moves: Float32Array;
  /** In ticks. */
  readonly spreads: Float32Array;
}

/** The best bids and asks of consecutive rows, on the host. Prices are in ticks. */
export interface Quotes {
  mid(row: number): number;
  spread(row: number): number;
}

/** Reads the quotes of the rows from `from` up to `to`. */
export async function readQuotes({ columns }: Snapshots, from: number, to: number): Promise<Quotes> {
  const quotes = await columns.quotes.rows(from, to).read();
  return {
    mid: (row) => (quotes[2 * (row - from)] + quotes[2 * (row - from) + 1]) / 2,
    spread: (row) => quotes[2 * (row - from) + 1] - quotes[2 * (row - from)],
  };
}

async function readSpan(snapshots: Snapshots, { from, to, end }: Span): Promise<Omit<BookRows, 'book'>> {
  const { horizons } = snapshots.config;
  const quotes = await readQuotes(snapshots, from, Math.min(to + Math.max(...horizons), end));
  const moves = new Float32Array((to - from) * horizons.length);
  const spreads = new Float32Array(to - from);
  for (let row = from, at = 0; row < to; row++) {
    spreads[row - from] = quotes.spread(row);
    for (const horizon of horizons) {
      moves[at++] = row + horizon < end ? quotes.mid(row + horizon) - quotes.mid(row) : Number.NaN;
    }
  }
  return { times: await snapshots.columns.times.rows(from, to).read(), moves, spreads };
}

/** What happened in some spans, for each of the survey's books. */
export async function readHistory(snapshots: Snapshots, spans: readonly Span[]): Promise<BookRows[]> {
  const parts: Omit<BookRows, 'book'>[] = [];
  for (const span of spans) parts.push(await readSpan(snapshots, span));
  return byBook(snapshots.survey, spans, parts).map((own, book) => ({
    book,
    times: joinField(BigInt64Array, own, 'times'),
    moves: joinField(Float32Array, own, 'moves'),
    spreads: joinField(Float32Array, own, 'spreads'),
  }));
}
