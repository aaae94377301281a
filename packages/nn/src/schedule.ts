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

/** A value that is annealed from `from` to `to` over `steps` steps, and then stays at `to`. */
export interface Ramp {
  /** The first value after any warm-up. */
  readonly from: number;
  /** The final value. */
  readonly to: number;
  /** The length of the annealing, not counting the warm-up. */
  readonly steps: number;
  /** The default is `linear`. `cosine` is cosine annealing, over half a period. */
  readonly curve?: 'linear' | 'cosine';
  /** The number of initial steps in which the value rises linearly to `from`. The default is 0. */
  readonly warmup?: number;
}

/** A constant, a ramp, or a one-element tensor that is read on every step. */
export type Schedule = number | Ramp | Tensor<'f32'>;

/** `Schedule` in native/schedule.h. */
export interface NativeSchedule {
  readonly from: number | Tensor<'f32'>;
  readonly to: number;
  readonly steps: number;
  readonly warmup: number;
  readonly cosine: boolean;
}

/** The largest step count. */
export const MAX_STEPS: number = 2 ** 32 - 1;

/** Checks a schedule, and converts it to its native form. */
export function encodeSchedule(
  label: string,
  schedule: Schedule,
  device: Device,
  bounds: Bounds,
): NativeSchedule {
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
    steps: expectInteger(`${label}.steps`, steps, { min: 1, max: MAX_STEPS }),
    warmup: expectInteger(`${label}.warmup`, warmup, { min: 0, max: MAX_STEPS }),
    cosine: expectChoice(`${label}.curve`, curve, ['linear', 'cosine']) === 'cosine',
  };
}
