// Binary searches, for kernels and for the host.

/** The first index from `from` up to `to` that passes `test`, or `to`. Every index after one that passes must pass too. */
export function firstWhere(from: number, to: number, test: (index: number) => boolean): number {
  let [low, high] = [from, to];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The same, and quicker where the index is close to `from`. */
export function firstNearby(from: number, to: number, test: (index: number) => boolean): number {
  let reach = 1;
  while (from + reach < to && !test(from + reach)) reach *= 2;
  return firstWhere(from, Math.min(from + reach, to), test);
}

/** The range that an index lies in, given a table of ranges whose first column has their ends. */
export const rangeAt = (ranges: readonly (readonly number[])[], index: number): number =>
  firstWhere(0, ranges.length - 1, (range) => ranges[range][0] > index);
