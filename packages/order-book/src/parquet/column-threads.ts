import { availableParallelism } from 'node:os';
import { InputError, type InputLocation } from '../errors.ts';
import { ThreadGroup } from '../io/threads.ts';
import { type ColumnTask, readColumns } from './read-columns.ts';
import type { Values } from './values.ts';

/** What a thread sends: a block of its columns, or why it stopped. */
export type ColumnMessage =
  | { kind: 'block'; values: Values[] }
  | { kind: 'end' }
  | { kind: 'error'; reason: string; location: InputLocation };

/** The number of values from which threads save more time than they take to start. */
const MIN_VALUES_FOR_THREADS = 10_000_000;
/** More would only wait for the calling thread, which builds the rows. */
const MAX_THREADS = 6;

/** Shares the columns among threads, which each decode theirs from the first row to the last. */
async function* readOnThreads(
  task: ColumnTask,
  count: number,
  signal: AbortSignal | undefined,
): AsyncGenerator<Values[]> {
  const { columns } = task;
  const tasks = Array.from({ length: count }, (_, thread) => ({
    workerData: { ...task, columns: columns.filter((_, index) => index % count === thread) },
  }));
  const group = new ThreadGroup<ColumnMessage>(
    new URL('./parquet-worker.js', import.meta.url),
    tasks,
    signal,
  );
  try {
    for (;;) {
      const parts: Values[][] = [];
      for (let thread = 0; thread < count; thread++) {
        const message = await group.receive(thread);
        if (message.kind === 'end') return;
        if (message.kind === 'error') throw new InputError(message.reason, message.location);
        group.send(thread, 'taken');
        parts.push(message.values);
      }
      yield columns.map((_, index) => parts[index % count][Math.floor(index / count)]);
    }
  } finally {
    await group.stop();
  }
}

/** Like {@link readColumns}, but on several threads if the file is large. */
export async function* readColumnsInParallel(
  task: ColumnTask,
  signal: AbortSignal | undefined,
): AsyncGenerator<Values[]> {
  const count = Math.min(MAX_THREADS, availableParallelism() - 1, task.columns.length);
  const isThreaded = count > 0 && task.rows * task.columns.length >= MIN_VALUES_FOR_THREADS;
  for await (const block of readColumns(task)) {
    yield block;
    // Many callers want only the first rows, so the threads start after those.
    if (isThreaded) break;
  }
  if (!isThreaded) return;
  let isFirst = true;
  for await (const block of readOnThreads(task, count, signal)) {
    if (!isFirst) yield block;
    isFirst = false;
  }
}
