export { type BinaryCrossEntropyOptions, binaryCrossEntropy } from './binary-cross-entropy.ts';
export { computeLosses, type LossTerm } from './compute-losses.ts';
export { type DoubleDqnOptions, doubleDqn } from './double-dqn.ts';
export { type HuberOptions, huber } from './huber.ts';
export { type RegimeWeightsOptions, regimeWeights } from './regime-weights.ts';
export type { LossOptions, MaskedLossOptions } from './samples.ts';
export { type SmoothnessOptions, smoothness } from './smoothness.ts';
export { type SoftmaxCrossEntropyOptions, softmaxCrossEntropy } from './softmax-cross-entropy.ts';
