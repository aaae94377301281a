// Hands out snapshots during the survey, when it is not yet known which series are used, or what their ticks are.
import { ChunkBuffer, type ColumnArrays, type SnapshotColumns } from './chunk-buffer.ts';
import { PriceGrid } from './price-grid.ts';
import type { SnapshotRun } from './snapshot-run.ts';
import type { TickFinder } from './tick.ts';

/** Consecutive snapshots of a series that the survey may yet leave out. Its arrays are valid only during the call. */
export interface DraftChunk extends SnapshotColumns {
  /** Equal for the drafts of one series. The survey's `seriesOfDrafts` takes it. */
  key: number;
  /** The unit of its prices, which is a whole multiple of the series' `tick`. */
  tick: number;
  /** Take this off its prices to count them from the series' reference price, as a chunk does. It changes only with `tick`. */
  origin: number;
}

/** Takes a draft. It may return false, to be given no more. */
export type OnDraft = (draft: DraftChunk) => unknown;

/** So few snapshots are still in the processor's cache when the caller copies them. */
const DRAFT_SIZE = 512;
/** With more series than this under way at once, the oldest draft is handed out before it is full. */
const MAX_BUFFERS = 1024;

/** The drafts of one survey. */
export class Drafts {
  isWanted = true;
  private keys = 0;
  private readonly spare: ChunkBuffer[] = [];
  /** The writers that hold a buffer, oldest first. */
  private readonly holders = new Set<DraftWriter>();

  constructor(private readonly onDraft: OnDraft) {}

  /** Starts a series. `ticks` must have seen each snapshot's prices before the writer does. */
  open(ticks: TickFinder): DraftWriter {
    return new DraftWriter(this, this.keys++, ticks);
  }

  borrowBuffer(writer: DraftWriter, extraCount: number): ChunkBuffer {
    if (this.holders.size === MAX_BUFFERS) this.holders.values().next().value?.close(true);
    this.holders.add(writer);
    return this.spare.pop() ?? new ChunkBuffer(DRAFT_SIZE, extraCount);
  }

  returnBuffer(writer: DraftWriter, buffer: ChunkBuffer): void {
    this.holders.delete(writer);
    buffer.count = 0;
    this.spare.push(buffer);
  }

  handOut(draft: DraftChunk): void {
    this.isWanted &&= this.onDraft(draft) !== false;
  }
}

/** Makes the drafts of one series. */
export class DraftWriter {
  private offset = 0;
  private buffer: ChunkBuffer | undefined;
  private grid: PriceGrid | undefined;
  private tickChanges = -1;
  private referencePrice: number | undefined;

  constructor(
    private readonly drafts: Drafts,
    readonly key: number,
    private readonly ticks: TickFinder,
  ) {}

  add(run: SnapshotRun): void {
    if (!this.drafts.isWanted) return;
    if (!this.grid || this.tickChanges !== this.ticks.changes) {
      this.close(true);
      this.tickChanges = this.ticks.changes;
      this.referencePrice ??= run.levels.best[2 * run.rows[0]];
      this.grid = new PriceGrid(this.ticks.tick, this.referencePrice, true);
    }
    const view = ChunkBuffer.viewOf(run, this.grid);
    if (view) {
      this.close(true);
      this.handOut(this.grid, run.count, view);
      return;
    }
    for (let from = 0; from < run.count; ) {
      this.buffer ??= this.drafts.borrowBuffer(this, run.extraCount);
      from = this.buffer.add(run, from, this.grid);
      if (this.buffer.isFull) this.close(true);
    }
  }

  /** Ends the draft that is being written, and hands it out if it may be of use. */
  close(isUseful: boolean): void {
    const { buffer, grid } = this;
    if (!buffer || !grid) return;
    if (isUseful) this.handOut(grid, buffer.count, buffer.filled);
    this.buffer = undefined;
    this.drafts.returnBuffer(this, buffer);
  }

  private handOut({ tick, origin }: PriceGrid, count: number, columns: ColumnArrays): void {
    this.drafts.handOut({ key: this.key, tick, origin, offset: this.offset, count, ...columns });
    this.offset += count;
  }
}
