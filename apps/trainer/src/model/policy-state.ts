// What the policy sees: the forecaster's hidden units and logits, the cost of a round trip, and a flag for each position.
import { copy, type Tensor } from '@warpline/cuda-core';
import type { ForecastState } from './forecast-state.ts';
import { POSITIONS } from './networks.ts';

/** A dead market's cost can be hundreds of times its volatility, which would swamp the other inputs. */
const MAX_QUOTED = 10;

/** The part of a state that follows the hidden units. Kernels call this. Positions are 0, 1 and 2 for short, flat and long. */
export function stateTail(logits: readonly number[], quoted: number, position: number): number[] {
  return [
    ...logits,
    Math.min(quoted, MAX_QUOTED),
    Number(position === 0),
    Number(position === 1),
    Number(position === 2),
  ];
}

/** Enqueues a copy of the hidden units into some states, and gives the columns that `stateTail` is for. */
export function startStates({ hidden, logits }: ForecastState, states: Tensor<'f32'>): Tensor<'f32'> {
  const [, units] = hidden.shape;
  copy(hidden, states.columns(0, units));
  return states.columns(units, units + logits.shape[1] + 1 + POSITIONS);
}
