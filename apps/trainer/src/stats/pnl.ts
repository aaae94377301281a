// Profit and loss: what a policy's decisions earn after costs.
import { BASIS_POINTS, feeParts } from '../config/fee.ts';
import type { Config } from '../config/schema.ts';
import { feeFor, fillPrice } from './costs.ts';
import { sum } from './describe.ts';

/**
 * One book's backtest, or a window of it, in time order. Each series starts flat, and its last entry closes it: position 0, move 0.
 * A decision that could not fill repeats the position before it.
 */
export interface BookDecisions {
  /** In price units. */
  readonly tick: number;
  /** How many days a year its market trades. */
  readonly daysPerYear: number;
  readonly times: BigInt64Array;
  /** Trading days, as YYYYMMDD. */
  readonly days: Int32Array;
  /** After the fill, in lots: -1, 0 or 1. */
  readonly positions: Int8Array;
  /** The mid at the fill, in price units. */
  readonly prices: Float64Array;
  /** The mid's change from this fill to the next, in ticks. */
  readonly moves: Float32Array;
  /** How far from the mid the order filled on average, in ticks. */
  readonly slippage: Float32Array;
  /** Orders that met no valid book, or too thin a one. */
  readonly unfilled: number;
}

/** What results are counted in: the book's own price units, or basis points of the value of one lot. */
export type ResultUnit = 'price' | 'bp';

/** A backtest's sums. */
export interface Totals {
  /** The result after all costs. */
  readonly net: number;
  /** The same in basis points of the value of one lot, whatever the unit of the other figures. */
  readonly netBp: number;
  /** The result at mid prices. */
  readonly gross: number;
  /** What was paid to cross the spread and walk the book. */
  readonly spreadCost: number;
  readonly fees: number;
  /** Changes of position. */
  readonly trades: number;
  /** Units bought or sold, or lots in a result in basis points. A turn from short to long trades two lots. */
  readonly units: number;
  /** The value of all that was bought or sold. */
  readonly turnover: number;
  /** Orders that did not fill. */
  readonly unfilled: number;
}

/** What a book's totals are worked out from. */
interface Sums
  extends Record<'grossTicks' | 'spreadTicks' | 'turnover' | 'trades' | 'lots' | 'unfilled', number> {
  /** The latest position, the number of decisions, and the sum of their prices' sizes. */
  readonly held: number;
  readonly count: number;
  readonly priced: number;
}

const NO_SUMS: Sums = {
  grossTicks: 0,
  spreadTicks: 0,
  turnover: 0,
  trades: 0,
  lots: 0,
  unfilled: 0,
  held: 0,
  count: 0,
  priced: 0,
};

/** Some of one book's decisions in money. Its lot and totals cover the book's earlier ledgers too. */
export interface Ledger {
  readonly decisions: BookDecisions;
  readonly unit: ResultUnit;
  /** The units in a lot, and its value at the book's mean price. */
  readonly lot: { readonly size: number; readonly value: number };
  /** Each decision's result before costs. */
  readonly gross: Float64Array;
  /** Each decision's result after the spread and the fee. */
  readonly net: Float64Array;
  readonly totals: Totals;
  readonly sums: Sums;
}

/** Prices a book's decisions, which follow those of `before`. Totals are summed in ticks, where they are exact. */
export function account(
  decisions: BookDecisions,
  { fee, size }: Pick<Config, 'fee' | 'size'>,
  before?: Ledger,
): Ledger {
  const { positions, prices, moves, slippage, tick } = decisions;
  const earlier = before?.sums ?? NO_SUMS;
  const [count, unfilled] = [earlier.count + positions.length, earlier.unfilled + decisions.unfilled];
  const charges = feeParts(fee);
  const gross = new Float64Array(positions.length);
  const net = new Float64Array(positions.length);
  let { grossTicks, spreadTicks, turnover, trades, lots, held, priced } = earlier;
  for (let at = 0; at < positions.length; at++) {
    const bought = positions[at] - held;
    const traded = Math.abs(bought);
    held = positions[at];
    const earned = held === 0 ? 0 : held * moves[at];
    const paid = traded * slippage[at];
    const value = traded * size * fillPrice(prices[at], slippage[at] * tick, bought);
    gross[at] = earned * tick * size;
    net[at] = (earned - paid) * tick * size - feeFor(charges, traded * size, value);
    grossTicks += earned;
    spreadTicks += paid;
    turnover += value;
    trades += Math.sign(traded);
    lots += traded;
    priced += Math.abs(prices[at]);
  }
  const fees = feeFor(charges, lots * size, turnover);
  const result = (grossTicks - spreadTicks) * tick * size - fees;
  // A spread between two contracts can be priced at zero, and a lot is then taken to be worth one tick.
  const lot = { size, value: size * Math.max(tick, priced / Math.max(1, count)) };
  const totals = {
    net: result,
    netBp: (BASIS_POINTS * result) / lot.value,
    gross: grossTicks * tick * size,
    spreadCost: spreadTicks * tick * size,
    fees,
    trades,
    units: lots * size,
    turnover,
    unfilled,
  };
  const sums = { grossTicks, spreadTicks, turnover, trades, lots, unfilled, held, count, priced };
  return { decisions, unit: 'price', lot, gross, net, totals, sums };
}

/** A ledger in basis points of a lot, which must be that of the book's last ledger. */
export function inBasisPoints(ledger: Ledger, lot: Ledger['lot']): Ledger {
  const { totals } = ledger;
  const convert = (money: number): number => (BASIS_POINTS * money) / lot.value;
  return {
    ...ledger,
    unit: 'bp',
    gross: ledger.gross.map(convert),
    net: ledger.net.map(convert),
    totals: {
      ...totals,
      net: totals.netBp,
      gross: convert(totals.gross),
      spreadCost: convert(totals.spreadCost),
      fees: convert(totals.fees),
      units: totals.units / lot.size,
      turnover: convert(totals.turnover),
    },
  };
}

/**
 * Makes books' results fit to be added. Several books go into basis points, as if the same value were traded in each,
 * so that an expensive book cannot drown a cheap one. A lone book keeps its price units.
 */
export function inCommonUnit(ledgers: readonly Ledger[]): readonly Ledger[] {
  return ledgers.length > 1 ? ledgers.map((ledger) => inBasisPoints(ledger, ledger.lot)) : ledgers;
}

/** The sums of several backtests in one unit. */
export function addTotals(parts: readonly Totals[]): Totals {
  const total = (key: keyof Totals): number => sum(parts.map((part) => part[key]));
  return {
    net: total('net'),
    netBp: total('netBp'),
    gross: total('gross'),
    spreadCost: total('spreadCost'),
    fees: total('fees'),
    trades: total('trades'),
    units: total('units'),
    turnover: total('turnover'),
    unfilled: total('unfilled'),
  };
}

/** The result of all books after costs, in their common unit. */
export function netResult(books: readonly BookDecisions[], costs: Pick<Config, 'fee' | 'size'>): number {
  return sum(inCommonUnit(books.map((book) => account(book, costs))).map((ledger) => ledger.totals.net));
}

/** The fee per unit at which the net result is zero: negative if the spread alone loses, null with no trades. */
export function breakEvenFee({ gross, spreadCost, units }: Totals): number | null {
  return units > 0 ? (gross - spreadCost) / units : null;
}

/** The same fee in basis points of the value traded. */
export function breakEvenFeeBp({ gross, spreadCost, turnover }: Totals): number | null {
  return turnover > 0 ? (BASIS_POINTS * (gross - spreadCost)) / turnover : null;
}
