import type { Ledger } from './pnl.ts';

const CURVE_POINTS = 400;

/** A book's running result, thinned for drawing. */
export interface Curve {
  /** Since the epoch. */
  readonly seconds: number[];
  readonly gross: number[];
  readonly net: number[];
  /** The deepest since the point before, so that thinning hides no trough. */
  readonly drawdown: number[];
}

/** Draws a book's backtest as a few hundred points, of which the last is its final result. */
export class CurveTracer {
  readonly curve: Curve = { seconds: [], gross: [], net: [], drawdown: [] };
  #sums = { done: 0, gross: 0, net: 0, below: 0, deepest: 0 };

  /** `count` is the number of decisions in all its ledgers. */
  constructor(private readonly count: number) {}

  /** Takes in the book's next ledger. */
  add(ledger: Ledger): void {
    const { curve, count } = this;
    const stride = Math.ceil(count / CURVE_POINTS);
    let { done, gross, net, below, deepest } = this.#sums;
    for (let at = 0; at < ledger.net.length; at++, done++) {
      gross += ledger.gross[at];
      net += ledger.net[at];
      below = Math.max(0, below - ledger.net[at]);
      deepest = Math.max(deepest, below);
      if (done % stride !== 0 && done !== count - 1) continue;
      curve.seconds.push(Number(ledger.decisions.times[at]) / 1e9);
      curve.gross.push(gross);
      curve.net.push(net);
      curve.drawdown.push(deepest);
      deepest = 0;
    }
    this.#sums = { done, gross, net, below, deepest };
  }
}
