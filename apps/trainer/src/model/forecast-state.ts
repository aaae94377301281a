import type { Tensor } from '@warpline/cuda-core';
import { type Network, newest, type Pass } from '@warpline/nn';
import { groupOf } from '../dataset/snapshots.ts';
import { HIDDEN } from './networks.ts';

/** What the policy is told by the forecaster about each window's newest row. */
export interface ForecastState {
  readonly hidden: Tensor<'f32'>;
  readonly logits: Tensor<'f32'>;
}

/** That, for a batch of windows and for those one decision later. */
export interface ForecastPair {
  readonly current: ForecastState;
  readonly next: ForecastState;
}

/** Binds a forecaster so that it computes its state at each window's newest row, and as little else as it can. */
export function bindForecastState(forecaster: Network, windows: Tensor<'f32'>): Pass {
  return forecaster.bind(windows, { training: false, newestOnly: true, keep: [HIDDEN] });
}

/** Views of a forecaster's pass, which must keep its hidden units. */
export function forecastStateOf({ output, activations }: Pass, horizons: number): ForecastState {
  const last = (rows: Tensor<'f32'>): Tensor<'f32'> => (rows.shape.length === 3 ? newest(rows) : rows);
  return { hidden: last(activations[HIDDEN]), logits: groupOf(last(output), 'direction', horizons) };
}

/** The same for a pass over a batch of windows followed by those one decision later. */
export function forecastPairOf(pass: Pass, horizons: number): ForecastPair {
  const { hidden, logits } = forecastStateOf(pass, horizons);
  const batch = hidden.shape[0] / 2;
  const [current, next] = [0, batch].map((from) => ({
    hidden: hidden.rows(from, from + batch),
    logits: logits.rows(from, from + batch),
  }));
  return { current, next };
}
