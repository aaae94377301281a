import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import type { Compressors } from 'hyparquet';

/** The parts of hyparquet that are used. Its own readers hold a whole row group, so pages are read one at a time. */
export type Library = Pick<typeof import('hyparquet'), 'parquetMetadata' | 'parquetSchema'> &
  Pick<typeof import('hyparquet/src/column.js'), 'parquetHeader' | 'readPage'> &
  Pick<typeof import('hyparquet/src/datapage.js'), 'decompressPage'> &
  Pick<typeof import('hyparquet/src/convert.js'), 'convert' | 'DEFAULT_PARSERS'> & {
    compressors: Compressors;
  };

/** zlib takes no limit of 0, which is the length of an empty column's dictionary. */
function atMost(length: number): { maxOutputLength: number } {
  return { maxOutputLength: Math.max(1, length) };
}

/** Loads the Parquet library, which takes too long to do at start-up. */
export async function loadLibrary(): Promise<Library> {
  const [metadata, column, page, convert, codecs] = await Promise.all([
    import('hyparquet/src/metadata.js'),
    import('hyparquet/src/column.js'),
    import('hyparquet/src/datapage.js'),
    import('hyparquet/src/convert.js'),
    import('hyparquet-compressors'),
  ]);
  // No page may unpack to more than its header says.
  const compressors: Compressors = {
    ...codecs.compressors,
    GZIP: (input, length) => gunzipSync(input, atMost(length)),
    BROTLI: (input, length) => brotliDecompressSync(input, atMost(length)),
    ZSTD: (input, length) => codecs.decompressZstd(input, new Uint8Array(length)),
  };
  return { ...metadata, ...column, ...page, ...convert, compressors };
}
