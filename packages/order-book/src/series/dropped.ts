/** Why a row may not become a snapshot, in words. Every such row is counted under exactly one of these. */
export const DROP_REASONS = Object.freeze({
  unselected: 'outside the chosen symbols or times',
  merged: 'merged into a later row with the same time',
  oneSided: 'one or both sides of the book empty',
  crossed: 'book crossed, or its levels out of order',
  halted: 'trading halted',
  shortSeries: 'in a series too short to use',
  leftOut: 'in a book that is left out',
});

/** Rows that did not become snapshots, by reason. */
export type Dropped = Record<keyof typeof DROP_REASONS, number>;

/** The sum of some counts, which is all zeros for none. */
export function sumDropped(parts: readonly Dropped[] = []): Dropped {
  const sum = { unselected: 0, merged: 0, oneSided: 0, crossed: 0, halted: 0, shortSeries: 0, leftOut: 0 };
  for (const reason of Object.keys(sum) as (keyof Dropped)[]) {
    for (const part of parts) sum[reason] += part[reason];
  }
  return sum;
}
