import { setImmediate } from 'node:timers/promises';
import { check, checkOptions } from '../arguments.ts';
import { checkedBatches, sourceChecks } from '../checks/source-checks.ts';
import type { RowBatch, RowSource } from '../rows.ts';
import type { BatchReader, FileThreads } from './file-threads.ts';
import { RowError } from './places.ts';

/** How far a pass over the data has come. */
export interface Progress {
  pass: 'survey' | 'read' | 'inspect';
  /** The source being read. */
  file: string;
  /** Rows read so far in this pass. */
  rows: number;
  /** From 0 to 1. It never falls. */
  fraction: number;
}

/** How to watch and stop a pass over the data. */
export interface PassOptions {
  /** Called every few thousand rows, and at the end of each source. */
  onProgress?: (progress: Progress) => void;
  /** Stops the pass, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

const ROWS_BETWEEN_REPORTS = 8192;

/** Throws unless the options of a pass are of the right types. */
export function checkPassOptions(options: PassOptions): void {
  checkOptions(options);
  const { onProgress, signal } = options;
  check(onProgress === undefined || typeof onProgress === 'function', 'onProgress', 'a function', onProgress);
  check(signal === undefined || signal instanceof AbortSignal, 'signal', 'an AbortSignal', signal);
}

/** One reading of some sources, which reports its progress and can be stopped. */
export class Pass {
  private readonly total: number;
  private readonly batchesOf: BatchReader;
  private done = 0;
  private rows = 0;
  private reportedRows = 0;

  /** `sources` are in the order in which they will be read. */
  constructor(
    private readonly name: Progress['pass'],
    sources: readonly RowSource[],
    threads: FileThreads,
    private readonly options: PassOptions,
  ) {
    this.batchesOf = threads.reader(sources);
    this.total = sources.reduce((sum, source) => sum + (source.bytes || 1), 0);
  }

  /** Gives an error in one of a source's rows its line. */
  explain(error: unknown, source: RowSource): Promise<unknown> {
    return RowError.withLine(error, source, this.options.signal);
  }

  /** Streams one source's batches. */
  async *read(source: RowSource): AsyncGenerator<RowBatch> {
    const weight = source.bytes || 1;
    this.options.signal?.throwIfAborted();
    // The second pass compares its snapshots with the survey's, so it needs no checks of its own.
    const checks = this.name === 'read' ? [] : sourceChecks(source);
    for await (const batch of this.batchesOf(source)) {
      this.rows += batch.count;
      if (!checkedBatches.has(batch)) for (const rowCheck of checks) rowCheck.add(batch);
      yield batch;
      if (this.rows - this.reportedRows >= ROWS_BETWEEN_REPORTS)
        await this.report(source, weight * batch.progress);
    }
    for (const rowCheck of checks) rowCheck.finish();
    this.done += weight;
    await this.report(source, 0);
  }

  private async report(source: RowSource, partly: number): Promise<void> {
    const fraction = (this.done + partly) / this.total;
    this.reportedRows = this.rows;
    this.options.onProgress?.({ pass: this.name, file: source.name, rows: this.rows, fraction });
    // Yield to the event loop, or a synchronous source would keep timers and signal handlers from running.
    await setImmediate();
    this.options.signal?.throwIfAborted();
  }
}
