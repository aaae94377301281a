import type { SnapshotChunk, Survey } from '@warpline/order-book';
import { median } from '../stats/describe.ts';

/** A book's median delay is taken on about this many snapshots, evenly spaced. */
const SAMPLES = 1000;

/** How long each book's rows took from the exchange to the recorder. */
export class FeedDelays {
  readonly #milliseconds: number[][];

  constructor(private readonly survey: Survey) {
    this.#milliseconds = survey.books.map(() => []);
  }

  /** Takes in a chunk. */
  add({ series, offset, count, time, exchangeTime }: SnapshotChunk): void {
    const { book, hasExchangeTimes } = this.survey.series[series];
    if (!hasExchangeTimes) return;
    const stride = Math.ceil(this.survey.books[book].snapshots / SAMPLES);
    for (let row = Math.ceil(offset / stride) * stride - offset; row < count; row += stride) {
      this.#milliseconds[book].push(Number(time[row] - exchangeTime[row]) / 1e6);
    }
  }

  /** A book's median delay in milliseconds, or null if its files have no exchange times. */
  medianOf(book: number): number | null {
    return median(this.#milliseconds[book]);
  }
}
