// What a feature sees of one snapshot. These functions run in kernels, and on the host for the sample book.

/** Ten levels on each side, best first. Prices are in ticks. A missing level has size 0 and repeats the price before it. */
export interface Levels {
  readonly bidPrice: readonly number[];
  readonly askPrice: readonly number[];
  readonly bidSize: readonly number[];
  readonly askSize: readonly number[];
  readonly mid: number;
  readonly spread: number;
}

/** One snapshot. docs/trainer-features.md explains each field. */
export interface Book extends Levels {
  readonly bidAdded: readonly number[];
  readonly askAdded: readonly number[];
  readonly bidRemoved: readonly number[];
  readonly askRemoved: readonly number[];
  readonly tradeVolume: number;
  readonly isTrade: boolean;
  readonly index: number;
  readonly time: number;
  readonly elapsed: number;
  readonly timeOfDay: number;
  readonly tick: number;
  readonly extra: Readonly<Record<string, number>>;
}

/** A snapshot with the levels of the one before it. A series' first snapshot follows itself. */
export interface Moment {
  readonly book: Book;
  readonly before: Levels;
}

type Numbers = readonly number[];

/** Levels with their mid and spread. */
export function levelsOf(bidPrice: Numbers, askPrice: Numbers, bidSize: Numbers, askSize: Numbers): Levels {
  const [mid, spread] = [(bidPrice[0] + askPrice[0]) / 2, askPrice[0] - bidPrice[0]];
  return { bidPrice, askPrice, bidSize, askSize, mid, spread };
}

/**
 * How much more each level holds than the other snapshot holds at the same price. A price that is deeper than the
 * other snapshot shows counts as unchanged. `deeper` is the sign of a step away from the mid.
 */
function surplus(
  prices: Numbers,
  sizes: Numbers,
  otherPrices: Numbers,
  otherSizes: Numbers,
  deeper: number,
): number[] {
  return prices.map((price, level) => {
    let rest = deeper * price > deeper * otherPrices[otherPrices.length - 1] ? 0 : sizes[level];
    for (let other = 0; other < otherPrices.length; other++)
      rest -= otherPrices[other] === price ? otherSizes[other] : 0;
    return Math.max(rest, 0);
  });
}

/** The size added at each of a snapshot's levels, and that removed from each level of the one before. */
export function changesOf(now: Levels, before: Levels): Pick<Book, `${'bid' | 'ask'}${'Added' | 'Removed'}`> {
  return {
    bidAdded: surplus(now.bidPrice, now.bidSize, before.bidPrice, before.bidSize, -1),
    askAdded: surplus(now.askPrice, now.askSize, before.askPrice, before.askSize, 1),
    bidRemoved: surplus(before.bidPrice, before.bidSize, now.bidPrice, now.bidSize, -1),
    askRemoved: surplus(before.askPrice, before.askSize, now.askPrice, now.askSize, 1),
  };
}

function mirrorLevels({ bidPrice, askPrice, bidSize, askSize }: Levels, origin: number): Levels {
  const reflect = (price: number): number => 2 * origin - price;
  return levelsOf(askPrice.map(reflect), bidPrice.map(reflect), askSize, bidSize);
}

/** Exchanges bids and asks, buyers and sellers, and reflects the prices about `origin`. */
export function mirror({ book, before }: Moment, origin: number): Moment {
  return {
    book: {
      ...book,
      ...mirrorLevels(book, origin),
      bidAdded: book.askAdded,
      askAdded: book.bidAdded,
      bidRemoved: book.askRemoved,
      askRemoved: book.bidRemoved,
      tradeVolume: -book.tradeVolume,
    },
    before: mirrorLevels(before, origin),
  };
}
