import { setImmediate } from 'node:timers/promises';
import { copy, type Device, type DeviceEvent, Resource, type Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise, whole } from '@warpline/kernel';
import { regimeWeights } from '@warpline/losses';
import { LEVELS, type Series, type Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import { FeatureWriter } from '../features/feature-writer.ts';
import { BLOCK_ROWS, blocksIn, type Piece } from '../features/recurrences.ts';
import { cached } from '../kernel-cache.ts';
import { firstWhere } from '../stats/search.ts';
import { prepareSnapshot, type Stored } from './prepare.ts';
import { type Layout, mapFields, RawColumns, type RawName, rowsOf } from './raw-columns.ts';
import { inTicks, type Snapshots, stepsPerTick } from './snapshots.ts';

/**
 * The most snapshots whose features are computed at once. A CPU is quicker if its working memory stays in its cache. A GPU
 * needs large pieces, or it waits for their launches, but their memory should be small beside the data's.
 */
export function pieceRows({ kind }: Pick<Device, 'kind'>, { series, snapshots }: Survey): number {
  const blocks = series.reduce((total, each) => total + blocksIn(each.snapshots), 0);
  const wanted = kind === 'cpu' ? 4096 : Math.min(Math.max(snapshots / 64, 2 ** 15), 2 ** 18);
  return BLOCK_ROWS * Math.min(blocksIn(wanted), blocks);
}

/** Some of a series' snapshots. `offset`, a multiple of `BLOCK_ROWS`, came before them. */
export interface SeriesPart {
  readonly series: Series;
  readonly offset: number;
  readonly count: number;
}

type Table = readonly (readonly number[])[];

/** A staged snapshot, beside whatever is in the row before it. */
interface Staged extends Omit<Stored, 'firstTime' | 'offset' | 'stepsPerTick' | 'origin'> {
  /** A piece's `layout`, and for each of its series: the steps in a tick, the price stored as 0, and the tick. */
  readonly layout: Table;
  readonly units: Table;
  /** The times of all snapshots, and the first of the piece among them. */
  readonly times: readonly number[];
  readonly start: number;
}

const prepare = rowwise(
  (staged: Staged) => {
    const { row, layout, times, start } = staged;
    const part = firstWhere(0, layout.length - 1, (each) => layout[each][2] > row);
    const [, firstBlock, , firstRow, offset] = layout[part];
    const [stepsPerTick, origin, tick] = staged.units[part];
    // A series' first snapshot is its own predecessor.
    const isFirst = row === firstRow && offset === 0;
    const before = (
      side: 'bidPrice' | 'askPrice' | 'bidSize' | 'askSize',
      given: readonly number[],
    ): number[] => given.map((value, level) => (isFirst ? staged[side][level] : value));
    const [bidSizeBefore, askSizeBefore] = [
      before('bidSize', staged.bidSizeBefore),
      before('askSize', staged.askSizeBefore),
    ];
    const prepared = prepareSnapshot({
      ...staged,
      bidPriceBefore: before('bidPrice', staged.bidPriceBefore),
      askPriceBefore: before('askPrice', staged.askPriceBefore),
      bidSizeBefore,
      askSizeBefore,
      timeBefore: isFirst ? staged.time : staged.timeBefore,
      firstTime: times[start + firstRow - offset],
      row: row - firstRow,
      offset,
      stepsPerTick,
      origin,
    });
    return {
      ...prepared,
      bidSizeBefore,
      askSizeBefore,
      origin,
      tick,
      place: firstBlock * BLOCK_ROWS + row - firstRow,
    };
  },
  { ...cached('prepare'), precision: 'f64' },
);

const PREPARED = {
  bidPrice: ['f64', LEVELS],
  askPrice: ['f64', LEVELS],
  bidPriceBefore: ['f64', LEVELS],
  askPriceBefore: ['f64', LEVELS],
  bidSizeBefore: ['f32', LEVELS],
  askSizeBefore: ['f32', LEVELS],
  bidAdded: ['f32', LEVELS],
  askAdded: ['f32', LEVELS],
  bidRemoved: ['f32', LEVELS],
  askRemoved: ['f32', LEVELS],
  index: ['f64'],
  time: ['f64'],
  elapsed: ['f64'],
  timeOfDay: ['f64'],
  origin: ['f64'],
  tick: ['f64'],
  place: ['i32'],
} as const satisfies Layout;

/**
 * Computes the features and the slippage of snapshots, a piece at a time. Only that piece's levels are in its tensors,
 * because nothing needs them afterwards.
 */
export class ChunkWriter extends Resource {
  /** The most snapshots in a piece, if each of its series is rounded up to whole blocks. */
  readonly rows: number;
  /** Put a piece here from row 1 on. Row 0 takes the snapshot before it, unless a series starts there. */
  readonly staged: Record<RawName, Tensor>;
  /** When each snapshot ended, and its span by the exchange's clock. Only the search for fills needs these. */
  readonly clocks: Record<'untils' | 'exchangeTimes' | 'exchangeUntils', Tensor<'i64'>>;
  readonly #prepared: Record<keyof typeof PREPARED, Tensor>;
  readonly #shares: Tensor<'f32'>;
  readonly #layout: Tensor<'i32'>;
  readonly #units: Tensor<'f64'>;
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
    this.#layout = this.own(device.tensor('i32', [blocksIn(rows), 5]));
    const units = survey.series.flatMap((series) => [
      stepsPerTick(series),
      inTicks(series.referencePrice, series),
      series.openingTick,
    ]);
    this.#units = this.own(device.from(Float64Array.from(units), [survey.series.length, 3]));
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

  /** Enqueues the work on the staged piece. It is a part of one series, or several whole ones that follow each other. */
  compute(parts: readonly SeriesPart[]): void {
    const { device, columns, features } = this.snapshots;
    const piece = this.#layOut(parts);
    const [count, [first]] = [piece.rows, parts];
    const start = first.series.start + first.offset;
    const kept = <Column extends Tensor>(column: Column): Column =>
      column.rows(start, start + count) as Column;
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

    const prepared = rowsOf(this.#prepared, 0, count);
    prepare(
      {
        ...now,
        bidPriceBefore: before('bidPrice'),
        askPriceBefore: before('askPrice'),
        bidSizeBefore: before('bidSize'),
        askSizeBefore: before('askSize'),
        timeBefore: before('time'),
        row: rowIndex,
        layout: whole(piece.layout),
        units: whole(this.#units.rows(first.series.id, piece.series + 1)),
        times: whole(columns.times),
        start,
        lotSize: this.settings.size,
      },
      { ...prepared, quotes: kept(columns.quotes), slippage: kept(columns.slippage) },
    );

    const shares = this.#shares.rows(0, count);
    this.#features.write(
      piece,
      { ...prepared, bidSize: now.bidSize, askSize: now.askSize, tradeVolume, isTrade, extra },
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

  #layOut(parts: readonly SeriesPart[]): Piece {
    const table: number[] = [];
    let [rows, blocks] = [0, 0];
    for (const { offset, count } of parts) {
      table.push(blocks + blocksIn(count), blocks, rows + count, rows, offset);
      blocks += blocksIn(count);
      rows += count;
    }
    const layout = this.#layout.rows(0, parts.length);
    layout.write(table);
    return { rows, blocks, layout, series: parts[parts.length - 1].series.id };
  }
}
