import { feeParts } from '../config/fee.ts';
import type { Config } from '../config/schema.ts';
import { feeFor, fillPrice } from './costs.ts';
import type { BookDecisions } from './pnl.ts';

/** One filled order. Money is in price units, for the whole order or position. */
export interface Trade {
  /** When the snapshot that prompted it was received. */
  readonly time: bigint;
  /** The units bought, or minus those sold. */
  readonly quantity: number;
  /** The units held afterwards. */
  readonly position: number;
  /** The mid of the book that it met, and the mean price at which it filled. */
  readonly mid: number;
  readonly price: number;
  readonly spreadCost: number;
  readonly fee: number;
  /** What the position earned until the next trade, at mid prices. */
  readonly gross: number;
  /** The same, less this trade's costs. */
  readonly net: number;
}

/** Drops the noise of binary fractions, so that 0.1 + 0.2 reads as 0.3. */
const tidy = (value: number): number => Number(value.toPrecision(13));

/** The trades among a book's decisions. Their results add up to the backtest's. */
export function* tradesOf(decisions: BookDecisions, costs: Pick<Config, 'fee' | 'size'>): Generator<Trade> {
  const { times, positions, prices, moves, slippage, tick } = decisions;
  const { size } = costs;
  for (let at = 0, held = 0; at < positions.length; at++) {
    const bought = positions[at] - held;
    if (bought === 0) continue;
    held = positions[at];
    let ticks = 0;
    for (let later = at; held !== 0 && positions[later] === held; later++) ticks += held * moves[later];
    const distance = slippage[at] * tick;
    const units = Math.abs(bought) * size;
    const [gross, spreadCost] = [ticks * tick * size, units * distance];
    const fee = feeFor(feeParts(costs.fee), units, units * fillPrice(prices[at], distance, bought));
    yield {
      time: times[at],
      quantity: bought * size,
      position: held * size,
      mid: tidy(prices[at]),
      price: tidy(prices[at] + Math.sign(bought) * distance),
      spreadCost: tidy(spreadCost),
      fee: tidy(fee),
      gross: tidy(gross),
      net: tidy(gross - spreadCost - fee),
    };
  }
}
