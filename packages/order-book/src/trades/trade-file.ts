import { formatCount, limitError } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import { batchesOf, bookKey, type RowBatch, type RowSource } from '../rows.ts';
import type { Selection } from '../series/selection.ts';

/** One book's trades that were read from one file, and are not merged yet. */
export class TradeQueue {
  times = new BigInt64Array(16);
  volumes = new Float32Array(16);
  start = 0;
  end = 0;
  /** How many were ever added. */
  added = 0;

  add(time: bigint, volume: number): void {
    if (this.end === this.times.length) this.makeRoom();
    this.times[this.end] = time;
    this.volumes[this.end++] = volume;
    this.added++;
  }

  /** Frees the memory of a queue that is used up. */
  release(): void {
    this.makeRoom();
  }

  private makeRoom(): void {
    const { times, volumes, start, end } = this;
    this.times = new BigInt64Array(2 * (end - start) + 16);
    this.volumes = new Float32Array(this.times.length);
    this.times.set(times.subarray(start, end));
    this.volumes.set(volumes.subarray(start, end));
    this.start = 0;
    this.end = end - start;
  }
}

/** Reads a file of trades only as far as it is needed, into one queue per book. */
export class TradeFile {
  /** How many of its trades joined a book's row. */
  merged = 0;
  private batches: AsyncGenerator<RowBatch> | undefined;
  private readonly queues = new Map<string, TradeQueue>();
  /** By the source's own index. A book that is not selected has null. */
  private readonly byIndex: (TradeQueue | null)[] = [];
  private read = 0;

  constructor(
    private readonly source: RowSource,
    /** How many trades it has. */
    readonly rows: number,
    private readonly selection: Selection,
    /** The number of trades in the queues of all files. */
    private readonly waiting: { count: number },
    private readonly signal: AbortSignal | undefined,
  ) {}

  queueOf(key: string): TradeQueue {
    const queue = this.queues.get(key) ?? new TradeQueue();
    this.queues.set(key, queue);
    return queue;
  }

  /** Reads one more batch. Returns false at the end of the file. */
  async readMore(): Promise<boolean> {
    this.signal?.throwIfAborted();
    this.batches ??= batchesOf(this.source, this.signal);
    const { done, value: batch } = await this.batches.next();
    if (done) return false;
    this.addBatch(batch);
    this.read += batch.count;
    if (this.read >= this.rows) await this.close();
    if (this.waiting.count > LIMITS.waitingTrades) {
      throw limitError(
        `more than ${formatCount(LIMITS.waitingTrades)} trades wait for books that come later or never`,
        'Select the symbols that you need, or use one file of trades per symbol.',
        { file: this.source.name },
      );
    }
    return true;
  }

  async close(): Promise<void> {
    await this.batches?.return(undefined);
  }

  private addBatch({ count, books, book, time, tradeVolume }: RowBatch): void {
    for (let row = 0; row < count; row++) {
      const index = book[row];
      if (this.byIndex[index] === undefined)
        this.byIndex[index] = this.selection.hasSymbol(books[index].symbol)
          ? this.queueOf(bookKey(books[index]))
          : null;
      const queue = this.byIndex[index];
      if (!queue) continue;
      queue.add(time[row], tradeVolume[row]);
      this.waiting.count++;
    }
  }
}
