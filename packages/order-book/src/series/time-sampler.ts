import { Instant } from '../time.ts';
import type { SnapshotRun } from './snapshot-run.ts';

/** The times of every `stride`-th snapshot of one series. */
export interface SampledSeries {
  firstTime: bigint;
  snapshots: number;
  /** Nanoseconds after `firstTime`. */
  timeSamples: number[];
}

const MAX_SAMPLES = 1 << 18;
const TIME = new Instant();

/** Keeps an even sample of all snapshots' times. It halves the sample as the data grows, so memory stays bounded. */
export class TimeSampler {
  /** The number of snapshots per sample. It is a power of two that depends only on the total number of snapshots. */
  stride = 1;
  private snapshots = 0;
  private readonly lists = new Set<number[]>();

  /** Returns the list for a new series' samples. */
  open(): number[] {
    const timeSamples: number[] = [];
    this.lists.add(timeSamples);
    return timeSamples;
  }

  /** Releases the list of a series that is not kept. */
  discard(timeSamples: number[]): void {
    this.lists.delete(timeSamples);
  }

  /** Samples the times that are due in a run, which has `offset` of its series' snapshots before it. */
  add(timeSamples: number[], offset: number, run: SnapshotRun, first: Instant): void {
    this.snapshots += run.count;
    while (this.snapshots > MAX_SAMPLES * this.stride) this.downsample();
    for (let index = -offset & (this.stride - 1); index < run.count; index += this.stride)
      timeSamples.push(TIME.load(run.time, index).since(first));
  }

  private downsample(): void {
    this.stride *= 2;
    for (const timeSamples of this.lists) {
      const kept = Math.ceil(timeSamples.length / 2);
      for (let index = 0; index < kept; index++) timeSamples[index] = timeSamples[2 * index];
      timeSamples.length = kept;
    }
  }
}

/** Counts a series' snapshots before a time, interpolating between samples. */
function countBefore(
  { firstTime, snapshots, timeSamples }: SampledSeries,
  stride: number,
  time: bigint,
): number {
  const elapsed = Number(time - firstTime);
  let low = 0;
  let high = timeSamples.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (timeSamples[middle] < elapsed) low = middle + 1;
    else high = middle;
  }
  if (low === 0 || low === timeSamples.length) return low === 0 ? 0 : snapshots;
  const share = (elapsed - timeSamples[low - 1]) / (timeSamples[low] - timeSamples[low - 1]);
  return (low - 1) * stride + Math.ceil(share * stride);
}

/** The latest time from `first` to `last` that has no more than `count` snapshots before it. */
export function findTimeAtRank(
  series: SampledSeries[],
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
