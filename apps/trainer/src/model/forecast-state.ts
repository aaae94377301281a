import type { Tensor } from '@warpline/cuda-core';
import { type Network, newest, type Pass } from '@warpline/nn';
import { groupOf } from '../dataset/snapshots.ts';
import { HIDDEN } from './networks.ts';

/** What the policy is told by the forecaster about each window's newest row. */
export interface ForecastState {
  readonly hidden: Tensor<'f32'>;
  readonly logits: Tensor<'f32'>;
}

/** A forecaster's passes over a batch of windows, and over those one decision later. */
export interface ForecasterPasses {
  readonly current: Pass;
  readonly next: Pass;
}

/** Runs both passes side by side. */
export function forwardBoth({ current, next }: ForecasterPasses): void {
  current.input.device.fork(
    () => current.forward(),
    () => next.forward(),
  );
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
