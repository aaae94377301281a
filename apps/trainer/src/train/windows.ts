import { Resource, type Stateful, type Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise } from '@warpline/kernel';
import { DataSet, type Range, type Scaling, WindowSampler } from '@warpline/sampler';
import { longestOf } from '../config/horizon.ts';
import type { Config } from '../config/schema.ts';
import { ScaledFeatures } from '../dataset/scaled-features.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import type { Span } from '../dataset/spans.ts';
import { cached } from '../kernel-cache.ts';
import { SideLabels } from './side-labels.ts';
import { featureVariants, isMirroredWindow, MirroredLabels, trainsOnMirror } from './variants.ts';

/** What a fold's training rows give to each of its trials. */
export interface TrainingRows {
  readonly spans: readonly Span[];
  /** A row for each series, with a column for each label of a profit. */
  readonly positiveWeights: Tensor<'f32'>;
}

/** The settings that say which rows a training example touches. */
export type WindowSettings = Pick<Config, 'horizons' | 'labels' | 'forecaster' | 'policy'>;

/** Rows after the next window that a label of the current one reaches, at a horizon in snapshots. */
function lookahead({ horizons, labels, policy }: WindowSettings): number {
  return Math.max(0, longestOf([...horizons, ...labels.sideHorizons]).snapshots - policy.interval);
}

/** The consecutive rows that one training example touches. */
export function rowsPerExample(settings: WindowSettings): number {
  return settings.forecaster.window + settings.policy.interval + lookahead(settings);
}

/** The rows of a span that examples may touch: each one's labels and both of its fills lie within the span. */
export function usableRows({ survey }: Snapshots, span: Span, settings: WindowSettings): Required<Range> {
  const { start } = survey.series[span.series];
  const to = Math.min(
    span.to,
    Math.min(span.ordersEnd, span.labelsEnd + settings.policy.interval) + lookahead(settings),
  );
  return { series: span.series, from: span.from - start, to: to - start };
}

const mirrorBins = rowwise(
  ({ bins, window, lastBin }: { bins: number[]; window: number; lastBin: number }) => {
    return { bins: bins.map((bin) => (isMirroredWindow(window) ? lastBin - bin : bin)) };
  },
  cached('mirrorBins'),
);

/** A batch of training windows, with the windows one decision later. */
export class Windows extends Resource implements Stateful {
  /** [batch, rows, features], standardised. */
  readonly features: Tensor<'f32'>;
  readonly nextFeatures: Tensor<'f32'>;
  /** Those two are its halves. */
  readonly bothFeatures: Tensor<'f32'>;
  /** [batch, rows, ...]. */
  readonly labels: Tensor<'f32'>;
  readonly weights: Tensor<'f32'>;
  /** [batch, ...], of each window's newest row. */
  readonly bins: Tensor<'i32'>;
  readonly newestWeights: Tensor<'f32'>;
  readonly terms: Tensor<'f32'>;
  readonly sigmas: Tensor<'f32'>;
  readonly fills: Tensor<'i32'>;
  /** [batch, ...], of each window's series. */
  readonly positiveWeights: Tensor<'f32'>;
  /** Whether every other window of `draw` is of the mirrored book. */
  readonly mirrors: boolean;
  readonly side?: SideLabels;
  readonly #sampler: WindowSampler;
  /** The features as they are, and as the forecaster learns from them. */
  readonly #plain: ScaledFeatures;
  readonly #varied: ScaledFeatures;
  readonly #lastBin: number;

  constructor(
    snapshots: Snapshots,
    training: TrainingRows,
    scaling: Scaling,
    settings: WindowSettings,
    seed: number,
  ) {
    super();
    const { device, survey, featureSet } = snapshots;
    const { labels, weights, bins, terms, sigmas, fills } = snapshots.columns;
    const { positiveWeights } = training;
    const { batch, window } = settings.forecaster;
    this.mirrors = trainsOnMirror(snapshots, settings);
    const { sideHorizons } = settings.labels;
    if (sideHorizons.length > 0)
      this.side = this.own(new SideLabels(snapshots, sideHorizons, settings.forecaster, this.mirrors));
    this.#lastBin = 2 * settings.labels.returnBins;
    this.#plain = this.own(new ScaledFeatures(snapshots, scaling));
    const variants = featureVariants(snapshots, this.mirrors, settings.forecaster, seed);
    this.#varied = this.own(new ScaledFeatures(snapshots, scaling, variants, 'varied'));
    const mirroredLabels = this.mirrors
      ? this.own(new MirroredLabels(snapshots, labels.shape[1])).scaling
      : undefined;
    const data: DataSet = this.own(
      new DataSet(device, {
        lengths: survey.series.map((series) => series.snapshots),
        fields: {
          ...this.#plain.fields,
          ...this.#varied.fields,
          labels,
          weights,
          bins,
          terms,
          sigmas,
          fills,
        },
        tables: { positiveWeights },
      }),
    );
    this.#sampler = this.own(
      new WindowSampler(data, {
        length: window,
        nextOffset: settings.policy.interval,
        lookahead: lookahead(settings),
        ranges: training.spans.map((span) => usableRows(snapshots, span, settings)),
        scaling: { ...this.#plain.scalings, ...this.#varied.scalings, labels: mirroredLabels },
        seed,
      }),
    );
    const floats = (...shape: number[]): Tensor<'f32'> => this.own(device.tensor('f32', [batch, ...shape]));
    this.bothFeatures = this.own(device.tensor('f32', [2 * batch, window, featureSet.names.length]));
    this.features = this.bothFeatures.rows(0, batch);
    this.nextFeatures = this.bothFeatures.rows(batch);
    this.labels = floats(window, labels.shape[1]);
    this.weights = floats(window);
    this.bins = this.own(device.tensor('i32', [batch, bins.shape[1]]));
    this.newestWeights = floats();
    this.terms = floats(terms.shape[1]);
    this.sigmas = floats();
    this.fills = this.own(device.tensor('i32', [batch]));
    this.positiveWeights = floats(positiveWeights.shape[1]);
  }

  /** Draws what acting needs. */
  drawUnlabelled(): void {
    const { features, nextFeatures, terms, sigmas, fills } = this;
    this.#sampler.sample({
      window: this.#plain.into(features),
      next: this.#plain.into(nextFeatures),
      newest: { terms, sigmas, fills },
    });
  }

  /** Draws that, and what the forecaster learns from. The side labels are then still to be computed. */
  draw(): void {
    const { features, labels, weights, bins, terms, sigmas, fills, positiveWeights } = this;
    this.#sampler.sample({
      ...this.side?.windows,
      window: { ...this.#varied.into(features), labels, weights },
      next: this.#varied.into(this.nextFeatures),
      newest: { terms, sigmas, fills, bins, weights: this.newestWeights },
      tables: { positiveWeights },
    });
    if (this.mirrors) mirrorBins({ bins, window: rowIndex, lastBin: this.#lastBin }, { bins });
  }

  state(): Record<string, Tensor> {
    return this.#sampler.state();
  }

  /** A checkpoint brings its own scaling. */
  afterRestore(): void {
    this.#plain.refresh();
    this.#varied.refresh();
  }
}
