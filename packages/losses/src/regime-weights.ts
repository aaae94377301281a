import { expectOptions, refuse, type Tensor } from '@warpline/cuda-core';
import { runRegimeWeights } from './operations.ts';
import { expectFactor, Samples } from './samples.ts';

/** The arguments of `regimeWeights`. Each regime's weight is 1 by default, and may be a one-element tensor. */
export interface RegimeWeightsOptions {
  /** [..., 3]: each sample's shares of the trending, ranging and volatile regimes. */
  readonly regimes: Tensor<'f32'>;
  /** The weight of a wholly trending sample. */
  readonly trending?: number | Tensor<'f32'>;
  /** The weight of a wholly ranging sample. */
  readonly ranging?: number | Tensor<'f32'>;
  /** The weight of a wholly volatile sample. */
  readonly volatile?: number | Tensor<'f32'>;
  /** Receives one weight per sample. */
  readonly output: Tensor<'f32'>;
}

const KEYS = ['regimes', 'trending', 'ranging', 'volatile', 'output'] as const;

/** Computes `sampleWeights` for any loss: the regimes' weights, each multiplied by the sample's share of it, summed. */
export function regimeWeights(options: RegimeWeightsOptions): void {
  const {
    regimes,
    trending = 1,
    ranging = 1,
    volatile = 1,
    output,
  } = expectOptions('regimeWeights: options', options, KEYS);
  const samples = new Samples('regimeWeights', 'regimes', regimes, 'row-wise');
  if (samples.cols !== 3) refuse('regimeWeights: regimes', 'a tensor with three columns', regimes);
  runRegimeWeights({
    regimes,
    ofTrending: expectFactor('regimeWeights: trending', trending, regimes),
    ofRanging: expectFactor('regimeWeights: ranging', ranging, regimes),
    ofVolatile: expectFactor('regimeWeights: volatile', volatile, regimes),
    output: samples.column('output', output),
  });
}
