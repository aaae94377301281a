import { expectOptions, type Tensor } from '@warpline/cuda-core';
import type { NativeTerm } from './operations.ts';
import { MASKED_LOSS_OPTIONS, type MaskedLossOptions, Samples } from './samples.ts';
import { runSingleLoss } from './single-loss.ts';

/** The arguments of `softmaxCrossEntropy`. */
export interface SoftmaxCrossEntropyOptions extends MaskedLossOptions {
  /** A column for each class. */
  readonly logits: Tensor<'f32'>;
  /** Each sample's class, from 0. In i32, -1 masks a sample; in f32, NaN does. */
  readonly labels: Tensor<'i32' | 'f32'>;
}

const KEYS = ['logits', 'labels', ...MASKED_LOSS_OPTIONS] as const;

/** @internal */
export function describeSoftmaxCrossEntropy(call: string, options: SoftmaxCrossEntropyOptions): NativeTerm {
  const { logits, labels } = expectOptions(`${call}: options`, options, KEYS);
  const samples = new Samples(call, 'logits', logits, 'row-wise');
  const { dtype } = samples.column('labels', labels, ['i32', 'f32']);
  return {
    samples: samples.describeMasked(options, samples.rows),
    softmaxCrossEntropy: dtype === 'i32' ? { integerLabels: labels } : { floatLabels: labels },
  };
}

/** The mean over samples of `-log softmax(logits)[label]`. */
export function softmaxCrossEntropy(options: SoftmaxCrossEntropyOptions): void {
  runSingleLoss('softmaxCrossEntropy', options, describeSoftmaxCrossEntropy);
}
