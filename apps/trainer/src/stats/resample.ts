// Sums of blocks that are drawn with replacement. The seed is fixed, so equal blocks give equal figures. A run asks about
// the same blocks many times, for a book and for all, a trial and its ensemble, a fold and the verdict, so recent results
// are kept.
import { createHash } from 'node:crypto';
import { Xorshift128 } from '@warpline/order-book';

const KEPT_RESULTS = 64;
/** Draws are made, and the latest kept, this many at a time at most. */
const MAX_DRAWS = 2 ** 22;

const results = new Map<string, Float64Array>();
let latest: { blocks: number; draws: Uint16Array } | undefined;

function draw(random: Xorshift128, blocks: number, resamples: number): Uint16Array {
  const draws = new Uint16Array(blocks * resamples);
  for (let at = 0; at < draws.length; at++) draws[at] = Math.floor(random.uniform() * blocks);
  return draws;
}

/** The draws of all resamples, in one or more parts. */
function* drawsFor(blocks: number, resamples: number): Generator<Uint16Array> {
  const random = new Xorshift128(1);
  const atOnce = Math.floor(MAX_DRAWS / blocks);
  if (resamples > atOnce) {
    for (let done = 0; done < resamples; done += atOnce)
      yield draw(random, blocks, Math.min(atOnce, resamples - done));
    return;
  }
  if (latest?.blocks !== blocks || latest.draws.length !== blocks * resamples)
    latest = { blocks, draws: draw(random, blocks, resamples) };
  yield latest.draws;
}

/** Adds up the resamples that some draws make. Four go side by side, since each addition must wait for the one before. */
function addUp(totals: Float64Array, draws: Uint16Array, sums: Float64Array): void {
  const { length } = totals;
  const last = draws.length / length - 1;
  for (let first = 0; first <= last; first += 4) {
    const [a, b, c, d] = [0, 1, 2, 3].map((lane) => Math.min(first + lane, last));
    let [sumA, sumB, sumC, sumD] = [0, 0, 0, 0];
    for (let at = 0; at < length; at++) {
      sumA += totals[draws[a * length + at]];
      sumB += totals[draws[b * length + at]];
      sumC += totals[draws[c * length + at]];
      sumD += totals[draws[d * length + at]];
    }
    [sums[a], sums[b], sums[c], sums[d]] = [sumA, sumB, sumC, sumD];
  }
}

/** For each resample, the sum of the drawn blocks' totals. Lists of one length get the same draws. Do not change the result. */
export function resampledSums(totals: Float64Array, resamples: number): Float64Array {
  const key = `${resamples} ${createHash('sha256').update(totals).digest('base64')}`;
  const known = results.get(key);
  if (known) return known;
  const sums = new Float64Array(resamples);
  let resample = 0;
  for (const draws of drawsFor(totals.length, resamples)) {
    addUp(totals, draws, sums.subarray(resample));
    resample += draws.length / totals.length;
  }
  if (results.size === KEPT_RESULTS) results.delete(results.keys().next().value as string);
  results.set(key, sums);
  return sums;
}
