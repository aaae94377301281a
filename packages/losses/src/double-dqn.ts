import { expectNumber, expectOptions, type Tensor } from '@warpline/cuda-core';
import { expectDelta } from './huber.ts';
import type { NativeTerm } from './operations.ts';
import { LOSS_OPTIONS, type LossOptions, Samples } from './samples.ts';
import { runSingleLoss } from './single-loss.ts';

/** The arguments of `doubleDqn`. Importance weights go in `sampleWeights`. */
export interface DoubleDqnOptions extends LossOptions {
  /** The online network's values of each state, with a column for each action. They get the gradient. */
  readonly q: Tensor<'f32'>;
  /** The online network's values of the next state, which choose its action. */
  readonly nextQ: Tensor<'f32'>;
  /** The target network's values of the next state, which evaluate that action. */
  readonly nextTargetQ: Tensor<'f32'>;
  /** The action taken in each sample, as a column of `q`. */
  readonly actions: Tensor<'i32'>;
  /** Each sample's reward, or its n-step return. */
  readonly rewards: Tensor<'f32'>;
  /** One for each sample, with 0 where an episode terminated, or one number for all. */
  readonly discounts: number | Tensor<'f32'>;
  /** Receives each sample's `target - q[action]`, with no weight applied. */
  readonly tdErrors?: Tensor<'f32'>;
  /** The Huber loss's delta, 1 by default. Infinity gives half the squared error. */
  readonly delta?: number;
}

const KEYS = [
  'q',
  'nextQ',
  'nextTargetQ',
  'actions',
  'rewards',
  'discounts',
  'tdErrors',
  'delta',
  ...LOSS_OPTIONS,
] as const;

/** @internal */
export function describeDoubleDqn(call: string, options: DoubleDqnOptions): NativeTerm {
  const { q, discounts, tdErrors } = expectOptions(`${call}: options`, options, KEYS);
  const samples = new Samples(call, 'q', q, 'row-wise');
  const isShared = typeof discounts === 'number';
  return {
    samples: samples.describe(options, samples.rows),
    doubleDqn: {
      nextQ: samples.matrix('nextQ', options.nextQ),
      nextTargetQ: samples.matrix('nextTargetQ', options.nextTargetQ),
      actions: samples.column('actions', options.actions, 'i32'),
      rewards: samples.column('rewards', options.rewards),
      discounts: isShared ? undefined : samples.column('discounts', discounts),
      discount: isShared ? expectNumber(`${call}: discounts`, discounts, { min: 0, max: 1 }) : 0,
      tdErrors: tdErrors === undefined ? undefined : samples.column('tdErrors', tdErrors),
      delta: expectDelta(call, options.delta),
    },
  };
}

/** The mean Huber loss of `q[action]` against `reward + discount × nextTargetQ[argmax nextQ]`. */
export function doubleDqn(options: DoubleDqnOptions): void {
  runSingleLoss('doubleDqn', options, describeDoubleDqn);
}
