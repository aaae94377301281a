// Builds the alias table that native/anchors.h draws from. Each bucket holds its own range of windows, an
// alias range, and the probability of picking its own.

/** @internal The windows that start at `count` consecutive rows of the data set. */
export interface WindowRange {
  readonly series: number;
  readonly firstRow: number;
  readonly count: number;
}

/** @internal */
export const WORDS_PER_BUCKET = 8;
const [OWN, ALIAS] = [2, 5];

// Vose's method: each bucket that is under-full is topped up from one that is over-full.
function findAliases(weights: readonly number[]): { probabilities: number[]; aliases: number[] } {
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  const probabilities = weights.map((weight) => (weight / total) * weights.length);
  // Rounding can leave a bucket without a partner. It is then its own alias, unless its weight is zero.
  const drawable = weights.findIndex((weight) => weight > 0);
  const aliases = weights.map((weight, index) => (weight > 0 ? index : drawable));
  const underFull = [...probabilities.keys()].filter((index) => probabilities[index] < 1);
  const overFull = [...probabilities.keys()].filter((index) => probabilities[index] >= 1);
  while (underFull.length > 0 && overFull.length > 0) {
    const [small, large] = [underFull.pop(), overFull.pop()] as [number, number];
    aliases[small] = large;
    probabilities[large] = probabilities[large] + probabilities[small] - 1;
    (probabilities[large] < 1 ? underFull : overFull).push(large);
  }
  return { probabilities, aliases };
}

/** @internal At least one weight must be positive. */
export function buildBuckets(
  windowRanges: readonly WindowRange[],
  weights: readonly number[],
  capacity: number,
): BigInt64Array {
  const { probabilities, aliases } = findAliases(weights);
  const words = new BigInt64Array(capacity * WORDS_PER_BUCKET);
  const wordsOf = ({ series, firstRow, count }: WindowRange): bigint[] =>
    [series, firstRow, count].map(BigInt);
  for (const [index, range] of windowRanges.entries()) {
    const at = index * WORDS_PER_BUCKET;
    words[at] =
      probabilities[index] < 1 ? BigInt(Math.floor(probabilities[index] * 2 ** 64)) : 2n ** 64n - 1n;
    words.set(wordsOf(range), at + OWN);
    words.set(wordsOf(windowRanges[aliases[index]]), at + ALIAS);
  }
  return words;
}

/** @internal */
export function windowRangesOf(words: BigInt64Array, count: number): WindowRange[] {
  return Array.from({ length: Math.min(count, words.length / WORDS_PER_BUCKET) }, (_, index) => {
    const at = index * WORDS_PER_BUCKET + OWN;
    return { series: Number(words[at]), firstRow: Number(words[at + 1]), count: Number(words[at + 2]) };
  });
}
