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

/** A kernel holds this many of a row's values in registers. */
const MAX_CARRIED = 32;

/**
 * Prepares for a kernel to finish some states: it is given `carried`, and writes that and then `stateTail` into `rest`.
 * Only a wide forecaster has more hidden units, and a copy of those is enqueued.
 */
export function startStates(
  { hidden, logits }: ForecastState,
  states: Tensor<'f32'>,
): Record<'carried' | 'rest', Tensor<'f32'>> {
  const [, units] = hidden.shape;
  const copied = Math.max(0, units - MAX_CARRIED);
  if (copied > 0) copy(hidden.columns(0, copied), states.columns(0, copied));
  return {
    carried: hidden.columns(copied, units),
    rest: states.columns(copied, units + logits.shape[1] + 1 + POSITIONS),
  };
}
