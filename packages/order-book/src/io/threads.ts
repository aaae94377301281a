import { on } from 'node:events';
import { Worker, type WorkerOptions } from 'node:worker_threads';

/** Buffers are freed only by a collection, so each thread would otherwise hold tens of megabytes of dead ones. */
const resourceLimits = { maxYoungGenerationSizeMb: 6 };

/**
 * Worker threads that run one script. They keep the process alive only while they are waited for, so a caller may
 * abandon them.
 */
export class ThreadGroup<Message> {
  private readonly threads: Worker[];
  private readonly inboxes: AsyncIterator<Message[]>[];

  constructor(
    script: URL,
    tasks: Pick<WorkerOptions, 'workerData' | 'transferList'>[],
    private readonly signal: AbortSignal | undefined,
  ) {
    signal?.throwIfAborted();
    this.threads = tasks.map((task) => new Worker(script, { ...task, execArgv: [], resourceLimits }));
    const crash = new AbortController();
    const stop = signal ? AbortSignal.any([crash.signal, signal]) : crash.signal;
    for (const thread of this.threads) thread.on('error', (error) => crash.abort(error));
    this.inboxes = this.threads.map((thread) => on(thread, 'message', { signal: stop }));
    for (const thread of this.threads) thread.unref();
  }

  /** Waits for a thread's next message. It rejects if any thread crashes, or if the signal is aborted. */
  async receive(index: number): Promise<Message> {
    for (const thread of this.threads) thread.ref();
    try {
      return (await this.inboxes[index].next()).value[0];
    } catch (error) {
      this.signal?.throwIfAborted();
      throw error;
    } finally {
      for (const thread of this.threads) thread.unref();
    }
  }

  send(index: number, message: unknown): void {
    this.threads[index].postMessage(message);
  }

  async stop(): Promise<void> {
    for (const thread of this.threads) thread.ref();
    await Promise.all(this.threads.map((thread) => thread.terminate()));
  }
}
