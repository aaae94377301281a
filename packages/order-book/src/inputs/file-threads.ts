// Reads files on worker threads. Small ones are read whole, several at once and ahead of their turn. Large ones go through
// a pipeline, one at a time.
import { availableParallelism } from 'node:os';
import { checkedBatches } from '../checks/source-checks.ts';
import { ThreadGroup } from '../io/threads.ts';
import { type Book, batchesOf, type RowBatch, type RowSource } from '../rows.ts';
import { precomputedLevels } from '../series/levels.ts';
import { Pipeline } from './pipeline.ts';
import { type FileRecipe, recipes } from './recipe.ts';
import { type BatchNote, openSlot, type RingSlotMemory } from './ring.ts';

/** More would only wait for the main thread, which builds the series. */
const MAX_THREADS = 8;
/** Sizes are those of the contents, once they are decompressed. */
const MAX_FILE_BYTES = 16 << 20;
/** Threads start for this much work, where opening a file counts as much as reading `OPENING_BYTES` of it. */
const MIN_TOTAL_BYTES = 32 << 20;
const OPENING_BYTES = 1 << 19;
/** DBN is read about this many times as fast as the other formats. */
const DBN_SPEED = 4;

/** What a thread is asked for: all of a file, or as far as its first row. */
export interface FileTask extends FileRecipe {
  isFirstRowEnough: boolean;
}

/** Null if the file is too long or has a fault. The main thread then reads it, and so meets any error in its turn. */
export type FileMessage = {
  books: readonly Book[];
  /** One for each of the thread's first slots. */
  batches: BatchNote[];
  /** A slot's memory is sent only once, because each copy of its handle counts in full towards a garbage collection. */
  newSlots: RingSlotMemory[];
} | null;

/** Streams one source's batches. */
export type BatchReader = (source: RowSource) => AsyncGenerator<RowBatch>;

function smallFileOf({ batches }: RowSource): FileRecipe | undefined {
  const recipe = recipes.get(batches);
  return recipe && recipe.bytes <= MAX_FILE_BYTES ? recipe : undefined;
}

function largeFileOf({ batches }: RowSource): FileRecipe | undefined {
  const recipe = recipes.get(batches);
  return recipe && recipe.bytes > MAX_FILE_BYTES ? recipe : undefined;
}

function* unpack({ books, batches }: NonNullable<FileMessage>, slots: RingSlotMemory[]): Generator<RowBatch> {
  for (const [index, note] of batches.entries()) {
    const { batch, levels } = openSlot(slots[index], books);
    precomputedLevels.set(batch, levels);
    checkedBatches.add(batch);
    yield Object.assign(batch, note);
  }
}

/** The threads for some sources. There are none for too little work. */
export class FileThreads {
  private readonly count: number;
  private readonly group: ThreadGroup<FileMessage> | undefined;
  private readonly pipeline: Pipeline | undefined;
  /** The memory of each thread's slots. */
  private readonly slots: RingSlotMemory[][];
  private sent = 0;
  private received = 0;

  constructor(
    sources: readonly RowSource[],
    private readonly signal: AbortSignal | undefined,
  ) {
    const small = sources.flatMap((source) => smallFileOf(source) ?? []);
    const work = small.reduce((sum, { bytes }) => sum + bytes + OPENING_BYTES, 0);
    const cores = availableParallelism();
    // A thread rests while the main one goes through its file, so there may be as many as cores.
    this.count = work < MIN_TOTAL_BYTES || cores === 1 ? 0 : Math.min(MAX_THREADS, cores, small.length);
    const tasks = Array.from({ length: this.count }, () => ({}));
    this.slots = tasks.map(() => []);
    if (this.count > 0)
      this.group = new ThreadGroup(new URL('./file-worker.js', import.meta.url), tasks, signal);
    const large = sources.flatMap((source) => largeFileOf(source) ?? []);
    const bytes = large.reduce((sum, file) => sum + file.bytes / (file.format === 'dbn' ? DBN_SPEED : 1), 0);
    if (bytes >= MIN_TOTAL_BYTES && cores > 1) this.pipeline = new Pipeline(large, signal);
  }

  /** A reader that is quick if it is asked for these sources in this order. Unless the first row is enough, each must be read to its end. */
  reader(sources: readonly RowSource[], isFirstRowEnough = false): BatchReader {
    const { group, count, pipeline, signal } = this;
    // Results carry no name, so those that an earlier reader never took would be mistaken for this one's.
    const waiting = group && this.received === this.sent ? sources.filter(smallFileOf) : [];
    const underWay: { source: RowSource; thread: number }[] = [];
    const sendMore = (): void => {
      while (underWay.length < count && waiting.length > 0) {
        const [source, thread] = [waiting.shift() as RowSource, this.sent++ % count];
        group?.send(thread, { ...smallFileOf(source), isFirstRowEnough });
        underWay.push({ source, thread });
      }
    };
    const take = async (source: RowSource): Promise<Iterable<RowBatch> | undefined> => {
      sendMore();
      const task = underWay[0]?.source === source ? underWay.shift() : undefined;
      if (!task) return undefined;
      this.received++;
      const message = await group?.receive(task.thread);
      if (!message) return undefined;
      this.slots[task.thread].push(...message.newSlots);
      return unpack(message, this.slots[task.thread]);
    };
    return async function* read(source) {
      const batches = await take(source);
      const large = isFirstRowEnough ? undefined : largeFileOf(source);
      if (large && pipeline) yield* pipeline.read(large);
      else yield* batches ?? batchesOf(source, signal);
    };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all([this.group?.stop(), this.pipeline?.stop()]);
  }
}
