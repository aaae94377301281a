import { formatCount, InputError, listSome } from '../errors.ts';
import { DROP_REASONS, type Dropped } from './dropped.ts';
import { LEFT_OUT_REASONS, type LeftOutReason } from './left-out.ts';
import type { Tally } from './tally.ts';

interface Findings {
  files: { name: string }[];
  rows: number;
  dropped: Dropped;
  leftOut: { name: string; reason: LeftOutReason }[];
}

function explain({ rows, dropped, leftOut }: Findings, tally: Tally): string {
  if (rows === 0) return 'there are no rows. Give files that hold some.';
  if (dropped.unselected === rows) {
    return `none of the ${formatCount(rows)} rows lies in the chosen symbols and times. Widen "from" and "to".`;
  }
  const excluded = leftOut.filter(({ reason }) => reason !== 'unusable');
  if (excluded.length > 0) {
    const books = listSome(excluded.map(({ name, reason }) => `${name} (${LEFT_OUT_REASONS[reason]})`));
    return `every book is left out: ${books}. Select a spread by its symbol to keep it, or give other data.`;
  }
  if (dropped.shortSeries > 0) {
    return (
      `the data is too short: its longest series has ${formatCount(tally.longestShort)} snapshots, and ` +
      `${formatCount(tally.minSeriesSnapshots)} are needed. Give more data.`
    );
  }
  const counts = (Object.keys(dropped) as (keyof Dropped)[])
    .filter((reason) => dropped[reason] > 0)
    .map((reason) => `${formatCount(dropped[reason])} ${DROP_REASONS[reason]}`);
  return `no row can be used (${counts.join('; ')}). Give data with quotes on both sides.`;
}

/** The error for data that leaves no series, with the likeliest cause. */
export function nothingUsable(findings: Findings, tally: Tally): InputError {
  return new InputError(explain(findings, tally), { file: listSome(findings.files.map(({ name }) => name)) });
}
