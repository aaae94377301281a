import { formatCount, formatList, InputError } from '../errors.ts';
import { DROP_REASONS, type Dropped } from './dropped.ts';
import { LEFT_OUT_REASONS, type LeftOutReason } from './left-out.ts';
import type { ScanStats } from './scan-stats.ts';

interface SurveyCounts {
  files: { name: string }[];
  rows: number;
  dropped: Dropped;
  leftOut: { name: string; reason: LeftOutReason }[];
}

function explain({ rows, dropped, leftOut }: SurveyCounts, stats: ScanStats): string {
  if (rows === 0) return 'there are no rows. Use files that contain order-book data.';
  if (dropped.unselected === rows) {
    return `none of the ${formatCount(rows)} rows lies in the chosen symbols and times. Widen the range between "from" and "to".`;
  }
  const excluded = leftOut.filter(({ reason }) => reason !== 'unusable');
  if (excluded.length > 0) {
    const books = formatList(excluded.map(({ name, reason }) => `${name} (${LEFT_OUT_REASONS[reason]})`));
    return `every book is left out: ${books}. Select a spread by its symbol to keep it, or use other data.`;
  }
  if (dropped.crossed > rows / 2)
    return `${formatCount(dropped.crossed)} of ${formatCount(rows)} rows have a bid above their ask, or levels out of order. Check that no columns are swapped.`;
  if (dropped.shortSeries > stats.minSeriesSnapshots && stats.longestDroppedSeries === 1)
    return 'a pause follows every row and ends its series. Use rows that are closer together, or raise the setting pauseMinutes.';
  if (dropped.shortSeries > 0) {
    return (
      `the data is too short: its longest series has ${formatCount(stats.longestDroppedSeries)} snapshots, and ` +
      `${formatCount(stats.minSeriesSnapshots)} are needed. Use more data.`
    );
  }
  if (dropped.noSnapshot + dropped.unselected === rows)
    return 'there are level updates, but no full snapshot to apply them to. Use data that includes one.';
  const counts = (Object.keys(dropped) as (keyof Dropped)[])
    .filter((reason) => dropped[reason] > 0)
    .map((reason) => `${formatCount(dropped[reason])} ${DROP_REASONS[reason]}`);
  return `no row can be used (${counts.join('; ')}). Use data with quotes on both sides.`;
}

/** The error for data that leaves no series, with the likeliest cause. */
export function noUsableDataError(counts: SurveyCounts, stats: ScanStats): InputError {
  return new InputError(explain(counts, stats), { file: formatList(counts.files.map(({ name }) => name)) });
}
