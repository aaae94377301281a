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

/** Finds the trades among one book's decisions. Their results add up to the backtest's. */
export class TradeFinder {
  #held = 0;
  /** The trade that opened that position, which waits for the ticks that it earns. */
  #open: ((ticks: number) => Trade) | undefined;
  #ticks = 0;

  constructor(private readonly costs: Pick<Config, 'fee' | 'size'>) {}

  /** Takes in the book's next decisions, and gives the trades whose results are known with them. */
  *add(decisions: BookDecisions): Generator<Trade> {
    const { positions, moves } = decisions;
    for (let at = 0; at < positions.length; at++) {
      const bought = positions[at] - this.#held;
      if (bought !== 0) {
        if (this.#open) yield this.#open(this.#ticks);
        const trade = this.#start(decisions, at, bought);
        this.#held = positions[at];
        this.#ticks = 0;
        this.#open = this.#held === 0 ? undefined : trade;
        if (!this.#open) yield trade(0);
      }
      if (this.#open) this.#ticks += this.#held * moves[at];
    }
  }

  #start(
    { times, positions, prices, slippage, tick }: BookDecisions,
    at: number,
    bought: number,
  ): (ticks: number) => Trade {
    const { size } = this.costs;
    const [time, position, mid, distance] = [times[at], positions[at], prices[at], slippage[at] * tick];
    const units = Math.abs(bought) * size;
    const spreadCost = units * distance;
    const fee = feeFor(feeParts(this.costs.fee), units, units * fillPrice(mid, distance, bought));
    return (ticks) => ({
      time,
      quantity: bought * size,
      position: position * size,
      mid: tidy(mid),
      price: tidy(mid + Math.sign(bought) * distance),
      spreadCost: tidy(spreadCost),
      fee: tidy(fee),
      gross: tidy(ticks * tick * size),
      net: tidy(ticks * tick * size - spreadCost - fee),
    });
  }
}
