import type { Instant } from '../time.ts';

/** The times of every `stride`-th snapshot of one series. */
export interface MarkedSeries {
  firstTime: bigint;
  snapshots: number;
  /** Nanoseconds after `firstTime`. */
  marks: number[];
}

const MOST_MARKS = 1 << 18;

/** Keeps an even sample of all snapshots' times, thinning it as the data grows so that its size does not. */
export class TimeMarks {
  /** Snapshots from one mark to the next. A power of two that depends only on how many there have been. */
  stride = 1;
  private snapshots = 0;
  private readonly lists = new Set<number[]>();

  /** A list for a new series' marks. */
  open(): number[] {
    const marks: number[] = [];
    this.lists.add(marks);
    return marks;
  }

  /** Lets go of the list of a series that is not kept. */
  discard(marks: number[]): void {
    this.lists.delete(marks);
  }

  /** Notes the time of a series' snapshot number `index`. */
  add(marks: number[], index: number, time: Instant, first: Instant): void {
    if (++this.snapshots > MOST_MARKS * this.stride) this.thin();
    if ((index & (this.stride - 1)) === 0) marks.push(time.since(first));
  }

  private thin(): void {
    this.stride *= 2;
    for (const marks of this.lists) {
      const kept = Math.ceil(marks.length / 2);
      for (let index = 0; index < kept; index++) marks[index] = marks[2 * index];
      marks.length = kept;
    }
  }
}

/** Snapshots of a series before a time, taking those between two marks to be evenly spread. */
function countBefore({ firstTime, snapshots, marks }: MarkedSeries, stride: number, time: bigint): number {
  const elapsed = Number(time - firstTime);
  let low = 0;
  let high = marks.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (marks[middle] < elapsed) low = middle + 1;
    else high = middle;
  }
  if (low === 0 || low === marks.length) return low === 0 ? 0 : snapshots;
  const share = (elapsed - marks[low - 1]) / (marks[low] - marks[low - 1]);
  return (low - 1) * stride + Math.ceil(share * stride);
}

/** The latest time from `first` to `last` that has no more than `count` snapshots before it. */
export function findCut(
  series: MarkedSeries[],
  stride: number,
  count: number,
  first: bigint,
  last: bigint,
): bigint {
  let low = first;
  let high = last;
  while (low < high) {
    const middle = (low + high + 1n) / 2n;
    const before = series.reduce((sum, one) => sum + countBefore(one, stride, middle), 0);
    if (before <= count) low = middle;
    else high = middle - 1n;
  }
  return low;
}
