import {
  ArgumentError,
  expectArray,
  expectChoice,
  expectOptions,
  expectTensor,
  refuse,
  type Tensor,
} from '@warpline/cuda-core';
import type { BinaryCrossEntropyOptions } from './binary-cross-entropy.ts';
import { describeBinaryCrossEntropy } from './binary-cross-entropy.ts';
import { type DoubleDqnOptions, describeDoubleDqn } from './double-dqn.ts';
import { describeHuber, type HuberOptions } from './huber.ts';
import { type GroupedTerm, isSameView, type NativeTerm, runTerms } from './operations.ts';
import { describeSmoothness, type SmoothnessOptions } from './smoothness.ts';
import { describeSoftmaxCrossEntropy, type SoftmaxCrossEntropyOptions } from './softmax-cross-entropy.ts';

/** A loss's name, with the arguments of that loss. */
export type LossTerm =
  | ({ readonly kind: 'binaryCrossEntropy' } & BinaryCrossEntropyOptions)
  | ({ readonly kind: 'softmaxCrossEntropy' } & SoftmaxCrossEntropyOptions)
  | ({ readonly kind: 'huber' } & HuberOptions)
  | ({ readonly kind: 'smoothness' } & SmoothnessOptions)
  | ({ readonly kind: 'doubleDqn' } & DoubleDqnOptions);

const DESCRIBERS: Record<LossTerm['kind'], (call: string, options: never) => NativeTerm> = {
  binaryCrossEntropy: describeBinaryCrossEntropy,
  softmaxCrossEntropy: describeSoftmaxCrossEntropy,
  huber: describeHuber,
  smoothness: describeSmoothness,
  doubleDqn: describeDoubleDqn,
};
const KINDS = Object.keys(DESCRIBERS) as LossTerm['kind'][];
const MAX_TERMS = 256;

function describeTerm(label: string, term: LossTerm): NativeTerm {
  if (typeof term !== 'object' || term === null) refuse(label, 'an object', term);
  const { kind, ...options } = term;
  return DESCRIBERS[expectChoice(`${label}: kind`, kind, KINDS)](label, options as never);
}

// Puts terms that share a gradient next to each other, in their order. Only the first of them passes it on.
function describeInGroups(terms: readonly LossTerm[]): GroupedTerm[] {
  const groups: GroupedTerm[][] = [];
  for (const [index, given] of terms.entries()) {
    const label = `computeLosses: terms[${index}]`;
    const term = describeTerm(label, given);
    const group = groups.find(([first]) => isSameView(first.samples.gradient, term.samples.gradient));
    if (!group) {
      groups.push([{ ...term, sharesGradient: false }]);
    } else if (term.samples.accumulate) {
      group.push({ ...term, samples: { ...term.samples, gradient: undefined }, sharesGradient: true });
    } else {
      throw new ArgumentError(`${label} would overwrite an earlier term's gradient. Pass accumulate: true`);
    }
  }
  return groups.flat();
}

/**
 * Runs several losses as if one after another, in one launch for every eight small ones. Two terms' gradients are
 * either disjoint or the same view, to which the later one adds. `total` receives the sum of the losses.
 */
export function computeLosses(
  terms: readonly LossTerm[],
  options: { readonly total?: Tensor<'f32'> } = {},
): void {
  if (expectArray('computeLosses: terms', terms, 'losses').length === 0 || terms.length > MAX_TERMS) {
    refuse('computeLosses: terms', `an array of 1 to ${MAX_TERMS} losses`, terms);
  }
  const { total } = expectOptions('computeLosses: options', options, ['total']);
  if (total !== undefined) expectTensor('computeLosses: total', total, { dtype: 'f32', size: 1 });
  runTerms('computeLosses', describeInGroups(terms), total);
}
