import type { RowBatch } from '../rows.ts';
import type { BookState } from './book-state.ts';

function isOneBook(book: Uint32Array, count: number): boolean {
  const [first] = book;
  for (let row = 1; row < count; row++) if (book[row] !== first) return false;
  return true;
}

/** Sorts the rows of a batch by book, so that each book's snapshots come in long runs however the books interleave. */
export class BookRows {
  /** The rows, book by book. */
  rows = new Int32Array(0);
  /** The books in the order of their first rows, each with where its rows end in `rows`. */
  readonly ends = new Map<BookState, number>();
  /** How many of `rows` are known to be in their own place. */
  private inPlace = 0;
  /** For each of the source's books: its number of rows, and later its state's place in `ends`. It is 0 between batches. */
  private counts = new Int32Array(0);

  /** `stateAt` is asked about the first row of each of the source's books. Several of those may share a state. */
  sort({ count, capacity, book, books }: RowBatch, stateAt: (row: number) => BookState): void {
    if (this.rows.length < count) [this.rows, this.inPlace] = [new Int32Array(capacity), 0];
    this.ends.clear();
    if (count > 0 && isOneBook(book, count)) {
      for (; this.inPlace < count; this.inPlace++) this.rows[this.inPlace] = this.inPlace;
      this.ends.set(stateAt(0), count);
      return;
    }
    this.inPlace = 0;
    if (this.counts.length < books.length) this.counts = new Int32Array(2 * books.length);
    const { rows, counts, ends } = this;
    const met: [index: number, state: BookState][] = [];
    for (let row = 0; row < count; row++) {
      const index = book[row];
      if (!counts[index]) met.push([index, stateAt(row)]);
      counts[index]++;
    }
    const groups = new Map<BookState, number>();
    const cursors = new Int32Array(met.length + 1);
    for (const [index, state] of met) {
      const group = groups.get(state) ?? groups.size;
      groups.set(state, group);
      cursors[group + 1] += counts[index];
      counts[index] = group;
    }
    for (let group = 1; group < groups.size; group++) cursors[group] += cursors[group - 1];
    for (let row = 0; row < count; row++) rows[cursors[counts[book[row]]]++] = row;
    for (const [index] of met) counts[index] = 0;
    for (const [state, group] of groups) ends.set(state, cursors[group]);
  }
}
