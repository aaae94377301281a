import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import type { Compressors } from 'hyparquet';

/** The parts of hyparquet that are used. Its own readers hold a whole row group, so pages are read one at a time. */
export type Library = Pick<typeof import('hyparquet'), 'parquetMetadata' | 'parquetSchema'> &
  Pick<typeof import('hyparquet/src/column.js'), 'parquetHeader' | 'readPage'> &
  Pick<typeof import('hyparquet/src/convert.js'), 'convert' | 'DEFAULT_PARSERS'> & {
    compressors: Compressors;
  };

/** Loads the Parquet library, which takes too long to do at start-up. */
export async function loadLibrary(): Promise<Library> {
  const [metadata, column, convert, codecs] = await Promise.all([
    import('hyparquet/src/metadata.js'),
    import('hyparquet/src/column.js'),
    import('hyparquet/src/convert.js'),
    import('hyparquet-compressors'),
  ]);
  // No page may unpack to more than its header says.
  const compressors: Compressors = {
    ...codecs.compressors,
    GZIP: (input, maxOutputLength) => gunzipSync(input, { maxOutputLength }),
    BROTLI: (input, maxOutputLength) => brotliDecompressSync(input, { maxOutputLength }),
    ZSTD: (input, length) => codecs.decompressZstd(input, new Uint8Array(length)),
  };
  return { ...metadata, ...column, ...convert, compressors };
}
