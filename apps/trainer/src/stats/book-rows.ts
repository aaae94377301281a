/**
 * What happened after each of one book's rows, in time order. Matrices have a column for each horizon, and prices
 * are in the book's ticks.
 */
export interface BookRows {
  readonly times: BigInt64Array;
  /** The mid's change over the horizon; NaN where that leaves the series or the range. */
  readonly moves: Float32Array;
  /** The same between the fills of orders sent at the horizon's first and last snapshots; NaN also where the first meets no valid book. */
  readonly fillMoves: Float32Array;
  /** What it costs to buy one lot and sell it again at once, per unit, with fees. */
  readonly roundTrips: Float32Array;
}
