// Reads small files whole on worker threads, ahead of their turn. A large file has threads of its own, which would not
// be worth starting for a small one.
import { availableParallelism } from 'node:os';
import type { TableOptions } from '../formats/own/options.ts';
import type { DataFile } from '../io/file.ts';
import { ThreadGroup } from '../io/threads.ts';
import { type Book, batchesOf, RowBatch, type RowSource } from '../rows.ts';

/** More would only wait for the main thread, which builds the series. */
const MAX_THREADS = 6;
/** Sizes are those of the contents, once they are decompressed. */
const MAX_FILE_BYTES = 16 << 20;
/** Threads start for this much work, where opening a file counts as much as reading `OPENING_BYTES` of it. */
const MIN_TOTAL_BYTES = 32 << 20;
const OPENING_BYTES = 1 << 19;

/** How a thread can open a source again. */
export interface FileRecipe {
  file: Pick<DataFile, 'name' | 'path' | 'size'>;
  /** About how large its contents are. */
  bytes: number;
  table: TableOptions;
  extraColumns?: readonly string[];
}

/** By a reader's own `batches` function, because a source that wraps the reader may change the rows. */
export const recipes = new WeakMap<RowSource['batches'], FileRecipe>();

/** What a thread is asked for: all of a file, or as far as its first row. */
export interface FileTask extends FileRecipe {
  isFirstRowEnough: boolean;
}

/** The columns that every batch has, apart from views of them. */
export const BATCH_COLUMNS = [
  'book',
  'time',
  'exchangeTime',
  'flags',
  'event',
  'tradeVolume',
  'price',
  'size',
] as const;

/** A copy of the filled part of a batch. */
export type BatchCopy = Pick<
  RowBatch,
  (typeof BATCH_COLUMNS)[number] | 'count' | 'progress' | 'extra' | 'fileRows'
>;

/** Null if the file is too long or has a fault. The main thread then reads it, and so meets any error in its turn. */
export type FileMessage = { books: readonly Book[]; batches: BatchCopy[] } | null;

/** Streams one source's batches. */
export type BatchReader = (source: RowSource) => AsyncGenerator<RowBatch>;

function smallFileOf({ batches }: RowSource): FileRecipe | undefined {
  const recipe = recipes.get(batches);
  return recipe && recipe.bytes <= MAX_FILE_BYTES ? recipe : undefined;
}

function* unpack({ books, batches }: NonNullable<FileMessage>): Generator<RowBatch> {
  const batch = new RowBatch(books, Math.max(1, ...batches.map(({ count }) => count)));
  for (const copy of batches) {
    for (const column of BATCH_COLUMNS) batch[column].set(copy[column] as never);
    const { count, progress, extra, fileRows } = copy;
    yield Object.assign(batch, { count, progress, extra, fileRows });
  }
}

/** The threads for some sources. There are none if the sources have too few small files. */
export class FileThreads {
  private readonly count: number;
  private readonly group: ThreadGroup<FileMessage> | undefined;
  private sent = 0;
  private received = 0;

  constructor(
    sources: readonly RowSource[],
    private readonly signal: AbortSignal | undefined,
  ) {
    const small = sources.flatMap((source) => smallFileOf(source) ?? []);
    const work = small.reduce((sum, { bytes }) => sum + bytes + OPENING_BYTES, 0);
    this.count = work < MIN_TOTAL_BYTES ? 0 : Math.min(MAX_THREADS, availableParallelism() - 1, small.length);
    const tasks = Array.from({ length: this.count }, () => ({}));
    if (this.count > 0)
      this.group = new ThreadGroup(new URL('./file-worker.js', import.meta.url), tasks, signal);
  }

  /** A reader that is quick if it is asked for these sources in this order. */
  reader(sources: readonly RowSource[], isFirstRowEnough = false): BatchReader {
    const { group, count, signal } = this;
    // Results carry no name, so those that an earlier reader never took would be mistaken for this one's.
    const waiting = group && this.received === this.sent ? sources.filter(smallFileOf) : [];
    const underWay: { source: RowSource; thread: number }[] = [];
    const sendMore = (): void => {
      while (underWay.length < 2 * count && waiting.length > 0) {
        const [source, thread] = [waiting.shift() as RowSource, this.sent++ % count];
        group?.send(thread, { ...smallFileOf(source), isFirstRowEnough });
        underWay.push({ source, thread });
      }
    };
    const take = async (source: RowSource): Promise<FileMessage | undefined> => {
      sendMore();
      const task = underWay[0]?.source === source ? underWay.shift() : undefined;
      if (task) this.received++;
      return task && group?.receive(task.thread);
    };
    return async function* read(source) {
      const message = await take(source);
      yield* message ? unpack(message) : batchesOf(source, signal);
    };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.group?.stop();
  }
}
