import { type FileHandle, open } from 'node:fs/promises';
import { InputError } from '../errors.ts';
import { type DataFile, signature, toReadError } from '../io/file.ts';
import type { RowBlock } from '../table/block.ts';
import { columnName, type Table } from '../table/table.ts';
import { ColumnReader } from './column-reader.ts';
import { type Footer, readFooter, toParquetError } from './footer.ts';
import { loadLibrary } from './library.ts';
import { ParquetBlock } from './parquet-block.ts';
import type { Values } from './values.ts';

/** The first block is small, because each of its cells is looked at as text. */
const FIRST_BLOCK_ROWS = 256;
const BLOCK_ROWS = 2048;

function openFile({ path, name }: DataFile): Promise<FileHandle> {
  return open(path).catch((error) => {
    throw toReadError(error, name);
  });
}

async function* readBlocks(
  file: DataFile,
  { rows, columns }: Footer,
  wanted: readonly number[],
  signal: AbortSignal | undefined,
): AsyncGenerator<RowBlock> {
  const library = await loadLibrary();
  const handle = await openFile(file);
  try {
    const readers = wanted.map((column) => new ColumnReader(library, handle, file, columns[column]));
    for (let done = 0; done < rows; ) {
      signal?.throwIfAborted();
      const count = Math.min(rows - done, done === 0 ? FIRST_BLOCK_ROWS : BLOCK_ROWS);
      const values: Values[] = [];
      for (const [index, column] of wanted.entries()) {
        values[column] = await readers[index].read(count).catch((error) => {
          throw toParquetError(error, file.name, `column ${columns[column].name}`);
        });
      }
      yield new ParquetBlock(columns, values, count, done, (done + count) / rows);
      done += count;
    }
  } finally {
    await handle.close();
  }
}

/** Opens a Parquet file as a table. */
export async function parquetTable(file: DataFile): Promise<Table> {
  if (file.identity !== file.path || (await signature(file)).toString('latin1', 0, 4) !== 'PAR1') {
    throw new InputError('a Parquet file cannot be read from inside an archive. Unpack it first.', {
      file: file.name,
    });
  }
  const library = await loadLibrary();
  const handle = await openFile(file);
  const footer = await readFooter(library, handle, file)
    .catch((error) => {
      throw toParquetError(error, file.name);
    })
    .finally(() => handle.close());
  const names = footer.columns.map(({ name }) => name);
  return {
    file,
    encoding: 'parquet',
    names,
    columns: names.map(columnName),
    isNumeric: footer.columns.map(({ storage, timestamp }) => storage !== 'text' && !timestamp),
    nested: footer.nested,
    blocks: (wanted, signal) => readBlocks(file, footer, wanted, signal),
  };
}
