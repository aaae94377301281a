import { bytesPerElement, type Device, type DType, Resource, type Tensor } from '@warpline/cuda-core';
import type { Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import { addon } from '../native.ts';

/** Features of a snapshot. */
export const FEATURES: number = addon.constant('features');

/** The columns of `terms`, which native/fills.h defines. */
export const TERM = { gain: 0, cost: 1, quoted: 2, nextQuoted: 3 } as const;

/** The groups of columns in `labels`, which native/labels.h defines: where each starts and ends, in horizons. */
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

/** What is kept of each snapshot. The first axis of each tensor runs through all series, end to end. */
export type Columns = {
  /** Not yet standardised: a fold's scaling is applied as windows are gathered. */
  readonly features: Tensor<'f32'>;
  readonly labels: Tensor<'f32'>;
  /** The forward return's class at each horizon. */
  readonly bins: Tensor<'i32'>;
  /** What its regime counts for in the losses. */
  readonly weights: Tensor<'f32'>;
  readonly terms: Tensor<'f32'>;
  /** Volatility in ticks. A horizon's unit is this times the root of its length. */
  readonly sigmas: Tensor<'f32'>;
  /** The best bid and ask, in ticks. */
  readonly quotes: Tensor<'i32'>;
  /** The row at which an order fills, with its bits inverted if it cannot. */
  readonly fills: Tensor<'i32'>;
  readonly times: Tensor<'i64'>;
  /** When the book stopped being in force. */
  readonly untils: Tensor<'i64'>;
  readonly days: Tensor<'i32'>;
};

function layoutOf({ horizons }: Config): Record<keyof Columns, [dtype: DType, width?: number]> {
  return {
    features: ['f32', FEATURES],
    labels: ['f32', LABEL_GROUPS.size[1] * horizons.length],
    bins: ['i32', horizons.length],
    weights: ['f32'],
    terms: ['f32', Object.keys(TERM).length],
    sigmas: ['f32'],
    quotes: ['i32', 2],
    fills: ['i32'],
    times: ['i64'],
    untils: ['i64'],
    days: ['i32'],
  };
}

/** The device memory that one snapshot takes. */
export function bytesPerSnapshot(config: Config): number {
  const columns = Object.values(layoutOf(config));
  return columns.reduce((bytes, [dtype, width = 1]) => bytes + bytesPerElement(dtype) * width, 0);
}

// A fee of 0.145 is 14.5 ticks of 0.01, and a result that just covers it must not count as a profit.
const inTicks = (price: number, tick: number): number => Number((price / tick).toPrecision(12));

/** A survey's snapshots on a device. `upload` fills them in. */
export class Snapshots extends Resource {
  readonly columns: Columns;
  /** Each series' end and fee, as kernels take them. */
  readonly series: { readonly ends: Tensor<'i32'>; readonly fees: Tensor<'f64'> };
  /** Nanoseconds from a decision to its fill. */
  readonly latency: number;

  constructor(
    readonly device: Device,
    readonly survey: Survey,
    readonly config: Config,
  ) {
    super();
    const columns = Object.entries(layoutOf(config)).map(([name, [dtype, ...width]]) => [
      name,
      this.own(device.tensor(dtype, [survey.snapshots, ...(width as number[])])),
    ]);
    this.columns = Object.fromEntries(columns);
    this.series = {
      ends: this.own(device.from(Int32Array.from(survey.series, (one) => one.start + one.snapshots))),
      fees: this.own(device.from(Float64Array.from(survey.series, (one) => inTicks(config.fee, one.tick)))),
    };
    this.latency = Math.round(config.latency * 1e6);
  }
}
