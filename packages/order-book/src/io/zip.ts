import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { promisify } from 'node:util';
import { crc32 } from 'node:zlib';
import type { Entry, Options, ZipFile } from 'yauzl';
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

async function* readEntry(archive: DataFile, entry: Entry, name: string): AsyncGenerator<Buffer> {
  if (entry.isEncrypted() || ![0, 8].includes(entry.compressionMethod)) {
    throw new InputError('it is encrypted, or compressed by a method other than deflate. Unzip it first.', {
      file: name,
    });
  }
  let zip: ZipFile | undefined;
  try {
    zip = await openZip(archive.path, { lazyEntries: true, autoClose: false });
    const stream = await promisify<Entry, Readable>(zip.openReadStream).call(zip, entry);
    let checksum = 0;
    for await (const bytes of stream) {
      checksum = crc32(bytes, checksum);
      yield bytes;
    }
    // yauzl checks sizes, and leaves checksums to its caller.
    if (checksum !== entry.crc32) throw new Error('its checksum does not match');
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
        stored: () => readEntry(archive, entry, name),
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
