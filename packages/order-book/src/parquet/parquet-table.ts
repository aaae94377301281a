import { InputError } from '../errors.ts';
import { type DataFile, signature } from '../io/file.ts';
import type { RowBlock } from '../table/block.ts';
import { columnName, type Table } from '../table/table.ts';
import { readColumnsInParallel } from './column-threads.ts';
import { type Footer, readFooter, toParquetError } from './footer.ts';
import { loadLibrary } from './library.ts';
import { ParquetBlock } from './parquet-block.ts';
import { openFile } from './read-columns.ts';
import type { Values } from './values.ts';

async function* readBlocks(
  { name, path, size }: DataFile,
  { rows, columns }: Footer,
  wanted: readonly number[],
  signal: AbortSignal | undefined,
): AsyncGenerator<RowBlock> {
  const task = { file: { name, path, size }, rows, columns: wanted.map((column) => columns[column]) };
  let done = 0;
  for await (const block of readColumnsInParallel(task, signal)) {
    signal?.throwIfAborted();
    const values: Values[] = [];
    for (const [index, column] of wanted.entries()) values[column] = block[index];
    const count = block[0].length;
    yield new ParquetBlock(columns, values, count, done, (done + count) / rows);
    done += count;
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
