import { expectOptions, type Tensor } from '@warpline/cuda-core';
import type { NativeTerm } from './operations.ts';
import { MASKED_LOSS_OPTIONS, type MaskedLossOptions, Samples } from './samples.ts';
import { runSingleLoss } from './single-loss.ts';

/** The arguments of `binaryCrossEntropy`. */
export interface BinaryCrossEntropyOptions extends MaskedLossOptions {
  /** The scores before the sigmoid. */
  readonly logits: Tensor<'f32'>;
  /** From 0 to 1, in the shape of `logits`. NaN masks an element. */
  readonly labels: Tensor<'f32'>;
  /** Multiplies the loss of positive labels: one weight per column, with leading axes that broadcast. */
  readonly positiveWeights?: Tensor<'f32'>;
}

const KEYS = ['logits', 'labels', 'positiveWeights', ...MASKED_LOSS_OPTIONS] as const;

/** @internal */
export function describeBinaryCrossEntropy(call: string, options: BinaryCrossEntropyOptions): NativeTerm {
  const { logits, labels, positiveWeights } = expectOptions(`${call}: options`, options, KEYS);
  const samples = new Samples(call, 'logits', logits, 'element-wise');
  const positives =
    positiveWeights === undefined ? undefined : samples.broadcastMatrix('positiveWeights', positiveWeights);
  return {
    samples: samples.describeMasked(options, logits.size),
    binaryCrossEntropy: {
      labels: samples.matrix('labels', labels),
      positiveWeights: positives?.tensor,
      positiveWeightRepeat: positives?.repeat ?? 1,
    },
  };
}

/** The mean of `-(positiveWeight y log σ(x) + (1 - y) log(1 - σ(x)))` over logits x and labels y. */
export function binaryCrossEntropy(options: BinaryCrossEntropyOptions): void {
  runSingleLoss('binaryCrossEntropy', options, describeBinaryCrossEntropy);
}
