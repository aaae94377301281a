import {
  ArgumentError,
  expectChoice,
  expectNumber,
  expectOptions,
  expectTensor,
  type Tensor,
} from '@warpline/cuda-core';
import type { NativeTerm } from './operations.ts';
import { FLOAT_RANGE, LOSS_OPTIONS, type LossOptions, Samples } from './samples.ts';
import { runSingleLoss } from './single-loss.ts';

/** The arguments of `smoothness`. A pair of steps takes the sample weight of its later one. */
export interface SmoothnessOptions extends LossOptions {
  /** [K, B, H] for K steps of time. Give either these or `logits`; whichever is given gets the gradient. */
  readonly probabilities?: Tensor<'f32'>;
  /** The scores before the sigmoid, in place of `probabilities`. */
  readonly logits?: Tensor<'f32'>;
  /** The weight of each of the H columns, or one number for all. */
  readonly lambda: number | Tensor<'f32'>;
  /** [H]: receives each column's mean squared change, before `lambda` and `weight`. */
  readonly raw?: Tensor<'f32'>;
  /** 'time-major' by default. With 'batch-major' the input is [B, K, H]. */
  readonly layout?: 'time-major' | 'batch-major';
}

const KEYS = ['probabilities', 'logits', 'lambda', 'raw', 'layout', ...LOSS_OPTIONS] as const;

/** @internal */
export function describeSmoothness(call: string, options: SmoothnessOptions): NativeTerm {
  const {
    logits,
    probabilities,
    lambda,
    raw,
    layout = 'time-major',
  } = expectOptions(`${call}: options`, options, KEYS);
  const fromLogits = logits !== undefined;
  if (fromLogits === (probabilities !== undefined)) {
    throw new ArgumentError(`${call}: pass either probabilities or logits, but not both`);
  }
  const name = fromLogits ? 'logits' : 'probabilities';
  const input = expectTensor(`${call}: ${name}`, options[name], { shape: [null, null, null] });
  const samples = new Samples(call, name, input, 'element-wise');
  const isTimeMajor = expectChoice(`${call}: layout`, layout, ['time-major', 'batch-major']) === 'time-major';
  const [steps, batch] = isTimeMajor ? samples.axes : samples.axes.toReversed();
  const stepRows = isTimeMajor ? batch : 1;
  const perColumn = { dtype: 'f32', size: samples.cols, device: input.device } as const;
  const isShared = typeof lambda === 'number';
  return {
    samples: samples.describe(options, Math.max(steps - 1, 0) * batch),
    smoothness: {
      stepRows,
      sequenceRows: steps * stepRows,
      fromLogits,
      lambda: isShared ? expectNumber(`${call}: lambda`, lambda, FLOAT_RANGE) : 0,
      lambdas: isShared ? undefined : expectTensor(`${call}: lambda`, lambda, perColumn),
      raw: raw === undefined ? undefined : expectTensor(`${call}: raw`, raw, perColumn),
    },
  };
}

/** `Σ lambda[h] raw[h]`, where `raw[h]` is the mean of `(p[k] - p[k-1])²` over the (K - 1) × B pairs. */
export function smoothness(options: SmoothnessOptions): void {
  runSingleLoss('smoothness', options, describeSmoothness);
}
