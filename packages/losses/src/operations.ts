// The native operations. Each interface mirrors a struct in native/.
import { loadAddon, type Tensor } from '@warpline/cuda-core';

const addon = loadAddon(import.meta.url);

type Floats = Tensor<'f32'>;

/** @internal Samples in native/samples.h. */
export interface NativeSamples {
  readonly input: Floats;
  readonly gradient?: Floats;
  readonly sampleWeights?: Floats;
  readonly sampleWeightRepeat: number;
  readonly weight: number | Tensor;
  readonly loss?: Floats;
  readonly count: number;
  readonly countsLabels: boolean;
  readonly accumulate: boolean;
}

/** @internal Term in native/losses.h. It has exactly one of the losses. */
export interface NativeTerm {
  readonly samples: NativeSamples;
  readonly binaryCrossEntropy?: { labels: Floats; positiveWeights?: Tensor; positiveWeightRepeat: number };
  readonly softmaxCrossEntropy?: { integerLabels: Tensor } | { floatLabels: Tensor } | { softLabels: Floats };
  readonly huber?: { targets: Floats; delta: number; masksNan: boolean };
  readonly smoothness?: {
    stepRows: number;
    sequenceRows: number;
    fromLogits: boolean;
    lambda: number;
    lambdas?: Floats;
    raw?: Floats;
  };
  readonly doubleDqn?: {
    nextQ: Floats;
    nextTargetQ: Floats;
    actions: Tensor;
    rewards: Tensor;
    discounts?: Tensor;
    tdErrors?: Tensor;
    discount: number;
    delta: number;
  };
}

/** @internal A term, and whether it adds to the gradient of the term before it. */
export interface GroupedTerm extends NativeTerm {
  readonly sharesGradient: boolean;
}

interface RegimeWeights {
  regimes: Floats;
  ofTrending: number | Tensor;
  ofRanging: number | Tensor;
  ofVolatile: number | Tensor;
  output: Tensor;
}

/** @internal Runs the terms under the name of a public function, which errors and faults then show. */
export function runTerms(call: string, terms: GroupedTerm[], total?: Floats): void {
  addon.operation<{ terms: GroupedTerm[]; total?: Floats }>(call)({ terms, total });
}

/** @internal */
export const runRegimeWeights = addon.operation<RegimeWeights>('regimeWeights');

/** @internal Whether two tensors view the same elements, even if separate calls made them. */
export const isSameView = addon.operation<never>('isSameView') as unknown as (
  a?: Tensor,
  b?: Tensor,
) => boolean;
