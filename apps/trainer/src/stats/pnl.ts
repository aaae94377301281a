import type { Evidence } from '../config/schema.ts';
import { addByBlock, cutBlocks } from './blocks.ts';
import { isSignificant, standardErrorOfSum } from './bootstrap.ts';
import { sum } from './describe.ts';

/** Whether a policy's profit on the second half of validation was clear enough to trade on. */
export interface Gate {
  readonly trades: boolean;
  /** In price units, after costs. */
  readonly net: number;
  /** Null with under two blocks. */
  readonly deviation: number | null;
  readonly blocks: number;
}

/**
 * One book's backtest, in time order. Each series starts flat, and its last entry closes it: position 0, move 0.
 * A decision that could not fill repeats the position before it.
 */
export interface BookDecisions {
  /** The survey's id. */
  readonly book: number;
  /** In price units. */
  readonly tick: number;
  readonly times: BigInt64Array;
  /** Trading days, as YYYYMMDD. */
  readonly days: Int32Array;
  /** After the fill: -1, 0 or 1. */
  readonly positions: Int8Array;
  /** The mid's change from this fill to the next, in ticks. */
  readonly moves: Float32Array;
  /** At the fill, in ticks. */
  readonly spreads: Float32Array;
}

/** One book's backtest in money: price units, for one unit traded. */
export interface Ledger {
  readonly decisions: BookDecisions;
  /** Each decision's result before costs. */
  readonly gross: Float64Array;
  /** Each decision's result after half the spread and the fee on every unit traded. */
  readonly net: Float64Array;
  readonly totals: Totals;
}

/** A backtest's sums, in price units. */
export interface Totals {
  readonly net: number;
  readonly gross: number;
  readonly spreadCost: number;
  readonly fees: number;
  /** Changes of position. */
  readonly trades: number;
  /** Units bought or sold: a turn from short to long is one trade of two units. */
  readonly units: number;
}

/** Prices a book's decisions. Totals are summed in ticks, where they are exact. */
export function account(decisions: BookDecisions, fee: number): Ledger {
  const { positions, moves, spreads, tick } = decisions;
  const gross = new Float64Array(positions.length);
  const net = new Float64Array(positions.length);
  let grossTicks = 0;
  let spreadTicks = 0;
  let trades = 0;
  let units = 0;
  let held = 0;
  for (let at = 0; at < positions.length; at++) {
    const traded = Math.abs(positions[at] - held);
    held = positions[at];
    const earned = held === 0 ? 0 : held * moves[at];
    const paid = traded === 0 ? 0 : (traded * spreads[at]) / 2;
    gross[at] = earned * tick;
    net[at] = (earned - paid) * tick - traded * fee;
    grossTicks += earned;
    spreadTicks += paid;
    trades += Math.sign(traded);
    units += traded;
  }
  const fees = units * fee;
  const totals = {
    net: (grossTicks - spreadTicks) * tick - fees,
    gross: grossTicks * tick,
    spreadCost: spreadTicks * tick,
    fees,
    trades,
    units,
  };
  return { decisions, gross, net, totals };
}

/** The sums of several backtests. */
export function addTotals(parts: readonly Totals[]): Totals {
  const total = (key: keyof Totals): number => sum(parts.map((part) => part[key]));
  return {
    net: total('net'),
    gross: total('gross'),
    spreadCost: total('spreadCost'),
    fees: total('fees'),
    trades: total('trades'),
    units: total('units'),
  };
}

/** The result of all books after costs, in price units. */
export function netResult(books: readonly BookDecisions[], fee: number): number {
  return sum(books.map((book) => account(book, fee).totals.net));
}

/** The fee a unit at which the net result is zero: negative if the spread alone loses, null with no trades. */
export function breakEvenFee({ gross, spreadCost, units }: Totals): number | null {
  return units > 0 ? (gross - spreadCost) / units : null;
}

/** For each span of time: the decisions in it, their net result, and the sum of its squares. */
export function resultsByBlock(ledgers: readonly Ledger[], size: number): [number[], number[], number[]] {
  const times = ledgers.map((ledger) => ledger.decisions.times);
  const blocks = cutBlocks(times, size);
  const zeros = (): number[] => new Array(blocks.count).fill(0);
  const [counts, nets, squares] = [zeros(), zeros(), zeros()];
  for (const [book, { net }] of ledgers.entries()) {
    const squared = net.map((value) => value * value);
    addByBlock(counts, blocks.ends[book], new Uint8Array(net.length).fill(1));
    addByBlock(nets, blocks.ends[book], net);
    addByBlock(squares, blocks.ends[book], squared);
  }
  return [counts, nets, squares];
}

/** Judges a backtest's profit by the rules of evidence. */
export function policyGate(books: readonly BookDecisions[], fee: number, rules: Evidence): Gate {
  const ledgers = books.map((book) => account(book, fee));
  const [, nets] = resultsByBlock(ledgers, rules.blockDecisions);
  const net = sum(ledgers.map((ledger) => ledger.totals.net));
  const deviation = standardErrorOfSum(nets, rules.resamples);
  return { trades: isSignificant(net, deviation, nets.length, rules), net, deviation, blocks: nets.length };
}
