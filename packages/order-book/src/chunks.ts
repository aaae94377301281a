import { dataChangedError } from './errors.ts';
import { checkPassOptions, Pass, type PassOptions } from './inputs/pass.ts';
import { buildFrom } from './inputs/reading.ts';
import { LIMITS } from './limits.ts';
import { bookKey, LEVELS, type RowSource, SLOTS } from './rows.ts';
import type { OpenSeries, SeriesSink } from './series/book-state.ts';
import { describeBook, SeriesBuilder } from './series/builder.ts';
import { Hash } from './series/hash.ts';
import type { SeriesStats } from './series/scan-stats.ts';
import type { Selection } from './series/selection.ts';
import type { Snapshot } from './series/snapshot.ts';
import { toTicks } from './series/tick.ts';
import type { TradeMerger } from './trades/trade-merger.ts';

/** Consecutive snapshots of one series, as columns. */
export interface SnapshotChunk {
  /** The series' id. */
  series: number;
  /** The number of that series' snapshots before this chunk. */
  offset: number;
  count: number;
  /**
   * Ten prices per snapshot, best first, in ticks from the series' reference price. A missing level repeats the
   * price of the level before it.
   */
  bidPrice: Int32Array;
  /** Like `bidPrice`. */
  askPrice: Int32Array;
  /** Ten sizes per snapshot, with 0 at a missing level. */
  bidSize: Float32Array;
  /** Like `bidSize`. */
  askSize: Float32Array;
  /** When the snapshot was received, in nanoseconds since the Unix epoch, strictly rising within a series. */
  time: BigInt64Array;
  /**
   * When the book next changed. If that is before the next snapshot's time, a dropped book came in between. Before
   * a pause or the end of the data, it is one nanosecond after `time`.
   */
  until: BigInt64Array;
  /**
   * Like `time`, by the exchange's clock. It never falls within a series, though it may repeat, and is never
   * after `time`. Where the data has no exchange time, it equals `time`.
   */
  exchangeTime: BigInt64Array;
  /** Like `until`, by the exchange's clock. It equals `exchangeTime` if the next event has the same time. */
  exchangeUntil: BigInt64Array;
  /** The trading day, as YYYYMMDD. */
  day: Int32Array;
  /** The volume of buyer-initiated trades minus that of seller-initiated trades. */
  tradeVolume: Float32Array;
  /** 1 if there was a trade, even one of unknown side. */
  isTrade: Uint8Array;
  /** One value per snapshot for each of the survey's `extraColumns`, row by row. NaN is an empty cell. */
  extra: Float32Array;
}

/** Options for the second pass. */
export interface ChunkOptions extends PassOptions {
  /**
   * Reuses the arrays, which is faster. A chunk is then valid only until you ask for the next. By default, each
   * chunk has new arrays that you may keep.
   */
  reuse?: boolean;
}

/** A series that the survey kept. */
export interface PlannedSeries {
  id: number;
  tick: number;
  stats: SeriesStats;
}

/** What the second pass needs from the first. */
export interface ReadPlan {
  sources: RowSource[];
  selection: Selection;
  extraCount: number;
  createMerger(signal: AbortSignal | undefined): TradeMerger;
  /** By book key, and then by ordinal. */
  series: Map<string, Map<number, PlannedSeries>>;
}

const MAX_CHUNK_SIZE = 16_384;
const MIN_CHUNK_SIZE = 16;
/** The most snapshots buffered in all books' unfinished chunks together. */
const MAX_BUFFERED_SNAPSHOTS = 1 << 18;
const NULL_SINK: SeriesSink = { add() {}, close() {} };

function createChunk(series: number, offset: number, count: number, extraCount: number): SnapshotChunk {
  return {
    series,
    offset,
    count,
    bidPrice: new Int32Array(count * LEVELS),
    askPrice: new Int32Array(count * LEVELS),
    bidSize: new Float32Array(count * LEVELS),
    askSize: new Float32Array(count * LEVELS),
    time: new BigInt64Array(count),
    until: new BigInt64Array(count),
    exchangeTime: new BigInt64Array(count),
    exchangeUntil: new BigInt64Array(count),
    day: new Int32Array(count),
    tradeVolume: new Float32Array(count),
    isTrade: new Uint8Array(count),
    extra: new Float32Array(count * extraCount),
  };
}

/** Levels are copied two at a time, which halves the cost. This is the number of pairs on a side. */
const PAIRS = LEVELS / 2;
const EMPTY_CHUNK = createChunk(0, 0, 0, 0);

function pairsOf(column: Int32Array | Float32Array): BigInt64Array {
  return new BigInt64Array(column.buffer);
}

function levelPairsOf(chunk: SnapshotChunk): Record<`${'bid' | 'ask'}${'Price' | 'Size'}`, BigInt64Array> {
  return {
    bidPrice: pairsOf(chunk.bidPrice),
    askPrice: pairsOf(chunk.askPrice),
    bidSize: pairsOf(chunk.bidSize),
    askSize: pairsOf(chunk.askSize),
  };
}

function timeHalvesOf(
  chunk: SnapshotChunk,
): Record<'time' | 'until' | `exchange${'Time' | 'Until'}`, Uint32Array> {
  return {
    time: new Uint32Array(chunk.time.buffer),
    until: new Uint32Array(chunk.until.buffer),
    exchangeTime: new Uint32Array(chunk.exchangeTime.buffer),
    exchangeUntil: new Uint32Array(chunk.exchangeUntil.buffer),
  };
}

/** Chunks that are ready for the caller, and used chunks whose arrays can be filled again. */
interface ChunkQueue {
  /** The number of snapshots in every chunk except the last of a series. */
  size: number;
  extraCount: number;
  ready: SnapshotChunk[];
  spare: SnapshotChunk[];
}

class ChunkWriter implements SeriesSink {
  private readonly ticksPerUnit: number;
  private readonly referenceTicks: number;
  private readonly hash = new Hash();
  private readonly exchangeHash = new Hash();
  /** The latest prices, in ticks. */
  private readonly ticks = new Int32Array(SLOTS);
  private readonly tickPairs = pairsOf(this.ticks);
  private pairs = levelPairsOf(EMPTY_CHUNK);
  private priceVersion = -1;
  private written = 0;
  private chunk: SnapshotChunk | undefined;
  private halves = timeHalvesOf(EMPTY_CHUNK);

  constructor(
    private readonly series: PlannedSeries,
    private readonly book: string,
    private readonly queue: ChunkQueue,
  ) {
    this.ticksPerUnit = 1 / series.tick;
    this.referenceTicks = toTicks(series.stats.referencePrice, this.ticksPerUnit);
  }

  add(snapshot: Snapshot): void {
    const chunk = this.chunk ?? this.startChunk();
    const row = this.written++ - chunk.offset;
    this.writeLevels(snapshot, row);
    const { halves } = this;
    snapshot.time.store(halves.time, row);
    snapshot.until.store(halves.until, row);
    snapshot.exchangeTime.store(halves.exchangeTime, row);
    snapshot.exchangeUntil.store(halves.exchangeUntil, row);
    chunk.day[row] = snapshot.day;
    chunk.tradeVolume[row] = snapshot.tradeVolume;
    chunk.isTrade[row] = snapshot.isTrade ? 1 : 0;
    const { extraCount } = this.queue;
    if (extraCount > 0) chunk.extra.set(snapshot.extra, row * extraCount);
    snapshot.addTo(this.hash, this.exchangeHash);
    if (row + 1 === chunk.count) {
      this.queue.ready.push(chunk);
      this.chunk = undefined;
    }
  }

  close(): void {
    const { hash, exchangeHash } = this.series.stats;
    if (`${this.hash}` !== hash || `${this.exchangeHash}` !== exchangeHash) throw dataChangedError(this.book);
  }

  private writeLevels(snapshot: Snapshot, row: number): void {
    if (snapshot.priceVersion !== this.priceVersion) this.updateTicks(snapshot);
    const { tickPairs } = this;
    const { sizePairs } = snapshot.levels;
    const { bidPrice, askPrice, bidSize, askSize } = this.pairs;
    const from = snapshot.row * 2 * PAIRS;
    const to = row * PAIRS;
    for (let pair = 0; pair < PAIRS; pair++) {
      bidPrice[to + pair] = tickPairs[pair];
      askPrice[to + pair] = tickPairs[PAIRS + pair];
      bidSize[to + pair] = sizePairs[from + pair];
      askSize[to + pair] = sizePairs[from + PAIRS + pair];
    }
  }

  private updateTicks({ levels: { price }, priceStart, priceVersion }: Snapshot): void {
    const { ticks, ticksPerUnit, referenceTicks } = this;
    const farthest = LIMITS.ticks;
    this.priceVersion = priceVersion;
    for (let slot = 0; slot < SLOTS; slot++) {
      const distance = toTicks(price[priceStart + slot], ticksPerUnit) - referenceTicks;
      // The survey checked that the best quotes fit. A stub quote deep in the book may not, and is clamped.
      ticks[slot] = Math.abs(distance) <= farthest ? distance : Math.sign(distance) * farthest;
    }
  }

  private startChunk(): SnapshotChunk {
    const left = this.series.stats.snapshots - this.written;
    if (left === 0) throw dataChangedError(this.book);
    const { size, spare, extraCount } = this.queue;
    const used = left >= size ? spare.pop() : undefined;
    this.chunk = used
      ? { ...used, series: this.series.id, offset: this.written }
      : createChunk(this.series.id, this.written, Math.min(left, size), extraCount);
    this.pairs = levelPairsOf(this.chunk);
    this.halves = timeHalvesOf(this.chunk);
    return this.chunk;
  }
}

/** The second pass: builds the series again, and streams the snapshots of those that the survey kept. */
export async function* readChunks(plan: ReadPlan, options: ChunkOptions): AsyncGenerator<SnapshotChunk> {
  checkPassOptions(options);
  const chunkSize = Math.max(
    MIN_CHUNK_SIZE,
    Math.min(MAX_CHUNK_SIZE, Math.floor(MAX_BUFFERED_SNAPSHOTS / plan.series.size)),
  );
  const queue: ChunkQueue = { size: chunkSize, extraCount: plan.extraCount, ready: [], spare: [] };
  let unread = [...plan.series.values()].reduce((sum, series) => sum + series.size, 0);
  const openSeries: OpenSeries = ({ book }, ordinal) => {
    const series = plan.series.get(bookKey(book))?.get(ordinal);
    if (!series) return NULL_SINK;
    unread--;
    return new ChunkWriter(series, describeBook(book), queue);
  };
  const builder = new SeriesBuilder(plan.selection, openSeries, plan.extraCount);

  const pass = new Pass('read', plan.sources, options);
  const merger = plan.createMerger(options.signal);
  try {
    for (const source of plan.sources) {
      for await (const _ of buildFrom(source, pass, merger, builder)) {
        for (const chunk of queue.ready.splice(0)) {
          yield chunk;
          if (options.reuse && chunk.count === chunkSize) queue.spare.push(chunk);
        }
      }
    }
  } finally {
    await merger.close();
  }
  builder.finish();
  if (unread > 0) throw dataChangedError('the data');
  yield* queue.ready;
}
