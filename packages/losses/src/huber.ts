import { expectBoolean, expectNumber, expectOptions, type Tensor } from '@warpline/cuda-core';
import type { NativeTerm } from './operations.ts';
import { MASKED_LOSS_OPTIONS, type MaskedLossOptions, Samples } from './samples.ts';
import { runSingleLoss } from './single-loss.ts';

/** The arguments of `huber`. */
export interface HuberOptions extends MaskedLossOptions {
  /** The values that get the gradient. */
  readonly predictions: Tensor<'f32'>;
  /** In the shape of `predictions`. */
  readonly targets: Tensor<'f32'>;
  /** Where the loss turns from quadratic to linear: 1 by default. Infinity gives half the squared error. */
  readonly delta?: number;
  /** Treats a NaN target as missing, as `meanOver: 'labelled'` also does. Otherwise it is a fault. */
  readonly maskNaN?: boolean;
}

const KEYS = ['predictions', 'targets', 'delta', 'maskNaN', ...MASKED_LOSS_OPTIONS] as const;

/** @internal */
export function expectDelta(call: string, delta = 1): number {
  return delta === Infinity ? delta : expectNumber(`${call}: delta`, delta, { above: 0 });
}

/** @internal */
export function describeHuber(call: string, options: HuberOptions): NativeTerm {
  const {
    predictions,
    targets,
    delta,
    meanOver,
    maskNaN = meanOver === 'labelled',
  } = expectOptions(`${call}: options`, options, KEYS);
  const samples = new Samples(call, 'predictions', predictions, 'element-wise');
  const masksNan = expectBoolean(`${call}: maskNaN`, maskNaN);
  const described = samples.describeMasked(options, predictions.size);
  return {
    samples: masksNan ? described : { ...described, countsLabels: false },
    huber: { targets: samples.matrix('targets', targets), delta: expectDelta(call, delta), masksNan },
  };
}

/** The mean of `e² / 2` for errors e within `delta`, and of `delta (|e| - delta / 2)` for the others. */
export function huber(options: HuberOptions): void {
  runSingleLoss('huber', options, describeHuber);
}
