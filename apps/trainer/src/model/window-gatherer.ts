import { Resource, type Tensor } from '@warpline/cuda-core';
import { DataSet, type Scaling, WindowReader } from '@warpline/sampler';
import { ScaledFeatures } from '../dataset/scaled-features.ts';
import type { Snapshots } from '../dataset/snapshots.ts';

/** Fetches the standardised features of any windows, a fixed number at a time. */
export class WindowGatherer extends Resource {
  /** [windows, rows, features]. */
  readonly features: Tensor<'f32'>;
  /** The `terms` of each window's newest row. */
  readonly terms: Tensor<'f32'>;
  /** The rows in a window: as many as were asked for, unless the data has fewer. */
  readonly length: number;
  readonly #scaled: ScaledFeatures;
  readonly #reader: WindowReader;

  constructor(snapshots: Snapshots, scaling: Scaling, windows: number, rows: number, mirrored = false) {
    super();
    const { device, survey, featureSet, columns } = snapshots;
    this.length = Math.min(rows, survey.snapshots);
    this.#scaled = this.own(new ScaledFeatures(snapshots, scaling, [{ mirrored }]));
    // As one series: a window may stray into its neighbour, since no forecast that is wanted looks that far.
    const fields = { ...this.#scaled.fields, terms: columns.terms };
    const data: DataSet = this.own(new DataSet(device, { lengths: [survey.snapshots], fields }));
    this.#reader = this.own(
      new WindowReader(data, { length: this.length, nextOffset: 0, scaling: this.#scaled.scalings }),
    );
    this.features = this.own(device.tensor('f32', [windows, this.length, featureSet.names.length]));
    this.terms = this.own(device.tensor('f32', [windows, columns.terms.shape[1]]));
  }

  /** Enqueues the fetching of the windows that start at these rows. */
  gather(anchors: Tensor<'i32'>): void {
    this.#reader.gather({
      anchors,
      window: this.#scaled.into(this.features),
      newest: { terms: this.terms },
    });
  }
}
