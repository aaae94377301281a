import { type Horizon, nanosecondsOf } from '../config/horizon.ts';
import type { Evidence } from '../config/schema.ts';
import { MAX_BLOCKS } from './bootstrap.ts';
import { sum } from './describe.ts';
import { firstNearby } from './search.ts';

/** A block that has its size, but is still tied to the next, grows by this part of its size at a time. */
const GROWTH_STEPS = 10;
/** Each step looks at every book, so it should not be worth fewer rows than this. */
const MIN_STEP = 64;

/** The rising times of one book's rows. They may be on a device, so look only near the rows that you last looked at. */
export interface Times {
  readonly length: number;
  at(row: number): bigint | undefined;
}

/** The time of a row that exists. */
export const timeOf = (times: Times, row: number): bigint => times.at(row) as bigint;

/** The row count of the book that a row picked at random belongs to, on average. */
function typicalCount(starts: readonly number[], ends: readonly number[]): number {
  let rows = 0;
  let squares = 0;
  for (const [book, start] of starts.entries()) {
    rows += ends[book] - start;
    squares += (ends[book] - start) ** 2;
  }
  return rows > 0 ? squares / rows : 0;
}

/** Moves every book's cursor on to the time by which the busiest has had `rows` more rows. */
function advance(books: readonly Times[], cursors: readonly number[], rows: number): number[] {
  if (books.length === 1) return [Math.min(books[0].length, cursors[0] + rows)];
  let edge: bigint | undefined;
  for (const [book, times] of books.entries()) {
    if (cursors[book] + rows > times.length) continue;
    const time = timeOf(times, cursors[book] + rows - 1);
    if (edge === undefined || time < edge) edge = time;
  }
  return books.map((times, book) => {
    if (edge === undefined) return times.length;
    // The busiest book's search can start where it will end.
    const [from, to] = [cursors[book], Math.min(times.length, cursors[book] + rows)];
    const isPast = (row: number): boolean => timeOf(times, row) > edge;
    return firstNearby(from === to || isPast(to - 1) ? from : to, times.length, isPast);
  });
}

/** Cuts books into common spans of time with about `size` rows in all. For each span, it gives each book's end. */
export function cutTogether(books: readonly Times[], size: number): number[][] {
  const total = sum(books.map(({ length }) => length));
  const edges: number[][] = [];
  for (let ends = books.map(() => 0); sum(ends) < total; edges.push(ends)) {
    const goal = sum(ends) + size;
    if (goal >= total) ends = books.map(({ length }) => length);
    // The steps are short because any of the books may turn out to be busy.
    while (sum(ends) < Math.min(goal, total))
      ends = advance(books, ends, Math.max(MIN_STEP, Math.ceil(size / books.length)));
  }
  return edges;
}

/** The rows in a block: at least `least`, and enough that the bootstrap need not join one book's blocks. */
export function blockSize(books: readonly Times[], least: number, { minBlocks }: Evidence): number {
  const longest = books.reduce((most, { length }) => Math.max(most, length), 0);
  return Math.max(least, Math.ceil(longest / Math.max(MAX_BLOCKS, 4 * minBlocks)));
}

/** Spans of time that cut several books together. */
export interface Blocks {
  readonly count: number;
  /** The same, but a fraction if all the rows together do not fill one block. */
  readonly whole: number;
  /** For each book, the row at which each block ends. */
  readonly ends: readonly (readonly number[])[];
}

/** Rows whose labels look ahead. Those near a block's end tie it to the next, so they must be few in it. */
export interface Lookahead {
  readonly horizon: Horizon;
  /** The rows that a block needs for each one that looks past its end. */
  readonly multiple: number;
  /** What a row of each book counts for. */
  readonly weights: readonly number[];
}

/** How many of a book's rows from `start` up to `end` have a horizon that ends after the last of them. */
function rowsLookingPast(times: Times, start: number, end: number, horizon: Horizon): number {
  if (start === end) return 0;
  if (typeof horizon === 'number') return Math.min(end - start, horizon);
  const settled = timeOf(times, end - 1) - BigInt(nanosecondsOf(horizon));
  return firstNearby(0, end - start, (back) => timeOf(times, end - 1 - back) <= settled);
}

/** A span's rows, over those that it needs on account of its lookahead. */
function independence(
  books: readonly Times[],
  starts: readonly number[],
  ends: readonly number[],
  lookahead: Lookahead,
): number {
  let rows = 0;
  let needed = 0;
  for (const [book, weight] of lookahead.weights.entries()) {
    const own = ends[book] - starts[book];
    rows += weight * own;
    needed +=
      weight *
      (lookahead.multiple * rowsLookingPast(books[book], starts[book], ends[book], lookahead.horizon));
  }
  return needed > 0 ? rows / needed : 1;
}

/**
 * Cuts books, given as their rows' times, into common spans. A span closes once its typical row's book has `size` rows
 * in it, so copies of a book add no blocks, and a few stray rows of a thin book take none away. With a lookahead it
 * goes on until few of its rows look past its end. A short remainder joins the last span.
 */
export function cutBlocks(books: readonly Times[], size: number, lookahead?: Lookahead): Blocks {
  const lengths = books.map((times) => times.length);
  const unfinished = (cursors: readonly number[]): boolean =>
    cursors.some((row, book) => row < lengths[book]);
  const fullness = (from: readonly number[], to: readonly number[]): number =>
    Math.min(1, typicalCount(from, to) / size, lookahead ? independence(books, from, to, lookahead) : 1);
  const edges: number[][] = [];
  let starts = books.map(() => 0);
  let filled = 0;
  while (unfinished(starts)) {
    let ends = starts;
    for (filled = 0; filled < 1 && unfinished(ends); filled = fullness(starts, ends)) {
      const missing = Math.ceil(size - typicalCount(starts, ends));
      ends = advance(books, ends, missing > 0 ? missing : Math.ceil(size / GROWTH_STEPS));
    }
    if (filled < 1 && edges.length > 0) {
      edges.pop();
      filled = 1;
    }
    edges.push(ends);
    starts = ends;
  }
  return {
    count: edges.length,
    whole: filled < 1 ? filled : edges.length,
    ends: books.map((_, book) => edges.map((edge) => edge[book])),
  };
}
