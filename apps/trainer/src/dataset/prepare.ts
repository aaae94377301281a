// From a stored snapshot to what features read. A kernel runs this on files, and the live predictor on the host.
import { type Book, changesOf, levelsOf } from '../features/book.ts';
import { walkBook } from '../stats/costs.ts';

/** The nanoseconds in a day. */
export const NANOSECONDS_PER_DAY = 86_400e9;
const STUB_TICKS = 2 ** 19;

type Numbers = readonly number[];
type Sides = 'bidPrice' | 'askPrice' | 'bidSize' | 'askSize';

/** A snapshot as it is stored, beside the one before it. */
export interface Stored extends Record<Sides | `${Sides}Before`, Numbers> {
  readonly time: number;
  readonly timeBefore: number;
  readonly firstTime: number;
  readonly row: number;
  readonly offset: number;
  readonly stepsPerTick: number;
  readonly origin: number;
  readonly lotSize: number;
}

/**
 * One side's prices in ticks. Stored prices are cut off at a distance that later rows can change, so a stub quote is
 * cut off sooner here, at a limit that seldom moves with the best price. `deeper` is the sign of a step away from the mid.
 */
function inTicksOf(stored: Numbers, { stepsPerTick, origin }: Stored, deeper: number): number[] {
  const limit = STUB_TICKS * (Math.round((deeper * stored[0]) / stepsPerTick / STUB_TICKS) + 1.5);
  return stored.map((steps) => origin + deeper * Math.min((deeper * steps) / stepsPerTick, limit));
}

/** Prices in ticks, times in seconds, and what is kept for trading. */
export type Prepared = Omit<
  Book,
  'bidSize' | 'askSize' | 'mid' | 'spread' | 'tradeVolume' | 'isTrade' | 'tick' | 'extra'
> &
  Record<'bidPriceBefore' | 'askPriceBefore' | 'quotes' | 'slippage', Numbers>;

/** Computes what features read, and what is kept for trading. */
export function prepareSnapshot(stored: Stored): Prepared {
  const { bidSize, askSize, time, lotSize } = stored;
  const [bidPrice, askPrice] = [
    inTicksOf(stored.bidPrice, stored, -1),
    inTicksOf(stored.askPrice, stored, 1),
  ];
  const [bidPriceBefore, askPriceBefore] = [
    inTicksOf(stored.bidPriceBefore, stored, -1),
    inTicksOf(stored.askPriceBefore, stored, 1),
  ];
  const now = levelsOf(bidPrice, askPrice, bidSize, askSize);
  const sell = (lots: number): number => walkBook(bidPrice, bidSize, now.spread, lots * lotSize);
  const buy = (lots: number): number => walkBook(askPrice, askSize, now.spread, lots * lotSize);
  return {
    bidPrice,
    askPrice,
    bidPriceBefore,
    askPriceBefore,
    ...changesOf(now, levelsOf(bidPriceBefore, askPriceBefore, stored.bidSizeBefore, stored.askSizeBefore)),
    index: stored.offset + stored.row,
    time: (time - stored.firstTime) * 1e-9,
    elapsed: (time - stored.timeBefore) * 1e-9,
    timeOfDay: (time % NANOSECONDS_PER_DAY) * 1e-9,
    quotes: [stored.bidPrice[0], stored.askPrice[0]],
    slippage: [sell(2), sell(1), buy(1), buy(2)],
  };
}
