// Reads large files in three stages. One thread reads the rows, several normalize their levels a batch at a time, and
// the main thread is left with building the series.
import { availableParallelism } from 'node:os';
import { MessageChannel, type MessagePort } from 'node:worker_threads';
import { InputError } from '../errors.ts';
import { ThreadGroup } from '../io/threads.ts';
import type { Book, RowBatch } from '../rows.ts';
import { precomputedLevels } from '../series/levels.ts';
import type { FileRecipe } from './recipe.ts';
import { allocateSlot, openSlot, type RingMessage, type RingSlotMemory } from './ring.ts';

/** A thread's task. The reader sends on all its `ports`, and each of the others listens on its one. */
export interface PipelineTask {
  ring: RingSlotMemory[];
  ports: MessagePort[];
  isReader: boolean;
}

/** More would only wait. DBN needs the most, since its levels are decoded by these threads too. */
const MAX_NORMALIZERS = { dbn: 8, others: 3 };
const SPARE_SLOTS = 4;

/** Threads that read any number of files, each to its end before the next. */
export class Pipeline {
  private readonly count: number;
  private readonly ring: RingSlotMemory[];
  private readonly group: ThreadGroup<RingMessage>;
  private turn = 0;

  constructor(files: readonly FileRecipe[], signal: AbortSignal | undefined) {
    const most = MAX_NORMALIZERS[files.some(({ format }) => format === 'dbn') ? 'dbn' : 'others'];
    this.count = Math.max(1, Math.min(most, availableParallelism() - 2));
    const ring = Array.from({ length: this.count + SPARE_SLOTS }, allocateSlot);
    const channels = Array.from({ length: this.count }, () => new MessageChannel());
    const tasks: PipelineTask[] = [
      ...channels.map(({ port2 }) => ({ ring, ports: [port2], isReader: false })),
      { ring, ports: channels.map(({ port1 }) => port1), isReader: true },
    ];
    this.ring = ring;
    this.group = new ThreadGroup(
      new URL('./pipeline-worker.js', import.meta.url),
      tasks.map((task) => ({ workerData: task, transferList: task.ports })),
      signal,
    );
  }

  /** Streams a file's batches, whose levels are among the `precomputedLevels`. */
  async *read(file: FileRecipe): AsyncGenerator<RowBatch> {
    const { group, count } = this;
    const books: Book[] = [];
    const slots = this.ring.map((memory) => openSlot(memory, books));
    for (const { batch, levels } of slots) precomputedLevels.set(batch, levels);
    group.send(count, file);
    for (;;) {
      const message = await group.receive(this.turn++ % count);
      if (message.kind === 'end') return;
      if (message.kind === 'error') throw new InputError(message.reason, message.location);
      const { slot, newBooks, count: rows, progress, extra, fileRows } = message;
      for (const book of newBooks) books.push(book);
      yield Object.assign(slots[slot].batch, { count: rows, progress, extra, fileRows });
      group.send(count, 'free');
    }
  }

  stop(): Promise<void> {
    return this.group.stop();
  }
}
