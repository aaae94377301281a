import { once } from 'node:events';
import { pipeline, type Readable } from 'node:stream';
import { promisify } from 'node:util';
import { crc32, createInflateRaw } from 'node:zlib';
import type { Entry, Options, ZipFile, ZipFileOptions } from 'yauzl';
import { corruptError, formatCount, InputError, limitError } from '../errors.ts';
import { checkExpansion, LIMITS } from '../limits.ts';
import type { DataFile } from './file.ts';

/** The library is loaded only once a zip is met, to keep start-up short. */
async function openZip(path: string, options: Options): Promise<ZipFile> {
  const { default: yauzl } = await import('yauzl');
  return promisify<string, Options, ZipFile>(yauzl.open)(path, options);
}

/** Whether these are the first bytes of a zip archive. */
export function isZip(start: Buffer): boolean {
  return ['PK\x03\x04', 'PK\x05\x06'].includes(start.toString('latin1', 0, 4));
}

function toZipError(error: unknown, file: string): InputError {
  if (error instanceof InputError) return error;
  const cause = `the zip is damaged or cut short (${(error as Error).message.split('. ')[0]})`;
  return corruptError(cause, { file });
}

async function* readEntry(
  archive: DataFile,
  entry: Entry,
  name: string,
  chunkBytes: number,
): AsyncGenerator<Buffer> {
  if (entry.isEncrypted() || ![0, 8].includes(entry.compressionMethod)) {
    throw new InputError('it is encrypted, or compressed by a method other than deflate. Unzip it first.', {
      file: name,
    });
  }
  let zip: ZipFile | undefined;
  try {
    zip = await openZip(archive.path, { lazyEntries: true, autoClose: false });
    // yauzl would inflate 16 KiB at a time, and waiting for so many steps takes longer than the steps do.
    const asStored = { decodeFileData: false } as object as ZipFileOptions;
    const stored = await promisify<Entry, ZipFileOptions, Readable>(zip.openReadStream).call(
      zip,
      entry,
      asStored,
    );
    const inflate = (): Readable =>
      pipeline(stored, createInflateRaw({ chunkSize: Math.max(64, Math.ceil(chunkBytes)) }), () => {});
    let [checksum, size] = [0, 0];
    for await (const bytes of entry.compressionMethod === 0 ? stored : inflate()) {
      size += bytes.length;
      if (size > entry.uncompressedSize) throw new Error('a file is longer than it says');
      checksum = crc32(bytes, checksum);
      yield bytes;
    }
    if (checksum !== entry.crc32 || size < entry.uncompressedSize)
      throw new Error('its checksum does not match');
  } catch (error) {
    throw toZipError(error, name);
  } finally {
    zip?.close();
  }
}

/** The files in a zip on disk, each named as if the zip were a folder. */
export async function zipEntries(archive: DataFile): Promise<DataFile[]> {
  const files: DataFile[] = [];
  try {
    const zip = await openZip(archive.path, { lazyEntries: true });
    if (zip.entryCount > LIMITS.zipEntries) {
      zip.close();
      throw limitError(`the zip has more than ${formatCount(LIMITS.zipEntries)} entries`, 'Unzip it first.', {
        file: archive.name,
      });
    }
    zip.on('entry', (entry: Entry) => {
      zip.readEntry();
      if (entry.fileName.endsWith('/')) return;
      const name = `${archive.name}/${entry.fileName}`;
      files.push({
        name,
        identity: `${archive.identity}/${entry.fileName}`,
        path: archive.path,
        size: entry.uncompressedSize,
        diskSize: entry.compressedSize,
        stored: (chunkBytes) => readEntry(archive, entry, name, chunkBytes),
      });
    });
    zip.readEntry();
    await once(zip, 'end');
  } catch (error) {
    throw toZipError(error, archive.name);
  }
  // Entries can overlap in the archive, so checking each one's ratio is not enough.
  checkExpansion(
    files.reduce((sum, { size }) => sum + size, 0),
    archive.size,
    archive.name,
  );
  return files;
}
