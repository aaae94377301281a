import { detectSource } from '../formats/detect.ts';
import { diskFile } from '../io/file.ts';
import type { RowBatch } from '../rows.ts';
import type { FileRecipe } from './recipe.ts';
import { Symbologies } from './symbologies.ts';

const symbologies = new Symbologies(new Map());

/** Streams a file's batches on a worker thread. */
export async function* readRecipe({
  file: { name, path, size },
  table,
  extraColumns,
}: FileRecipe): AsyncGenerator<RowBatch> {
  const file = diskFile(name, path, size);
  const source = await detectSource(file, {
    findSymbology: () => symbologies.beside(file),
    options: table,
    isReopened: true,
  });
  yield* source.batches(undefined, extraColumns);
}
