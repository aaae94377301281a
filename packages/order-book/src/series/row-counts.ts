import { sumDropped } from './dropped.ts';

/** What became of some consecutive rows of one book. A survey counts all of them together, and `inspect` each file's apart. */
export class RowCounts {
  rows = 0;
  readonly dropped = sumDropped();
  /** The snapshots in series that were kept, and the number of those series. */
  snapshots = 0;
  series = 0;
  /** The snapshots in a series that has not ended yet, and the rows in such an event. */
  openSnapshots = 0;
  openRows = 0;
  /** The first selected row's time, and its volume if it was a trade, or else NaN. */
  first: { time: bigint; trade: number } | undefined;
}
