import { bytesPerElement, type Device, type DType, Resource, type Tensor } from '@warpline/cuda-core';
import { type Inputs, whole } from '@warpline/kernel';
import type { Series, Survey } from '@warpline/order-book';
import { type Fee, feeParts } from '../config/fee.ts';
import type { Horizon } from '../config/horizon.ts';
import type { FeatureSet } from '../features/feature-set.ts';
import { ORDERS } from '../stats/costs.ts';
import { TradingCalendar } from './calendar.ts';
import { TERM } from './fills.ts';
import type { MarketInputs } from './market.ts';
import type { Prices } from './prices.ts';

/** The groups of columns in `labels`, which labels.ts computes: where each starts and ends, in horizons. */
export const LABEL_GROUPS = { direction: [0, 1], profitable: [1, 3], size: [3, 5] } as const;

/** One group's columns, in the labels or in the heads that predict them. */
export function groupOf(
  tensor: Tensor<'f32'>,
  group: keyof typeof LABEL_GROUPS,
  horizons: number,
): Tensor<'f32'> {
  const [from, to] = LABEL_GROUPS[group];
  return tensor.columns(from * horizons, to * horizons);
}

/** What is kept of each snapshot, beside its features. The first axis of each tensor runs through all series, end to end. */
export type Columns = {
  readonly labels: Tensor<'f32'>;
  /** The forward return's class at each horizon. */
  readonly bins: Tensor<'i32'>;
  /** The weight of its regime in the losses. */
  readonly weights: Tensor<'f32'>;
  /** What a position would earn, and what a round trip seems to cost. See `TERM`. */
  readonly terms: Tensor<'f32'>;
  /** Volatility in ticks. Moves over a horizon are measured in this times the root of the horizon. */
  readonly sigmas: Tensor<'f32'>;
  /** The best bid and ask, in stored steps from the series' reference price. */
  readonly quotes: Tensor<'i32'>;
  /** For each of `ORDERS`, how far from the mid it fills, in ticks. Negative if the book holds too little. */
  readonly slippage: Tensor<'f32'>;
  /** The row at which an order sent here fills, with its bits inverted if no valid book is there. */
  readonly fills: Tensor<'i32'>;
  readonly times: Tensor<'i64'>;
};

function layoutOf(horizons: number): Record<keyof Columns, [dtype: DType, ...width: number[]]> {
  return {
    labels: ['f32', LABEL_GROUPS.size[1] * horizons],
    bins: ['i32', horizons],
    weights: ['f32'],
    terms: ['f32', Object.keys(TERM).length],
    sigmas: ['f32'],
    quotes: ['i32', 2],
    slippage: ['f32', ORDERS.length],
    fills: ['i32'],
    times: ['i64'],
  };
}

/** The device memory that one snapshot takes, with labels for so many horizons. */
export function bytesPerSnapshot({ blocks }: FeatureSet, horizons: number): number {
  const features = blocks.map(({ dtype, columns }) => [dtype, columns.length] as const);
  const columns = [...features, ...Object.values(layoutOf(horizons))];
  return columns.reduce((bytes, [dtype, width = 1]) => bytes + bytesPerElement(dtype) * width, 0);
}

/** How many of a series' stored price steps make the tick that its features and labels are measured in. */
export function stepsPerTick({ openingTick, tick }: Series): number {
  return Math.round(openingTick / tick);
}

/** A fee of 0.145 is exactly 14.5 ticks of 0.01, so that a result which just covers it does not count as a profit. */
export const inTicks = (price: number, { openingTick }: Pick<Series, 'openingTick'>): number =>
  Number((price / openingTick).toPrecision(12));

/** A survey's snapshots on a device. `loadSnapshots` allocates the columns and fills them. */
export class Snapshots extends Resource {
  readonly columns = {} as Columns;
  /** The extra columns whose values are so large that f32 cannot hold each whole number. */
  readonly roundedColumns = new Set<string>();
  readonly calendar: TradingCalendar;
  /** Each book's median delay from the exchange to the recorder in milliseconds, or null if that is not known. */
  feedDelays: readonly (number | null)[] = [];
  /** A tensor for each block of the feature set. A fold's scaling is applied as windows are gathered. */
  readonly features: readonly Tensor[];
  /** One past each series' last row. */
  readonly ends: Tensor<'i32'>;
  readonly #scales: Tensor<'f64'>;
  readonly #units: Tensor<'f64'>;
  readonly #feeRate: number;

  /**
   * @param horizons The horizons that the labels have columns for.
   * @param warmupRows The rows at the start of each series that get no forecast.
   */
  constructor(
    readonly device: Device,
    readonly survey: Survey,
    readonly featureSet: FeatureSet,
    readonly horizons: readonly Horizon[],
    readonly warmupRows: number,
    fee: Fee,
  ) {
    super();
    this.calendar = new TradingCalendar(survey);
    const { fixed, rate } = feeParts(fee);
    const units = survey.series.flatMap((series) => [
      stepsPerTick(series),
      inTicks(series.referencePrice, series),
      inTicks(fixed, series),
    ]);
    this.ends = this.own(
      device.from(Int32Array.from(survey.series, (series) => series.start + series.snapshots)),
    );
    this.#units = this.own(device.from(Float64Array.from(units), [survey.series.length, 3]));
    const scales = survey.series.flatMap((series) => [
      series.referencePrice,
      series.tick,
      stepsPerTick(series),
    ]);
    this.#scales = this.own(device.from(Float64Array.from(scales), [survey.series.length, 3]));
    this.#feeRate = rate;
    this.features = featureSet.blocks.map(({ dtype, columns }) =>
      this.own(device.tensor(dtype, [survey.snapshots, columns.length])),
    );
  }

  /** Prices and costs, as kernels take them. */
  get market(): MarketInputs {
    const [ends, units, quotes, slippage] = [
      this.ends,
      this.#units,
      this.columns.quotes,
      this.columns.slippage,
    ].map(whole);
    return { ends, units, quotes, slippage, feeRate: this.#feeRate };
  }

  /** Prices and fills, as the kernels that score forecasts and trades take them. */
  get prices(): Inputs<Prices> {
    const { quotes, slippage, fills } = this.columns;
    return {
      scales: whole(this.#scales),
      quotes: whole(quotes),
      slippage: whole(slippage),
      fills: whole(fills),
    };
  }

  /** Adds columns of zeros. */
  allocate(...names: (keyof Columns)[]): void {
    for (const name of names) {
      const [dtype, ...width] = layoutOf(this.horizons.length)[name];
      const column = this.own(this.device.tensor(dtype, [this.survey.snapshots, ...width]));
      Object.assign(this.columns, { [name]: column });
    }
  }
}
