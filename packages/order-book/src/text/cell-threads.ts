// Finds the cells of a large CSV file, and converts its columns of numbers and times, on worker threads. That is most of the
// work of reading it, and needs to know nothing about the format.
import { availableParallelism } from 'node:os';
import type { DataFile } from '../io/file.ts';
import { ThreadGroup } from '../io/threads.ts';
import type { Conversion, ConvertedCells } from './byte-block.ts';
import { readTextBlocks, type TextBlock } from './lines.ts';

/** More would only wait for the calling thread, which builds the rows. */
const MAX_THREADS = 8;
/** Many callers want only the first rows, so threads start after this much text, if enough more is to come. */
const START_BYTES = 1 << 18;
const MIN_BYTES_LEFT = 16 << 20;
const BLOCKS_PER_TASK = 8;
const TASKS_PER_THREAD = 2;

/** How a file's lines are split. */
export interface CellLayout {
  /** Its character code. */
  delimiter: number;
  width: number;
}

/** What a thread is sent. `columns` are those to convert. */
export interface CellTask {
  blocks: Uint8Array[];
  columns: ReadonlyMap<number, Conversion>;
}

/** For each block of a task, its cells, or null if its lines are not plain. A thread first sends an empty list. */
export type CellMessage = (ConvertedCells | null)[];

/** A block, with a thread's result if it went through one. */
export interface SplitBlock extends TextBlock {
  cells?: ConvertedCells | null;
}

/** Threads that are sent tasks in turn, and whose results are taken in the same order. */
class CellThreads {
  /** Whether all have started. Until then, the calling thread is quicker on its own. */
  areReady = false;
  private readonly group: ThreadGroup<CellMessage>;
  private readonly sent: TextBlock[][] = [];
  private collected: TextBlock[] = [];
  private received = 0;

  constructor(
    private readonly count: number,
    layout: CellLayout,
    private readonly columns: CellTask['columns'],
    signal: AbortSignal | undefined,
  ) {
    const tasks = Array.from({ length: count }, () => ({ workerData: layout }));
    this.group = new ThreadGroup(new URL('./cell-worker.js', import.meta.url), tasks, signal);
    // If a thread cannot start, the calling thread goes on alone.
    Promise.all(tasks.map((_, thread) => this.group.receive(thread))).then(
      () => {
        this.areReady = true;
      },
      () => {},
    );
  }

  get isFull(): boolean {
    return this.sent.length >= TASKS_PER_THREAD * this.count;
  }

  add(block: TextBlock): void {
    if (this.collected.push(block) === BLOCKS_PER_TASK) this.send();
  }

  /** The blocks of the oldest task. */
  async take(): Promise<SplitBlock[]> {
    const cells = await this.group.receive(this.received++ % this.count);
    return (this.sent.shift() ?? []).map((block, at) => ({ ...block, cells: cells[at] }));
  }

  /** All the blocks that have been added and not taken. */
  async *rest(): AsyncGenerator<SplitBlock> {
    while (this.sent.length > 0) yield* await this.take();
    yield* this.collected.splice(0);
  }

  stop(): Promise<void> {
    return this.group.stop();
  }

  private send(): void {
    const task: CellTask = { blocks: this.collected.map(({ bytes }) => bytes), columns: this.columns };
    this.group.send((this.received + this.sent.length) % this.count, task);
    this.sent.push(this.collected);
    this.collected = [];
  }
}

/** Streams a CSV file's blocks. `columns` may grow as the caller learns which it needs. */
export async function* splitBlocks(
  file: DataFile,
  layout: CellLayout,
  columns: CellTask['columns'],
): AsyncGenerator<SplitBlock> {
  const count = Math.min(MAX_THREADS, availableParallelism() - 1);
  const blocks = readTextBlocks(file);
  let threads: CellThreads | undefined;
  try {
    for (let read = 0; ; ) {
      const next = await blocks.next().catch((error: unknown) => ({ error }));
      if ('error' in next || next.done) {
        // A fault in an earlier line is reported first, as it is without threads.
        if (threads) yield* threads.rest();
        if ('error' in next) throw next.error;
        return;
      }
      const block = next.value;
      read += block.bytes.length;
      if (count > 0 && read >= START_BYTES && read / block.progress - read >= MIN_BYTES_LEFT)
        threads ??= new CellThreads(count, layout, columns, file.signal);
      if (!threads?.areReady) yield block;
      else {
        threads.add(block);
        if (threads.isFull) yield* await threads.take();
      }
    }
  } finally {
    await Promise.all([blocks.return(undefined), threads?.stop()]);
  }
}
