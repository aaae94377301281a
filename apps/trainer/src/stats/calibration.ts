import { type DirectionRows, hasDirection } from './auc.ts';

const BINS = 20;

/** The moved rows whose forecasts fell in one twentieth of 0 to 1. */
export interface CalibrationBin {
  readonly rows: number;
  /** Their mean forecast. */
  readonly forecast: number;
  /** The share of them on which the mid rose. */
  readonly rose: number;
}

/** Sets forecasts against outcomes at one horizon. Empty bins are left out. */
export function calibrate(book: DirectionRows, horizons: number, horizon: number): CalibrationBin[] {
  const bins = Array.from({ length: BINS }, () => ({ rows: 0, forecasts: 0, rises: 0 }));
  for (let at = horizon; at < book.moves.length; at += horizons) {
    const move = book.moves[at];
    if (!hasDirection(move)) continue;
    const probability = book.probabilities[at];
    const bin = bins[Math.min(BINS - 1, Math.floor(probability * BINS))];
    bin.rows++;
    bin.forecasts += probability;
    if (move > 0) bin.rises++;
  }
  return bins
    .filter((bin) => bin.rows > 0)
    .map(({ rows, forecasts, rises }) => ({ rows, forecast: forecasts / rows, rose: rises / rows }));
}
