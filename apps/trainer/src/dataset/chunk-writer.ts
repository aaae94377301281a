import { setImmediate } from 'node:timers/promises';
import { copy, type Device, type DeviceEvent, Resource, type Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise } from '@warpline/kernel';
import { regimeWeights } from '@warpline/losses';
import { LEVELS, type Series, type Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import { FeatureWriter } from '../features/feature-writer.ts';
import { BLOCK_ROWS } from '../features/recurrences.ts';
import { cached } from '../kernel-cache.ts';
import { prepareSnapshot } from './prepare.ts';
import { type Layout, mapFields, RawColumns, type RawName, rowsOf } from './raw-columns.ts';
import { inTicks, type Snapshots, stepsPerTick } from './snapshots.ts';

/**
 * The most snapshots whose features are computed at once. A CPU is quicker if its working memory stays in its cache. A GPU
 * needs large pieces, or it waits for their launches, but their memory should be small beside the data's.
 */
export function pieceRows({ kind }: Pick<Device, 'kind'>, { series, snapshots }: Survey): number {
  const longest = series.reduce((most, each) => Math.max(most, each.snapshots), 0);
  const wanted = kind === 'cpu' ? 4096 : Math.min(Math.max(snapshots / 64, 2 ** 15), 2 ** 18);
  return BLOCK_ROWS * Math.ceil(Math.min(wanted, longest) / BLOCK_ROWS);
}

const prepare = rowwise(prepareSnapshot, { ...cached('prepare'), precision: 'f64' });

const PREPARED = {
  bidPrice: ['f64', LEVELS],
  askPrice: ['f64', LEVELS],
  bidPriceBefore: ['f64', LEVELS],
  askPriceBefore: ['f64', LEVELS],
  bidAdded: ['f32', LEVELS],
  askAdded: ['f32', LEVELS],
  bidRemoved: ['f32', LEVELS],
  askRemoved: ['f32', LEVELS],
  index: ['f64'],
  time: ['f64'],
  elapsed: ['f64'],
  timeOfDay: ['f64'],
} as const satisfies Layout;

/**
 * Computes the features and the slippage of snapshots, a piece of one series at a time. Only that piece's levels are
 * in its tensors, because nothing needs them afterwards.
 */
export class ChunkWriter extends Resource {
  /** The most snapshots in a piece. */
  readonly rows: number;
  /** Put a piece here from row 1 on. Row 0 takes the snapshot before it, or at the start of a series the first again. */
  readonly staged: Record<RawName, Tensor>;
  /** When each snapshot ended, and its span by the exchange's clock. Only the search for fills needs these. */
  readonly clocks: Record<'untils' | 'exchangeTimes' | 'exchangeUntils', Tensor<'i64'>>;
  readonly #prepared: Record<keyof typeof PREPARED, Tensor>;
  readonly #shares: Tensor<'f32'>;
  readonly #features: FeatureWriter;
  /** The ends of the pieces that the device may not have finished. */
  readonly #unfinished: DeviceEvent[] = [];

  constructor(
    private readonly snapshots: Snapshots,
    private readonly settings: Pick<Config, 'loss' | 'size'>,
  ) {
    super();
    const { device, survey, featureSet } = snapshots;
    const rows = pieceRows(device, survey);
    const times = (): Tensor<'i64'> => this.own(device.tensor('i64', [survey.snapshots]));
    this.rows = rows;
    this.clocks = { untils: times(), exchangeTimes: times(), exchangeUntils: times() };
    this.staged = this.own(new RawColumns(device, rows + 1, featureSet.extraColumns.length)).tensors;
    this.#prepared = mapFields(PREPARED, ([dtype, ...width]) =>
      this.own(device.tensor(dtype, [rows, ...width])),
    );
    this.#shares = this.own(device.tensor('f32', [rows, 3]));
    this.#features = this.own(new FeatureWriter(device, featureSet.kernels, survey.series.length, rows));
  }

  /** Waits until the device has at most one piece left, so that it stays busy and its queue stays short. */
  async keepUp(signal?: AbortSignal): Promise<void> {
    while (this.#unfinished.length > 1) {
      using event = this.#unfinished.shift();
      await event?.wait();
    }
    await setImmediate();
    signal?.throwIfAborted();
  }

  /** Enqueues the work on the staged piece, which has `count` snapshots. `offset`, a multiple of `BLOCK_ROWS`, came before. */
  compute(series: Series, offset: number, count: number): void {
    const { device, columns, features } = this.snapshots;
    const kept = <Column extends Tensor>(column: Column): Column =>
      column.rows(series.start + offset, series.start + offset + count) as Column;
    const { until, exchangeTime, exchangeUntil, tradeVolume, isTrade, extra, ...now } = rowsOf(
      this.staged,
      1,
      count + 1,
    );
    const before = (name: RawName): Tensor => this.staged[name].rows(0, count);
    copy(now.time, kept(columns.times));
    copy(until, kept(this.clocks.untils));
    copy(exchangeTime, kept(this.clocks.exchangeTimes));
    copy(exchangeUntil, kept(this.clocks.exchangeUntils));

    const sizes = {
      bidSize: now.bidSize,
      askSize: now.askSize,
      bidSizeBefore: before('bidSize'),
      askSizeBefore: before('askSize'),
    };
    const origin = inTicks(series.referencePrice, series);
    const prepared = rowsOf(this.#prepared, 0, count);
    prepare(
      {
        ...now,
        ...sizes,
        bidPriceBefore: before('bidPrice'),
        askPriceBefore: before('askPrice'),
        timeBefore: before('time'),
        firstTime: columns.times.rows(series.start, series.start + 1).reshape([]),
        row: rowIndex,
        offset,
        stepsPerTick: stepsPerTick(series),
        origin,
        lotSize: this.settings.size,
      },
      { ...prepared, quotes: kept(columns.quotes), slippage: kept(columns.slippage) },
    );

    const shares = this.#shares.rows(0, count);
    this.#features.write(
      series.id,
      { ...prepared, ...sizes, tradeVolume, isTrade, extra, origin, tick: series.openingTick },
      { blocks: features.map(kept), sigma: kept(columns.sigmas), shares },
    );
    const { trending, ranging, volatile } = this.settings.loss;
    regimeWeights({ regimes: shares, trending, ranging, volatile, output: kept(columns.weights) });
    this.#unfinished.push(device.record());
  }

  override dispose(): void {
    for (const event of this.#unfinished.splice(0)) event.dispose();
    super.dispose();
  }
}
