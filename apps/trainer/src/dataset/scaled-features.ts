import { Resource, type Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise, type Whole, whole } from '@warpline/kernel';
import type { Scaling } from '@warpline/sampler';
import { cached } from '../kernel-cache.ts';
import type { Snapshots } from './snapshots.ts';

/** One way of reading the features. The windows of a batch take a list of these in turn. */
export interface Variant {
  readonly mirrored: boolean;
  /** What each standardised feature is multiplied by. */
  readonly factors?: readonly number[];
}

/** The book as it is. */
export const DIRECT: Variant = { mirrored: false };

/** `weight` is what a variant multiplies a feature by. Its sign, even that of a zero, is the mirror's. */
const vary = rowwise((all: { index: number; weight: number; shift: number[]; scale: number[] }) => {
  const feature = all.index % all.shift.length;
  return { shift: Math.sign(1 / all.weight) * all.shift[feature], scale: all.weight * all.scale[feature] };
}, cached('varyScaling'));

/** The stored features as fields of a sampler, which standardises them, and mirrors them if asked, as it reads. */
export class ScaledFeatures extends Resource {
  /** Add these to the data set. */
  readonly fields: Record<string, Tensor> = {};
  /** Give these to the sampler. */
  readonly scalings: Record<string, Scaling> = {};

  /** For each block. */
  readonly #weights: Tensor<'f64'>[] = [];

  /** `name` keeps the fields apart from others in the same data set. */
  constructor(
    private readonly snapshots: Pick<Snapshots, 'device' | 'featureSet' | 'features'>,
    private readonly scaling: Scaling,
    variants: readonly Variant[] = [DIRECT],
    private readonly name = 'features',
  ) {
    super();
    for (const [block, { first, mirrors }] of snapshots.featureSet.blocks.entries()) {
      const [own, images] = [[...mirrors.keys()], mirrors.map(({ source }) => source)];
      const columns = ([] as number[]).concat(...variants.map(({ mirrored }) => (mirrored ? images : own)));
      const [shift, scale] = [0, 1].map(() => this.own(snapshots.device.tensor('f32', [columns.length])));
      const weights = new Float64Array(columns.length);
      for (const [variant, { mirrored, factors }] of variants.entries()) {
        for (let at = 0; at < mirrors.length; at++)
          weights[variant * mirrors.length + at] =
            (mirrored ? mirrors[at].sign : 1) * (factors?.[first + at] ?? 1);
      }
      this.#weights.push(this.own(snapshots.device.from(weights)));
      this.fields[name + block] = snapshots.features[block];
      this.scalings[name + block] = { shift, scale, clip: scaling.clip, columns, variants: variants.length };
    }
    this.refresh();
  }

  /** Enqueues the following of a change of the scaling's tensors. */
  refresh(): void {
    for (const [block, { first, mirrors }] of this.snapshots.featureSet.blocks.entries()) {
      const own = (all: Tensor): Whole => whole(all.rows(first, first + mirrors.length));
      const { shift, scale } = this.scalings[this.name + block];
      const given = { shift: own(this.scaling.shift), scale: own(this.scaling.scale) };
      vary({ ...given, index: rowIndex, weight: this.#weights[block] }, { shift, scale });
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
