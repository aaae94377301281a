import {
  type Bounds,
  type Device,
  expectArray,
  expectChoice,
  expectInteger,
  expectNumber,
  expectOptions,
  expectTensor,
  refuse,
  Tensor,
} from '@warpline/cuda-core';

/** A value that is annealed from `from` to `to` over `steps` steps, and then stays at `to`. */
export interface Ramp<Value = number> {
  /** The first value after any warm-up. */
  readonly from: Value;
  /** The final value. */
  readonly to: Value;
  /** The length of the annealing, not counting the warm-up. */
  readonly steps: number;
  /** The default is `linear`. `cosine` is cosine annealing, over half a period. */
  readonly curve?: 'linear' | 'cosine';
  /** The number of initial steps in which the value rises linearly to `from`. The default is 0. */
  readonly warmup?: number;
}

/** A constant, a ramp, or a one-element tensor that is read on every step. */
export type Schedule = number | Ramp | Tensor<'f32'>;

/** One number for all members of a network, or one for each. */
export type MemberValues = number | readonly number[];

/** A schedule whose numbers may be arrays, and whose tensor may have one element per member. */
export type MemberSchedule = MemberValues | Ramp<MemberValues> | Tensor<'f32'>;

/** `MemberScalar` in native/members.h. */
export interface NativeScalar {
  readonly values?: Tensor<'f32'>;
  readonly constant: number;
}

/** Where a setting is used. Only a setting for members may be an array, which `upload` puts on the device. */
export interface SettingContext {
  readonly device: Device;
  readonly members?: { readonly count: number; upload(values: Float32Array): Tensor<'f32'> };
}

/** `Schedule` in native/schedule.h. */
export interface NativeSchedule {
  readonly from: NativeScalar;
  readonly to: NativeScalar;
  readonly steps: number;
  readonly warmup: number;
  readonly cosine: boolean;
}

/** The largest step count. */
export const MAX_STEPS: number = 2 ** 32 - 1;

/** Checks each number of a setting with `expect`, and converts the setting to its native form. */
export function encodeScalar(
  label: string,
  value: MemberValues,
  { members }: SettingContext,
  expect: (label: string, value: unknown) => number,
): NativeScalar {
  if (!members || !Array.isArray(value)) return { constant: expect(label, value) };
  const expected = `${members.count} numbers, one per member`;
  if (expectArray(label, value, expected).length !== members.count)
    refuse(label, `an array of ${expected}`, value);
  const values = Float32Array.from(value, (item, member) => expect(`${label}[${member}]`, item));
  return { values: members.upload(values), constant: 0 };
}

/** Checks a schedule, and converts it to its native form. */
export function encodeSchedule(
  label: string,
  schedule: MemberSchedule,
  context: SettingContext,
  bounds: Bounds,
): NativeSchedule {
  const scalar = (name: string, value: MemberValues): NativeScalar =>
    encodeScalar(name, value, context, (itemName, item) => expectNumber(itemName, item, bounds));
  const constant = { to: { constant: 0 }, steps: 0, warmup: 0, cosine: false };
  if (typeof schedule === 'number' || Array.isArray(schedule))
    return { ...constant, from: scalar(label, schedule) };
  if (schedule instanceof Tensor) {
    const size = schedule.size === 1 ? 1 : (context.members?.count ?? 1);
    const values = expectTensor(label, schedule, {
      dtype: 'f32',
      size,
      device: context.device,
      contiguous: true,
    });
    return { ...constant, from: { values, constant: 0 } };
  }
  if (typeof schedule !== 'object') refuse(label, 'a number, a tensor or { from, to, steps }', schedule);
  const known = ['from', 'to', 'steps', 'curve', 'warmup'] as const;
  const {
    from,
    to,
    steps,
    curve = 'linear',
    warmup = 0,
  } = expectOptions(label, schedule as Ramp<MemberValues>, known);
  return {
    from: scalar(`${label}.from`, from),
    to: scalar(`${label}.to`, to),
    steps: expectInteger(`${label}.steps`, steps, { min: 1, max: MAX_STEPS }),
    warmup: expectInteger(`${label}.warmup`, warmup, { min: 0, max: MAX_STEPS }),
    cosine: expectChoice(`${label}.curve`, curve, ['linear', 'cosine']) === 'cosine',
  };
}
