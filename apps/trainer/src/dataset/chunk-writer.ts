import { Resource, type Tensor } from '@warpline/cuda-core';
import { regimeWeights } from '@warpline/losses';
import { LEVELS, type SnapshotChunk } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import { addon, type Chunk, computeFeatures, measureSlippage } from '../native.ts';
import { type Snapshots, stepsPerTick } from './snapshots.ts';

/** The most snapshots in one of the order-book package's chunks. */
const CHUNK_ROWS = 16_384;

/** The f64 values that a series carries from one chunk to the next. */
export const CARRY_LENGTH: number = addon.constant('carryDoubles');

/**
 * Copies chunks to the device and computes their features and slippage. Only one chunk's levels are on the device
 * at a time, because nothing needs them afterwards.
 */
export class ChunkWriter extends Resource {
  /** When each snapshot ended, and its span by the exchange's clock. Only the search for fills needs these. */
  readonly clocks: Record<'untils' | 'exchangeTimes' | 'exchangeUntils', Tensor<'i64'>>;
  readonly #staged: Omit<Chunk, 'time' | 'stepsPerTick'>;
  readonly #carries: Tensor<'f64'>;
  readonly #signals: Tensor<'f64'>;
  readonly #regimes: Tensor<'f32'>;

  constructor(
    private readonly snapshots: Snapshots,
    private readonly settings: Pick<Config, 'features' | 'loss' | 'size'>,
  ) {
    super();
    const { device, survey } = snapshots;
    const times = (): Tensor<'i64'> => this.own(device.tensor('i64', [survey.snapshots]));
    this.clocks = { untils: times(), exchangeTimes: times(), exchangeUntils: times() };
    this.#staged = {
      bidPrice: this.own(device.tensor('i32', [CHUNK_ROWS, LEVELS])),
      askPrice: this.own(device.tensor('i32', [CHUNK_ROWS, LEVELS])),
      bidSize: this.own(device.tensor('f32', [CHUNK_ROWS, LEVELS])),
      askSize: this.own(device.tensor('f32', [CHUNK_ROWS, LEVELS])),
      tradeVolume: this.own(device.tensor('f32', [CHUNK_ROWS])),
      isTrade: this.own(device.tensor('u8', [CHUNK_ROWS])),
    };
    this.#carries = this.own(device.tensor('f64', [survey.series.length, CARRY_LENGTH]));
    this.#signals = this.own(device.tensor('f64', [addon.constant('signals'), CHUNK_ROWS]));
    this.#regimes = this.own(device.tensor('f32', [CHUNK_ROWS, 3]));
  }

  /** Enqueues the work on a series' next chunk. */
  write(source: SnapshotChunk): void {
    const { survey, columns } = this.snapshots;
    const series = survey.series[source.series];
    const first = series.start + source.offset;
    const rowsOf = <Column extends Tensor>(column: Column): Column =>
      column.rows(first, first + source.count) as Column;

    rowsOf(columns.times).write(source.time);
    rowsOf(this.clocks.untils).write(source.until);
    rowsOf(this.clocks.exchangeTimes).write(source.exchangeTime);
    rowsOf(this.clocks.exchangeUntils).write(source.exchangeUntil);
    const chunk = { ...this.#stage(source), time: rowsOf(columns.times), stepsPerTick: stepsPerTick(series) };

    const regimes = this.#regimes.rows(0, source.count);
    computeFeatures({
      chunk,
      settings: this.settings.features,
      startsSeries: source.offset === 0,
      carry: this.#carries.rows(series.id, series.id + 1),
      signals: this.#signals,
      features: rowsOf(columns.features),
      regimes,
      quotes: rowsOf(columns.quotes),
      sigmas: rowsOf(columns.sigmas),
    });
    measureSlippage({ chunk, lotSize: this.settings.size, slippage: rowsOf(columns.slippage) });
    const { trending, ranging, volatile } = this.settings.loss;
    regimeWeights({ regimes, trending, ranging, volatile, output: rowsOf(columns.weights) });
  }

  #stage(source: SnapshotChunk): Omit<Chunk, 'time' | 'stepsPerTick'> {
    const staged = Object.entries<Tensor>(this.#staged).map(([name, tensor]) => {
      const rows = tensor.rows(0, source.count);
      rows.write(source[name as 'bidPrice']);
      return [name, rows];
    });
    return Object.fromEntries(staged);
  }
}
