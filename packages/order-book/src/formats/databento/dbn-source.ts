import { type DataFile, estimatedSize } from '../../io/file.ts';
import type { RowBatch, RowSource } from '../../rows.ts';
import { type NormalizedLevels, precomputedLevels } from '../../series/levels.ts';
import { decodeDbn } from './dbn.ts';
import { DATASET, HEADER } from './dbn-layout.ts';
import { decodeOnThreads } from './dbn-thread.ts';
import { contentsOf, MBP10, schemaWithId } from './schemas.ts';

/** The uncompressed size from which worker threads save more time than they take to start. */
const MIN_BYTES_FOR_THREADS = 128 << 20;

/** A Databento file in DBN, versions 1 to 3. `start` is its first bytes, decompressed. */
export async function dbnSource(file: DataFile, start: string): Promise<RowSource> {
  const onDisk = file.identity === file.path;
  const threaded = onDisk && (await estimatedSize(file)) >= MIN_BYTES_FOR_THREADS;
  const ready = new WeakMap<RowBatch, NormalizedLevels>();
  const batches = (signal?: AbortSignal): AsyncGenerator<RowBatch> =>
    threaded ? decodeOnThreads({ ...file, signal }, ready) : decodeDbn({ ...file, signal });
  precomputedLevels.set(batches, ready);
  // A schema that is not known is refused when the header is read.
  const contents = contentsOf(schemaWithId(start.charCodeAt(HEADER.schema)) ?? MBP10);
  const hasEveryEvent = contents.hasEveryEvent && !start.startsWith(DATASET.samples, HEADER.dataset);
  return { name: file.name, format: 'dbn', bytes: file.size, ...contents, hasEveryEvent, batches };
}
