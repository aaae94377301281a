// How training varies its examples: every other one is the mirrored book, and some features are dropped from each.
import { Resource } from '@warpline/cuda-core';
import type { Scaling } from '@warpline/sampler';
import type { Config } from '../config/schema.ts';
import { mirroredLabels } from '../dataset/labels.ts';
import type { Variant } from '../dataset/scaled-features.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { uniformDraws } from '../features/sample-book.ts';

/** Windows are drawn at random, so a fixed dropout mask for each of this many places in the batch is as good as new ones. */
const DROPOUT_MASKS = 256;

/** In a batch that has mirrored windows, whether the one at this index is. */
export const isMirroredWindow = (window: number): boolean => window % 2 === 1;

/** Whether a run trains on the mirrored book too. */
export function trainsOnMirror(
  { featureSet }: Snapshots,
  { forecaster }: Pick<Config, 'forecaster'>,
): boolean {
  return forecaster.mirrorTraining && featureSet.canMirror;
}

/** How the windows of a batch read their features, in turn. */
export function featureVariants(
  { featureSet }: Snapshots,
  mirrors: boolean,
  { dropout, batch }: Pick<Config['forecaster'], 'dropout' | 'batch'>,
  seed: number,
): Variant[] {
  return Array.from({ length: Math.min(batch, dropout > 0 ? DROPOUT_MASKS : 2) }, (_, window) => ({
    mirrored: mirrors && isMirroredWindow(window),
    factors: uniformDraws(`dropout ${seed} ${window}`, featureSet.names.length).map((draw) =>
      draw < dropout ? 0 : 1 / (1 - dropout),
    ),
  }));
}

/** What makes a sampler give a mirrored window the mirrored book's labels. */
export class MirroredLabels extends Resource {
  readonly scaling: Scaling;

  /** The field has the first `count` columns of the labels. */
  constructor({ device, horizons }: Snapshots, count: number) {
    super();
    const mirrored = mirroredLabels(horizons.length).slice(0, count);
    const labels = [...mirrored.map((_, column) => ({ column, shift: 0, scale: 1 })), ...mirrored];
    this.scaling = {
      shift: this.own(device.from(Float32Array.from(labels, ({ shift }) => shift))),
      scale: this.own(device.from(Float32Array.from(labels, ({ scale }) => scale))),
      columns: labels.map(({ column }) => column),
      variants: 2,
    };
  }
}
