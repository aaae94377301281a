import { expectOptions, expectTensor, type Tensor } from '@warpline/cuda-core';
import type { NativeTerm } from './operations.ts';
import { MASKED_LOSS_OPTIONS, type MaskedLossOptions, Samples } from './samples.ts';
import { runSingleLoss } from './single-loss.ts';

/** The arguments of `softmaxCrossEntropy`. */
export interface SoftmaxCrossEntropyOptions extends MaskedLossOptions {
  /** A column for each class. */
  readonly logits: Tensor<'f32'>;
  /**
   * Each sample's class, from 0. In i32, -1 masks a sample; in f32, NaN does. Or soft labels: a probability for
   * every class, in the shape of `logits`, where a row of NaN is masked.
   */
  readonly labels: Tensor<'i32' | 'f32'>;
}

const KEYS = ['logits', 'labels', ...MASKED_LOSS_OPTIONS] as const;

function describeLabels(call: string, samples: Samples, labels: Tensor): NativeTerm['softmaxCrossEntropy'] {
  const { dtype, shape } = expectTensor(`${call}: labels`, labels);
  if (
    samples.cols > 1 &&
    shape.length === samples.input.shape.length &&
    shape.at(-1) === samples.cols &&
    dtype === 'f32'
  )
    return { softLabels: samples.matrix('labels', labels) };
  const soft = ` for class indices, or f32 of shape [${samples.input.shape.join(', ')}] for soft labels`;
  samples.column('labels', labels, ['i32', 'f32'], samples.cols > 1 ? soft : '');
  return dtype === 'i32' ? { integerLabels: labels } : { floatLabels: labels };
}

/** @internal */
export function describeSoftmaxCrossEntropy(call: string, options: SoftmaxCrossEntropyOptions): NativeTerm {
  const { logits, labels } = expectOptions(`${call}: options`, options, KEYS);
  const samples = new Samples(call, 'logits', logits, 'row-wise');
  return {
    softmaxCrossEntropy: describeLabels(call, samples, labels),
    samples: samples.describeMasked(options, samples.rows),
  };
}

/** The mean over samples of `-log softmax(logits)[label]`, or of `-Σ labels × log softmax(logits)`. */
export function softmaxCrossEntropy(options: SoftmaxCrossEntropyOptions): void {
  runSingleLoss('softmaxCrossEntropy', options, describeSoftmaxCrossEntropy);
}
