/** The first index at or after `from` whose time is not before `time`. */
export function firstAtOrAfter(times: BigInt64Array, time: bigint, from = 0): number {
  let low = from;
  let high = times.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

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
function advance(books: readonly BigInt64Array[], cursors: readonly number[], rows: number): number[] {
  let edge: bigint | undefined;
  for (const [book, times] of books.entries()) {
    if (cursors[book] + rows > times.length) continue;
    const time = times[cursors[book] + rows - 1];
    if (edge === undefined || time < edge) edge = time;
  }
  return books.map((times, book) =>
    edge === undefined ? times.length : firstAtOrAfter(times, edge + 1n, cursors[book]),
  );
}

/** Spans of time that cut several books together. */
export interface Blocks {
  readonly count: number;
  /** For each book, the row at which each block ends. */
  readonly ends: readonly (readonly number[])[];
}

/**
 * Cuts books, given as their rows' times, into common spans. A span closes once its typical row's book has `size` rows
 * in it, so copies of a book add no blocks, and a few stray rows of a thin book take none away. A short remainder joins
 * the last span.
 */
export function cutBlocks(books: readonly BigInt64Array[], size: number): Blocks {
  const lengths = books.map((times) => times.length);
  const unfinished = (cursors: readonly number[]): boolean =>
    cursors.some((row, book) => row < lengths[book]);
  const edges: number[][] = [];
  let starts = books.map(() => 0);
  while (unfinished(starts)) {
    let ends = starts;
    let missing = size;
    while (missing > 0 && unfinished(ends)) {
      ends = advance(books, ends, missing);
      missing = Math.ceil(size - typicalCount(starts, ends));
    }
    if (missing > 0) edges.pop();
    edges.push(ends);
    starts = ends;
  }
  return { count: edges.length, ends: books.map((_, book) => edges.map((edge) => edge[book])) };
}

/** Adds each of a book's row values to its block's total. */
export function addByBlock(totals: number[], ends: readonly number[], values: ArrayLike<number>): void {
  let row = 0;
  for (const [block, end] of ends.entries()) {
    let total = 0;
    for (; row < end; row++) total += values[row];
    totals[block] += total;
  }
}
