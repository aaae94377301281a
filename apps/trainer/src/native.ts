// The trainer's own kernels, with the arguments that the structs in native/ declare.
import { type Addon, loadAddon, type Tensor } from '@warpline/cuda-core';

type Floats = Tensor<'f32'>;
type Integers = Tensor<'i32'>;
type Doubles = Tensor<'f64'>;
type Times = Tensor<'i64'>;

/** What kernels know of each series. */
export interface SeriesTable {
  /** One past each series' last row. */
  readonly ends: Integers;
  /** Stored prices are whole steps. Features and labels are measured in ticks, which hold this many steps. */
  readonly stepsPerTick: Doubles;
  /** The price that is stored as 0, in ticks. */
  readonly origins: Doubles;
  /** The fee per unit traded, in ticks. */
  readonly fees: Doubles;
  /** The fee as a share of the value traded. */
  readonly feeRate: number;
}

/** The prices and costs that every snapshot offers. */
export interface Market {
  readonly series: SeriesTable;
  readonly quotes: Integers;
  readonly slippage: Floats;
}

/** Consecutive snapshots of one series, with all their levels. */
export interface Chunk {
  readonly bidPrice: Integers;
  readonly askPrice: Integers;
  readonly bidSize: Floats;
  readonly askSize: Floats;
  readonly time: Times;
  readonly tradeVolume: Floats;
  readonly isTrade: Tensor<'u8'>;
  readonly stepsPerTick: number;
}

/** What the policy is told of some snapshots, apart from its own position. */
export interface PolicyInputs {
  readonly hidden: Floats;
  readonly logits: Floats;
  /** The cost of a round trip. */
  readonly quoted: Floats;
}

/** The trainer's addon. */
export const addon: Addon = loadAddon(import.meta.url);

export const computeFeatures = addon.operation<{
  chunk: Chunk;
  settings: Record<'slowSpan' | 'fastSpan' | 'trendSpan' | 'sigmaFloor', number> &
    Record<'midSpans' | 'quoteSpans' | 'flowSpans', readonly number[]>;
  startsSeries: boolean;
  carry: Doubles;
  signals: Doubles;
  features: Floats;
  regimes: Floats;
  quotes: Integers;
  sigmas: Floats;
}>('computeFeatures');

export const measureSlippage = addon.operation<{ chunk: Chunk; lotSize: number; slippage: Floats }>(
  'measureSlippage',
);

export const locateFills = addon.operation<{
  series: SeriesTable;
  fillsInForce: Tensor<'u8'>;
  times: Times;
  untils: Times;
  exchangeTimes: Times;
  exchangeUntils: Times;
  latency: number;
  fills: Integers;
}>('locateFills');

export const computeTerms = addon.operation<{
  market: Market;
  sigmas: Floats;
  fills: Integers;
  interval: number;
  terms: Floats;
}>('computeTerms');

export const computeLabels = addon.operation<{
  market: Market;
  sigmas: Floats;
  horizons: readonly number[];
  returnBins: number;
  binsPerUnit: number;
  labels: Floats;
  bins: Integers;
}>('computeLabels');

export const locateSpans = addon.operation<{
  series: SeriesTable;
  times: Times;
  fills: Integers;
  from: bigint;
  to: bigint;
  warmup: number;
  spans: Integers;
}>('findSpans');

export const measureMoments = addon.operation<{
  values: Floats;
  spans: Integers;
  means: Doubles;
  squares: Doubles;
}>('measureMoments');

export const observe = addon.operation<{
  forecast: PolicyInputs;
  counter: Tensor<'u64'>;
  positions: Integers;
  states: Floats;
}>('observe');

export const observeAll = addon.operation<{ forecast: PolicyInputs; states: Floats }>('observeAll');

export const environmentStep = addon.operation<{
  market: Market;
  interval: number;
  terms: Floats;
  sigmas: Floats;
  fills: Integers;
  positions: Integers;
  actions: Integers;
  next: PolicyInputs;
  rewards: Floats;
  nextStates: Floats;
}>('environmentStep');

export const updateHealth = addon.operation<{
  gaps: Floats;
  deadUnits: Floats;
  units: number;
  span: number;
  liveShare: number;
  qGap: number;
  meanGap: Floats;
  health: Floats;
}>('gaugeHealth');

export const recordMetrics = addon.operation<{ gauges: Floats; ring: Floats; cursor: Tensor<'u32'> }>(
  'recordGauges',
);
