import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { corruptError, InputError } from '../errors.ts';
import { checkExpansion } from '../limits.ts';
import { readDisk } from './disk.ts';
import { readAhead } from './read-ahead.ts';
import { decompressZstd, isZstd } from './zstd.ts';

/** A file on disk or in a zip. */
export interface DataFile {
  /** Its path as the user would write it. */
  name: string;
  /** Equal for two paths to one file. */
  identity: string;
  /** The real path of the file on disk that holds it. */
  path: string;
  /** Its size in bytes, before any gzip or zstd is decompressed. */
  size: number;
  /** Bytes on disk, which are fewer if a zip compresses it. */
  diskSize: number;
  /** Stops the reading of its contents. */
  signal?: AbortSignal;
  /** Streams its stored bytes in chunks of about `chunkBytes`. A chunk is valid until the next is requested. */
  stored(chunkBytes: number): AsyncIterable<Buffer>;
}

/** A chunk of a file's contents, valid until the next is requested. */
export interface ByteChunk {
  bytes: Buffer;
  /** The share of the file read so far. */
  progress: number;
}

const SYSTEM_ERRORS: Record<string, string> = {
  ENOENT: 'no such file or folder. Check the path.',
  ENOTDIR: 'no such file or folder. Check the path.',
  EACCES: 'permission to read it is denied. Check its owner and permissions.',
};

/** Converts an error from the system or a decompressor to an `InputError` that names the file. */
export function toReadError(error: unknown, file: string, place?: string): InputError {
  if (error instanceof InputError) return error;
  const { code = '', message } = error as NodeJS.ErrnoException;
  if (code.startsWith('Z_')) {
    const state = code === 'Z_BUF_ERROR' ? 'cut short' : `damaged (${message})`;
    return corruptError(`the compressed data is ${state}`, { file, place });
  }
  return new InputError(SYSTEM_ERRORS[code] ?? `it cannot be read (${message}).`, { file, place });
}

/** A file on disk. */
export function diskFile(name: string, realPath: string, size: number): DataFile {
  return {
    name,
    identity: realPath,
    path: realPath,
    size,
    diskSize: size,
    stored: (chunkBytes) => readDisk(realPath, size, chunkBytes),
  };
}

async function readSignature(file: DataFile): Promise<Buffer> {
  try {
    for await (const bytes of file.stored(64)) return bytes;
    return Buffer.alloc(0);
  } catch (error) {
    throw toReadError(error, file.name);
  }
}

const signatures = new WeakMap<DataFile['stored'], Buffer>();

/** The first few bytes of a file, as stored. They are read once. */
export async function signature(file: DataFile): Promise<Buffer> {
  const bytes = signatures.get(file.stored) ?? Buffer.from((await readSignature(file)).subarray(0, 64));
  signatures.set(file.stored, bytes);
  return bytes;
}

function isGzip(start: Buffer): boolean {
  return start[0] === 0x1f && start[1] === 0x8b;
}

const TYPICAL_COMPRESSION_RATIO = 8;

/** About how many bytes a file's contents have, once they are decompressed. */
export async function estimatedSize(file: DataFile): Promise<number> {
  const magic = await signature(file);
  const isCompressed = isGzip(magic) || isZstd(magic) || magic.toString('latin1', 0, 4) === 'PAR1';
  return file.size * (isCompressed ? TYPICAL_COMPRESSION_RATIO : 1);
}

/** Whether a file is a complete gzip or zstd stream with no contents. A failed download never looks like that. */
export async function isEmptyArchive(file: DataFile): Promise<boolean> {
  const magic = await signature(file);
  if (file.size > 1024 || !(isGzip(magic) || isZstd(magic))) return false;
  try {
    for await (const { bytes } of contents(file, 1024)) if (bytes.length > 0) return false;
    return true;
  } catch {
    // Format detection will hit the same error, and explains it better.
    return false;
  }
}

/** Streams a file's contents, decompressing gzip or zstd. */
export async function* contents(file: DataFile, maxChunkBytes: number): AsyncGenerator<ByteChunk> {
  // A download may have thousands of small files, for which large buffers would be wasted.
  const chunkBytes = Math.min(maxChunkBytes, 1024 + 16 * file.size);
  const magic = await signature(file);
  const gzipped = isGzip(magic);
  const compressed = gzipped || isZstd(magic);
  let read = 0;
  let expanded = 0;

  async function* stored(): AsyncGenerator<Buffer> {
    for await (const bytes of file.stored(compressed ? chunkBytes / 4 : chunkBytes)) {
      file.signal?.throwIfAborted();
      read += bytes.length;
      // The gzip stream queues its input, so it needs a copy of each chunk.
      yield gzipped ? Buffer.from(bytes) : bytes;
    }
  }

  let chunks: AsyncIterable<Buffer> = stored();
  if (gzipped) {
    // An error anywhere in the pipeline destroys its last stream, and so reaches the loop below.
    chunks = pipeline(chunks, createGunzip({ chunkSize: chunkBytes }), () => {});
  } else if (compressed) {
    chunks = readAhead(decompressZstd(chunks, file.name, chunkBytes));
  }
  try {
    for await (const bytes of chunks) {
      file.signal?.throwIfAborted();
      expanded += bytes.length;
      checkExpansion(expanded, file.diskSize, file.name);
      yield { bytes, progress: Math.min(1, read / file.size) };
    }
  } catch (error) {
    file.signal?.throwIfAborted();
    throw toReadError(error, file.name, `by byte ${read}`);
  }
}
