import type { TableOptions } from '../formats/own/options.ts';
import type { DataFile } from '../io/file.ts';
import type { RowSource } from '../rows.ts';

/** How a thread can open a source again. */
export interface FileRecipe {
  file: Pick<DataFile, 'name' | 'path' | 'size'>;
  format: string;
  /** About how large its contents are. */
  bytes: number;
  table: TableOptions;
  extraColumns?: readonly string[];
}

/** By a reader's own `batches` function, because a source that wraps the reader may change the rows. */
export const recipes = new WeakMap<RowSource['batches'], FileRecipe>();

/** The time of a source's first row, if opening it showed that. The keys are as in {@link recipes}. */
export const firstTimes = new WeakMap<RowSource['batches'], bigint>();
