import { Resource, type Stateful, type Tensor } from '@warpline/cuda-core';
import { type Batch, DataSet, type Range, type Scaling, WindowSampler } from '@warpline/sampler';
import type { Config } from '../config/schema.ts';
import { FEATURES, type Snapshots } from '../dataset/snapshots.ts';
import type { Span } from '../dataset/spans.ts';

/** What a fold's training rows give to each of its trials. */
export interface TrainingRows {
  readonly spans: readonly Span[];
  /** A row for each series, with a column for each label of a profit. */
  readonly positiveWeights: Tensor<'f32'>;
}

/** The settings that say which rows a training example touches. */
export type WindowSettings = Pick<Config, 'horizons' | 'forecaster' | 'policy'>;

/** Rows after the next window that a label of the current one reaches. */
function lookahead({ horizons, policy }: WindowSettings): number {
  return Math.max(0, Math.max(...horizons) - policy.interval);
}

/** The consecutive rows that one training example touches. */
export function rowsPerExample(settings: WindowSettings): number {
  return settings.forecaster.window + settings.policy.interval + lookahead(settings);
}

/** The rows of a span that examples may touch: each one's labels and both of its fills lie within the span. */
export function usableRows({ survey }: Snapshots, span: Span, settings: WindowSettings): Required<Range> {
  const { start } = survey.series[span.series];
  const to = Math.min(span.to, span.ordersEnd + lookahead(settings));
  return { series: span.series, from: span.from - start, to: to - start };
}

/** A batch of training windows, with the windows one decision later. */
export class Windows extends Resource implements Stateful {
  /** [batch, rows, features], standardised. */
  readonly features: Tensor<'f32'>;
  readonly nextFeatures: Tensor<'f32'>;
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
  readonly #sampler: WindowSampler;

  constructor(
    snapshots: Snapshots,
    training: TrainingRows,
    scaling: Scaling,
    settings: WindowSettings,
    seed: number,
  ) {
    super();
    const { device, survey } = snapshots;
    const { features, labels, weights, bins, terms, sigmas, fills } = snapshots.columns;
    const { positiveWeights } = training;
    const data: DataSet = this.own(
      new DataSet(device, {
        lengths: survey.series.map((series) => series.snapshots),
        fields: { features, labels, weights, bins, terms, sigmas, fills },
        tables: { positiveWeights },
      }),
    );
    const { batch, window } = settings.forecaster;
    this.#sampler = this.own(
      new WindowSampler(data, {
        length: window,
        nextOffset: settings.policy.interval,
        lookahead: lookahead(settings),
        ranges: training.spans.map((span) => usableRows(snapshots, span, settings)),
        scaling: { features: scaling },
        seed,
      }),
    );
    const floats = (...shape: number[]): Tensor<'f32'> => this.own(device.tensor('f32', [batch, ...shape]));
    this.features = floats(window, FEATURES);
    this.nextFeatures = floats(window, FEATURES);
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
    this.#sampler.sample(this.#unlabelled());
  }

  /** Draws that, and what the forecaster learns from. */
  draw(): void {
    const { features, labels, weights, bins, terms, sigmas, fills, positiveWeights } = this;
    this.#sampler.sample({
      ...this.#unlabelled(),
      window: { features, labels, weights },
      newest: { terms, sigmas, fills, bins, weights: this.newestWeights },
      tables: { positiveWeights },
    });
  }

  state(): Record<string, Tensor> {
    return this.#sampler.state();
  }

  #unlabelled(): Batch {
    const { features, nextFeatures, terms, sigmas, fills } = this;
    return { window: { features }, next: { features: nextFeatures }, newest: { terms, sigmas, fills } };
  }
}
