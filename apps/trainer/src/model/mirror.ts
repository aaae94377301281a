import { Resource } from '@warpline/cuda-core';
import type { Network } from '@warpline/nn';
import type { Scaling } from '@warpline/sampler';
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import type { Rows } from '../dataset/spans.ts';
import { Predictor } from './predictor.ts';

/**
 * Gives a network's probability of a rise, blended with its probability of a fall in the mirrored book. A real
 * pattern gives the same answer both ways, and a drift that the training rows happened to have does not.
 */
export class MirroredPredictor extends Resource {
  readonly #share: number;
  readonly #direct: Predictor;
  readonly #mirrored?: Predictor;

  constructor(
    snapshots: Snapshots,
    network: Network,
    scaling: Scaling,
    { window, mirror }: Pick<Config['forecaster'], 'window' | 'mirror'>,
    spans?: readonly Rows[],
  ) {
    super();
    this.#share = mirror;
    this.#direct = this.own(new Predictor(snapshots, network, scaling, window, { spans }));
    if (mirror > 0 && snapshots.featureSet.canMirror)
      this.#mirrored = this.own(
        new Predictor(snapshots, network, scaling, window, { spans, mirrored: true }),
      );
  }

  /** As `Predictor.predict`. */
  async predict(spans: readonly Rows[]): Promise<Float32Array[]> {
    const scores = await this.#direct.predict(spans);
    for (const [span, mirrored] of ((await this.#mirrored?.predict(spans)) ?? []).entries()) {
      const rises = scores[span];
      for (let at = 0; at < rises.length; at++) rises[at] += this.#share * (1 - mirrored[at] - rises[at]);
    }
    return scores;
  }
}
