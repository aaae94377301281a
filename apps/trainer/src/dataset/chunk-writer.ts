import { type DType, Resource, type Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise } from '@warpline/kernel';
import { regimeWeights } from '@warpline/losses';
import { LEVELS, type SnapshotChunk } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import { FeatureWriter } from '../features/feature-writer.ts';
import { cached } from '../kernel-cache.ts';
import { prepareSnapshot } from './prepare.ts';
import { inTicks, type Snapshots, stepsPerTick } from './snapshots.ts';

/** The most snapshots in one of the order-book package's chunks. */
export const CHUNK_ROWS = 16_384;
/** A CPU is quicker on pieces of a chunk whose working memory stays in its cache. */
const CPU_ROWS = 4096;

const prepare = rowwise(prepareSnapshot, { ...cached('prepare'), precision: 'f64' });

type Layout = Readonly<Record<string, readonly [dtype: DType, ...width: number[]]>>;

/** What is also needed of the snapshot before. Row 0 of each tensor holds the one before the chunk. */
const PAIRED = {
  bidPrice: ['i32', LEVELS],
  askPrice: ['i32', LEVELS],
  bidSize: ['f32', LEVELS],
  askSize: ['f32', LEVELS],
  time: ['i64'],
} as const satisfies Layout;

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

type Tensors<Fields> = Record<keyof Fields, Tensor>;
type Paired = Pick<SnapshotChunk, keyof typeof PAIRED>;

function mapFields<Fields extends object, Result>(
  fields: Fields,
  change: (value: Fields[keyof Fields], name: keyof Fields) => Result,
): Record<keyof Fields, Result> {
  const entries = Object.entries(fields).map(([name, value]) => [name, change(value, name as keyof Fields)]);
  return Object.fromEntries(entries);
}

const rowsOf = <Fields extends Record<string, Tensor>>(
  tensors: Fields,
  from: number,
  to: number,
): Tensors<Fields> => mapFields(tensors, (tensor) => tensor.rows(from, to));

/** A view of some of a chunk's rows. */
function pieceOf(chunk: SnapshotChunk, from: number, to: number): SnapshotChunk {
  const columns = mapFields(chunk, (values) =>
    typeof values === 'number'
      ? values
      : values.subarray((from * values.length) / chunk.count, (to * values.length) / chunk.count),
  );
  return { ...(columns as SnapshotChunk), offset: chunk.offset + from, count: to - from };
}

/** A copy of one of a chunk's rows. */
const rowOf = (chunk: SnapshotChunk, row: number): Paired =>
  mapFields(PAIRED, ([, width = 1], name) => chunk[name].slice(row * width, (row + 1) * width)) as Paired;

/**
 * Copies chunks to the device and computes their features and slippage. Only one chunk's levels are on the device
 * at a time, because nothing needs them afterwards.
 */
export class ChunkWriter extends Resource {
  /** When each snapshot ended, and its span by the exchange's clock. Only the search for fills needs these. */
  readonly clocks: Record<'untils' | 'exchangeTimes' | 'exchangeUntils', Tensor<'i64'>>;
  readonly #paired: Tensors<typeof PAIRED>;
  readonly #prepared: Tensors<typeof PREPARED>;
  readonly #single: Record<'tradeVolume' | 'isTrade' | 'extra', Tensor>;
  readonly #firstTime: Tensor<'i64'>;
  readonly #shares: Tensor<'f32'>;
  readonly #features: FeatureWriter;
  /** The latest snapshot of each series that has begun and not ended. */
  readonly #latest = new Map<number, Paired>();

  constructor(
    private readonly snapshots: Snapshots,
    private readonly settings: Pick<Config, 'loss' | 'size'>,
  ) {
    super();
    const { device, survey, featureSet } = snapshots;
    const rows = Math.min(device.kind === 'cpu' ? CPU_ROWS : CHUNK_ROWS, survey.snapshots);
    const allocate = <Fields extends Layout>(layout: Fields, length: number): Tensors<Fields> =>
      mapFields(layout, ([dtype, ...width]) => this.own(device.tensor(dtype, [length, ...width])));
    const times = (): Tensor<'i64'> => this.own(device.tensor('i64', [survey.snapshots]));
    this.clocks = { untils: times(), exchangeTimes: times(), exchangeUntils: times() };
    this.#paired = allocate(PAIRED, rows + 1);
    this.#prepared = allocate(PREPARED, rows);
    const extras = Math.max(1, featureSet.extraColumns.length);
    this.#single = allocate({ tradeVolume: ['f32'], isTrade: ['u8'], extra: ['f32', extras] }, rows);
    this.#firstTime = this.own(device.tensor('i64', []));
    this.#shares = this.own(device.tensor('f32', [rows, 3]));
    this.#features = this.own(new FeatureWriter(device, featureSet.kernels, survey.series.length, rows));
  }

  /** Enqueues the work on a series' next chunk. */
  write(chunk: SnapshotChunk): void {
    const [rows] = this.#shares.shape;
    for (let from = 0; from < chunk.count; from += rows)
      this.#writePiece(pieceOf(chunk, from, Math.min(from + rows, chunk.count)));
  }

  #writePiece(chunk: SnapshotChunk): void {
    const { survey, columns, features } = this.snapshots;
    const { count, offset } = chunk;
    const series = survey.series[chunk.series];
    const kept = <Column extends Tensor>(column: Column): Column =>
      column.rows(series.start + offset, series.start + offset + count) as Column;

    kept(columns.times).write(chunk.time);
    kept(this.clocks.untils).write(chunk.until);
    kept(this.clocks.exchangeTimes).write(chunk.exchangeTime);
    kept(this.clocks.exchangeUntils).write(chunk.exchangeUntil);
    this.#stage(chunk);

    const [now, before] = [rowsOf(this.#paired, 1, count + 1), rowsOf(this.#paired, 0, count)];
    const sizes = {
      bidSize: now.bidSize,
      askSize: now.askSize,
      bidSizeBefore: before.bidSize,
      askSizeBefore: before.askSize,
    };
    const origin = inTicks(series.referencePrice, series);
    const prepared = rowsOf(this.#prepared, 0, count);
    prepare(
      {
        ...now,
        ...sizes,
        bidPriceBefore: before.bidPrice,
        askPriceBefore: before.askPrice,
        timeBefore: before.time,
        firstTime: this.#firstTime,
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
      { ...prepared, ...sizes, ...rowsOf(this.#single, 0, count), origin, tick: series.openingTick },
      { blocks: features.map(kept), sigma: kept(columns.sigmas), shares },
    );
    const { trending, ranging, volatile } = this.settings.loss;
    regimeWeights({ regimes: shares, trending, ranging, volatile, output: kept(columns.weights) });
  }

  #stage(chunk: SnapshotChunk): void {
    const { survey, featureSet } = this.snapshots;
    const { firstTime, snapshots } = survey.series[chunk.series];
    const { count } = chunk;
    const before = this.#latest.get(chunk.series) ?? rowOf(chunk, 0);
    mapFields(this.#paired, (tensor, name) => {
      tensor.rows(0, 1).write(before[name]);
      tensor.rows(1, count + 1).write(chunk[name]);
    });
    this.#single.tradeVolume.rows(0, count).write(chunk.tradeVolume);
    this.#single.isTrade.rows(0, count).write(chunk.isTrade);
    if (featureSet.extraColumns.length > 0) this.#single.extra.rows(0, count).write(chunk.extra);
    this.#firstTime.write(BigInt64Array.of(firstTime));
    if (chunk.offset + count < snapshots) this.#latest.set(chunk.series, rowOf(chunk, count - 1));
    else this.#latest.delete(chunk.series);
  }
}
