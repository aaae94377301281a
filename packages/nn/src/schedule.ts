import {
  type Bounds,
  type Device,
  expectChoice,
  expectInteger,
  expectNumber,
  expectOptions,
  expectTensor,
  refuse,
  Tensor,
} from '@warpline/cuda-core';

/** A value that moves from `from`, on the first step, to `to`, after `steps` steps, and stays there. */
export interface Ramp {
  /** The value that the move starts at. */
  readonly from: number;
  /** The value that it ends at. */
  readonly to: number;
  /** How many steps the move takes, after any warm-up. */
  readonly steps: number;
  /** By default `linear`. `cosine` is half a wave. */
  readonly curve?: 'linear' | 'cosine';
  /** Steps that come first, in which the value rises evenly to `from`. By default none. */
  readonly warmup?: number;
}

/** A constant, a ramp, or a one-element tensor that is read on every step. */
export type Schedule = number | Ramp | Tensor<'f32'>;

/** The largest step count. */
export const MOST_STEPS: number = 2 ** 32 - 1;

/** Checks a schedule, and returns it as native/schedule.h takes it. */
export function encodeSchedule(label: string, schedule: Schedule, device: Device, bounds: Bounds): object {
  const constant = { to: 0, steps: 0, warmup: 0, cosine: false };
  if (typeof schedule === 'number') return { ...constant, from: expectNumber(label, schedule, bounds) };
  if (schedule instanceof Tensor) {
    return { ...constant, from: expectTensor(label, schedule, { dtype: 'f32', size: 1, device }) };
  }
  if (typeof schedule !== 'object') refuse(label, 'a number, a tensor or { from, to, steps }', schedule);
  const known = ['from', 'to', 'steps', 'curve', 'warmup'] as const;
  const { from, to, steps, curve = 'linear', warmup = 0 } = expectOptions(label, schedule, known);
  return {
    from: expectNumber(`${label}.from`, from, bounds),
    to: expectNumber(`${label}.to`, to, bounds),
    steps: expectInteger(`${label}.steps`, steps, { min: 1, max: MOST_STEPS }),
    warmup: expectInteger(`${label}.warmup`, warmup, { min: 0, max: MOST_STEPS }),
    cosine: expectChoice(`${label}.curve`, curve, ['linear', 'cosine']) === 'cosine',
  };
}
