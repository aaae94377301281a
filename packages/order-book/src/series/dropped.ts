/** The reasons why a row may not become a snapshot. Every such row is counted under exactly one. */
export const DROP_REASONS = Object.freeze({
  unselected: 'outside the chosen symbols or times',
  merged: 'merged into a later row of the same event or time',
  unfinishedEvent: 'in an event whose last row is missing',
  badTime: 'receive time flagged as inaccurate and out of order',
  badBook: 'book flagged as possibly wrong after a gap in the feed',
  noSnapshot: 'level update with no full snapshot before it, or none since a gap',
  oneSided: 'one or both sides of the book empty',
  crossed: 'book crossed, or its levels out of order',
  halted: 'trading halted',
  shortSeries: 'in a series too short to use',
  leftOut: 'in a book that is left out',
});

/** Rows that did not become snapshots, by reason. */
export type Dropped = Record<keyof typeof DROP_REASONS, number>;

/** Adds up counts. With no argument, returns all zeros. */
export function sumDropped(parts: readonly Dropped[] = []): Dropped {
  const reasons = Object.keys(DROP_REASONS) as (keyof Dropped)[];
  const sums = reasons.map((reason) => [reason, parts.reduce((sum, part) => sum + part[reason], 0)]);
  return Object.fromEntries(sums);
}
