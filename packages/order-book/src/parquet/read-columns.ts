import { type FileHandle, open } from 'node:fs/promises';
import { type DataFile, toReadError } from '../io/file.ts';
import { ColumnReader } from './column-reader.ts';
import { type ParquetColumn, toParquetError } from './footer.ts';
import { loadLibrary } from './library.ts';
import type { Values } from './values.ts';

/** Some columns of a file, to be read from the first row to the last. It can be sent to a thread. */
export interface ColumnTask {
  file: Pick<DataFile, 'name' | 'path' | 'size'>;
  rows: number;
  columns: ParquetColumn[];
}

/** The first block is small, because each of its cells is looked at as text. */
const FIRST_BLOCK_ROWS = 256;
const BLOCK_ROWS = 4096;

/** Opens a file for reading at any position. */
export function openFile({ path, name }: ColumnTask['file']): Promise<FileHandle> {
  return open(path).catch((error) => {
    throw toReadError(error, name);
  });
}

/** Streams the columns' values in blocks. Every task on one file has its blocks at the same rows. */
export async function* readColumns({ file, rows, columns }: ColumnTask): AsyncGenerator<Values[]> {
  const library = await loadLibrary();
  const handle = await openFile(file);
  try {
    const readers = columns.map((column) => new ColumnReader(library, handle, file, column));
    for (let done = 0; done < rows; ) {
      const count = Math.min(rows - done, done === 0 ? FIRST_BLOCK_ROWS : BLOCK_ROWS);
      const block: Values[] = [];
      for (const [index, { name }] of columns.entries()) {
        const values = await readers[index].read(count).catch((error) => {
          throw toParquetError(error, file.name, `column ${name}`);
        });
        block.push(values);
      }
      yield block;
      done += count;
    }
  } finally {
    await handle.close();
  }
}
