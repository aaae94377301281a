import { dataChangedError } from './errors.ts';
import { FileThreads } from './inputs/file-threads.ts';
import { checkPassOptions, Pass, type PassOptions } from './inputs/pass.ts';
import { buildFrom } from './inputs/reading.ts';
import { bookKey, type RowSource } from './rows.ts';
import type { OpenSeries } from './series/book-state.ts';
import { describeBook, SeriesBuilder } from './series/builder.ts';
import { ChunkBuffer, type SnapshotColumns } from './series/chunk-buffer.ts';
import { Hash } from './series/hash.ts';
import { PriceGrid } from './series/price-grid.ts';
import type { SeriesStats } from './series/scan-stats.ts';
import type { Selection } from './series/selection.ts';
import type { SeriesSink, SnapshotRun } from './series/snapshot-run.ts';
import type { TradeMerger } from './trades/trade-merger.ts';

/** Consecutive snapshots of one series, as columns. */
export interface SnapshotChunk extends SnapshotColumns {
  /** The series' id. */
  series: number;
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

/** Chunks that are ready for the caller, and used buffers that can be filled again. */
interface ChunkQueue {
  /** The number of snapshots in every chunk except the last of a series. */
  size: number;
  extraCount: number;
  ready: { chunk: SnapshotChunk; buffer: ChunkBuffer }[];
  spare: ChunkBuffer[];
}

class ChunkWriter implements SeriesSink {
  private readonly grid: PriceGrid;
  private readonly hash = new Hash();
  private readonly exchangeHash = new Hash();
  /** The number of snapshots in the chunks that are complete. */
  private offset = 0;
  private buffer: ChunkBuffer | undefined;

  constructor(
    private readonly series: PlannedSeries,
    private readonly book: string,
    private readonly queue: ChunkQueue,
  ) {
    this.grid = new PriceGrid(series.tick, series.stats.referencePrice);
  }

  add(run: SnapshotRun): void {
    run.addTo(this.hash);
    run.addExchangeTimesTo(this.exchangeHash);
    for (let from = 0; from < run.count; ) {
      const buffer = this.buffer ?? this.startChunk();
      from = buffer.add(run, from, this.grid);
      if (!buffer.isFull) return;
      const chunk = { series: this.series.id, offset: this.offset, count: buffer.count, ...buffer.filled };
      this.queue.ready.push({ chunk, buffer });
      this.offset += buffer.count;
      this.buffer = undefined;
    }
  }

  close(): void {
    const { hash, exchangeHash } = this.series.stats;
    if (`${this.hash}` !== hash || `${this.exchangeHash}` !== exchangeHash) throw dataChangedError(this.book);
  }

  private startChunk(): ChunkBuffer {
    const left = this.series.stats.snapshots - this.offset;
    if (left === 0) throw dataChangedError(this.book);
    const { size, spare, extraCount } = this.queue;
    this.buffer = (left >= size && spare.pop()) || new ChunkBuffer(Math.min(left, size), extraCount);
    this.buffer.count = 0;
    return this.buffer;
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

  await using threads = new FileThreads(plan.sources, options.signal);
  const pass = new Pass('read', plan.sources, threads, options);
  const merger = plan.createMerger(options.signal);
  try {
    for (const source of plan.sources) {
      for await (const _ of buildFrom(source, pass, merger, builder)) {
        for (const { chunk, buffer } of queue.ready.splice(0)) {
          yield chunk;
          if (options.reuse && chunk.count === chunkSize) queue.spare.push(buffer);
        }
      }
    }
  } finally {
    await merger.close();
  }
  builder.finish();
  if (unread > 0) throw dataChangedError('the data');
  for (const { chunk } of queue.ready) yield chunk;
}
