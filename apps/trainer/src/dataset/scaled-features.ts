import { Resource, type Tensor } from '@warpline/cuda-core';
import type { Scaling } from '@warpline/sampler';
import type { Snapshots } from './snapshots.ts';

/** One way of reading the features. The windows of a batch take a list of these in turn. */
export interface Variant {
  readonly mirrored: boolean;
  /** What each standardised feature is multiplied by. */
  readonly factors?: readonly number[];
}

/** The book as it is. */
export const DIRECT: Variant = { mirrored: false };

/** The stored features as fields of a sampler, which standardises them, and mirrors them if asked, as it reads. */
export class ScaledFeatures extends Resource {
  /** Add these to the data set. */
  readonly fields: Record<string, Tensor> = {};
  /** Give these to the sampler. */
  readonly scalings: Record<string, Scaling> = {};

  /** `name` keeps the fields apart from others in the same data set. */
  constructor(
    private readonly snapshots: Pick<Snapshots, 'device' | 'featureSet' | 'features'>,
    private readonly scaling: Scaling,
    private readonly variants: readonly Variant[] = [DIRECT],
    private readonly name = 'features',
  ) {
    super();
    for (const [block, { mirrors }] of snapshots.featureSet.blocks.entries()) {
      const [own, images] = [[...mirrors.keys()], mirrors.map(({ source }) => source)];
      const columns = ([] as number[]).concat(...variants.map(({ mirrored }) => (mirrored ? images : own)));
      const [shift, scale] = [0, 1].map(() => this.own(snapshots.device.tensor('f32', [columns.length])));
      this.fields[name + block] = snapshots.features[block];
      this.scalings[name + block] = { shift, scale, clip: scaling.clip, columns, variants: variants.length };
    }
    this.refresh();
  }

  /** Follows a change of the scaling's tensors. */
  refresh(): void {
    const [shift, scale] = [this.scaling.shift.readSync(), this.scaling.scale.readSync()];
    for (const [block, { first, mirrors }] of this.snapshots.featureSet.blocks.entries()) {
      const [shifts, scales] = [0, 1].map(() => new Float32Array(this.variants.length * mirrors.length));
      let at = 0;
      for (const { mirrored, factors } of this.variants) {
        for (let own = 0; own < mirrors.length; own++, at++) {
          const sign = mirrored ? mirrors[own].sign : 1;
          shifts[at] = sign * shift[first + own];
          scales[at] = sign * scale[first + own] * (factors?.[first + own] ?? 1);
        }
      }
      const target = this.scalings[this.name + block];
      target.shift.write(shifts);
      target.scale.write(scales);
    }
  }

  /** The part of a batch that fills a tensor whose last axis has every feature. */
  into(features: Tensor<'f32'>): Record<string, Tensor> {
    return Object.fromEntries(
      this.snapshots.featureSet.blocks.map(({ first, mirrors }, block) => [
        this.name + block,
        features.columns(first, first + mirrors.length),
      ]),
    );
  }
}
