// The table that native/anchors.h draws from. Each bucket holds its own run, another run, and the share of the
// bucket's draws that go to its own.

/** @internal Windows that start at `count` neighbouring rows of the data set. */
export interface Run {
  readonly series: number;
  readonly firstRow: number;
  readonly count: number;
}

/** @internal */
export const WORDS_PER_BUCKET = 8;
const [OWN, ALIAS] = [2, 5];

// Vose's method: each bucket that is under-full is topped up from one that is over-full.
function pairUp(weights: readonly number[]): { shares: number[]; aliases: number[] } {
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  const shares = weights.map((weight) => (weight / total) * weights.length);
  // Rounding can leave a bucket without a partner. It is then its own, unless it is empty.
  const drawable = weights.findIndex((weight) => weight > 0);
  const aliases = weights.map((weight, index) => (weight > 0 ? index : drawable));
  const underFull = [...shares.keys()].filter((index) => shares[index] < 1);
  const overFull = [...shares.keys()].filter((index) => shares[index] >= 1);
  while (underFull.length > 0 && overFull.length > 0) {
    const [taker, giver] = [underFull.pop(), overFull.pop()] as [number, number];
    aliases[taker] = giver;
    shares[giver] = shares[giver] + shares[taker] - 1;
    (shares[giver] < 1 ? underFull : overFull).push(giver);
  }
  return { shares, aliases };
}

/** @internal At least one weight must be positive. */
export function buildBuckets(
  runs: readonly Run[],
  weights: readonly number[],
  capacity: number,
): BigInt64Array {
  const { shares, aliases } = pairUp(weights);
  const words = new BigInt64Array(capacity * WORDS_PER_BUCKET);
  const wordsOf = ({ series, firstRow, count }: Run): bigint[] => [series, firstRow, count].map(BigInt);
  for (const [index, run] of runs.entries()) {
    const at = index * WORDS_PER_BUCKET;
    words[at] = shares[index] < 1 ? BigInt(Math.floor(shares[index] * 2 ** 64)) : 2n ** 64n - 1n;
    words.set(wordsOf(run), at + OWN);
    words.set(wordsOf(runs[aliases[index]]), at + ALIAS);
  }
  return words;
}

/** @internal */
export function runsOf(words: BigInt64Array, count: number): Run[] {
  return Array.from({ length: Math.min(count, words.length / WORDS_PER_BUCKET) }, (_, index) => {
    const at = index * WORDS_PER_BUCKET + OWN;
    return { series: Number(words[at]), firstRow: Number(words[at + 1]), count: Number(words[at + 2]) };
  });
}
