// A made-up series on which features are tried on the host. Models store their user features' values on it, so no
// number here may ever change.
import { createHash } from 'node:crypto';
import { changesOf, type Levels, levelsOf, type Moment } from './book.ts';

/** The number of its snapshots. */
export const SAMPLE_ROWS = 200;
/** The price about which it is mirrored. */
export const SAMPLE_ORIGIN = 10_000;

/** Its tick, in price units. */
export const SAMPLE_TICK = 0.01;

/** Draws numbers from 0 up to 1, which depend only on the seed. */
export function uniformDraws(seed: string, count: number): number[] {
  const bytes = createHash('shake256', { outputLength: 4 * count })
    .update(seed)
    .digest();
  const draws: number[] = [];
  for (let at = 0; at < bytes.length; at += 4) draws.push(bytes.readUInt32LE(at) / 2 ** 32);
  return draws;
}

/** The snapshots. `extra` gives the extra columns of a row. */
export function sampleBook(
  extra: (row: number, mid: number) => Readonly<Record<string, number>> = () => ({}),
): Moment[] {
  const draws = uniformDraws('sample book', 128 * SAMPLE_ROWS).values();
  const uniform = (): number => draws.next().value as number;
  const below = (bound: number): number => Math.floor(bound * uniform());
  const sizeOf = (): number => Math.ceil(10 ** (5 * uniform()));
  const sizes = new Map<number, number>();
  const empty = new Set<number>();
  let [bid, ask, time] = [SAMPLE_ORIGIN, SAMPLE_ORIGIN + 2, 0];
  let before: Levels | undefined;

  const side = (best: number, deeper: number): [readonly number[], readonly number[]] => {
    const prices: number[] = [];
    for (let price = best; prices.length < 10; price += deeper) {
      if (below(16) === 0 && !empty.delete(price)) empty.add(price);
      if (price === best || !empty.has(price)) prices.push(price);
    }
    for (const price of prices) if (!sizes.has(price) || below(4) === 0) sizes.set(price, sizeOf());
    return [Object.freeze(prices), Object.freeze(prices.map((price) => sizes.get(price) as number))];
  };

  return Array.from({ length: SAMPLE_ROWS }, (_, index) => {
    if (index > 0 && below(2) === 0) bid += below(7) - 3;
    if (ask <= bid || below(2) === 0) ask = bid + 1 + below(6);
    const [[bidPrice, bidSize], [askPrice, askSize]] = [side(bid, -1), side(ask, 1)];
    const now = levelsOf(bidPrice, askPrice, bidSize, askSize);
    const elapsed = index === 0 ? 0 : 10 ** (6 * uniform() - 5);
    const tradeVolume = below(3) === 0 ? (2 * below(2) - 1) * sizeOf() : 0;
    const earlier = before ?? now;
    [before, time] = [now, time + elapsed];
    const changes = changesOf(now, earlier);
    for (const levels of Object.values(changes)) Object.freeze(levels);
    const clock = { index, time, elapsed, timeOfDay: 432 * index };
    const trade = { tradeVolume, isTrade: tradeVolume !== 0 };
    return {
      book: { ...now, ...changes, ...clock, ...trade, tick: SAMPLE_TICK, extra: extra(index, now.mid) },
      before: earlier,
    };
  });
}
