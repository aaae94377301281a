import type { DataFile } from '../../io/file.ts';
import type { RowBatch, RowSource } from '../../rows.ts';
import { decodeDbn } from './dbn.ts';
import { DATASET, HEADER } from './dbn-layout.ts';
import { contentsOf, MBP10, schemaWithId } from './schemas.ts';

/** A Databento file in DBN, versions 1 to 3. `start` is its first bytes, decompressed. */
export function dbnSource(file: DataFile, start: string): RowSource {
  const batches = (signal?: AbortSignal): AsyncGenerator<RowBatch> => decodeDbn({ ...file, signal });
  // A schema that is not known is refused when the header is read.
  const contents = contentsOf(schemaWithId(start.charCodeAt(HEADER.schema)) ?? MBP10);
  const hasEveryEvent = contents.hasEveryEvent && !start.startsWith(DATASET.samples, HEADER.dataset);
  return { name: file.name, format: 'dbn', bytes: file.size, ...contents, hasEveryEvent, batches };
}
