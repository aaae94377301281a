import { open } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { InputError } from '../errors.ts';
import { checkExpansion } from '../limits.ts';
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
  /** Bytes as stored. */
  size: number;
  /** Bytes on disk, which are fewer if a zip compresses it. */
  diskSize: number;
  /** Stops the reading of its contents. */
  signal?: AbortSignal;
  /** Streams its stored bytes, in pieces of about `pieceBytes`. A piece is good until the next is asked for. */
  stored(pieceBytes: number): AsyncIterable<Buffer>;
}

/** A piece of a file's contents, good until the next is asked for. */
export interface Piece {
  bytes: Buffer;
  /** The share of the file read so far. */
  progress: number;
}

const SYSTEM_FAULTS: Record<string, string> = {
  ENOENT: 'no such file or folder. Check the path.',
  ENOTDIR: 'no such file or folder. Check the path.',
  EACCES: 'permission to read it is denied. Check its owner and mode.',
  Z_BUF_ERROR: 'the compressed data is cut short. Download or copy the file again.',
};

/** Turns what the system or a decompressor threw into an error that names the file. */
export function readFault(error: unknown, file: string, place?: string): InputError {
  if (error instanceof InputError) return error;
  const { code = '', message } = error as NodeJS.ErrnoException;
  const reason = code.startsWith('Z_')
    ? `the compressed data is damaged (${message}). Download or copy the file again.`
    : `cannot be read (${message}).`;
  return new InputError(SYSTEM_FAULTS[code] ?? reason, { file, place });
}

/** Fills two buffers in turn: fresh memory for each piece would cost more than the reading. */
async function* readPieces(path: string, pieceBytes: number): AsyncGenerator<Buffer, void> {
  const buffers = [Buffer.allocUnsafeSlow(pieceBytes), Buffer.allocUnsafeSlow(pieceBytes)];
  const handle = await open(path);
  try {
    for (;;) {
      const { buffer, bytesRead } = await handle.read(buffers.reverse()[0], 0, pieceBytes, null);
      if (bytesRead === 0) return;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await handle.close();
  }
}

/** A file on disk. */
export function diskFile(name: string, realPath: string, size: number): DataFile {
  return {
    name,
    identity: realPath,
    path: realPath,
    size,
    diskSize: size,
    stored: (pieceBytes) => readAhead(readPieces(realPath, pieceBytes)),
  };
}

async function readSignature(file: DataFile): Promise<Buffer> {
  try {
    for await (const bytes of file.stored(64)) return bytes;
    return Buffer.alloc(0);
  } catch (error) {
    throw readFault(error, file.name);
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

/** Whether a file is a whole gzip or zstd stream of nothing, which no broken download leaves behind. */
export async function isEmptyArchive(file: DataFile): Promise<boolean> {
  const magic = await signature(file);
  if (file.size > 1024 || !(isGzip(magic) || isZstd(magic))) return false;
  try {
    for await (const { bytes } of contents(file, 1024)) if (bytes.length > 0) return false;
    return true;
  } catch {
    // Format detection meets the same fault, and explains it better.
    return false;
  }
}

/** Streams a file's contents, undoing gzip or zstd. */
export async function* contents(file: DataFile, largestPiece: number): AsyncGenerator<Piece> {
  // A download may be thousands of small files, which have no use for large buffers.
  const pieceBytes = Math.min(largestPiece, 1024 + 16 * file.size);
  const magic = await signature(file);
  const gzipped = isGzip(magic);
  const compressed = gzipped || isZstd(magic);
  let read = 0;
  let expanded = 0;

  async function* stored(): AsyncGenerator<Buffer> {
    for await (const bytes of file.stored(compressed ? pieceBytes / 4 : pieceBytes)) {
      file.signal?.throwIfAborted();
      read += bytes.length;
      // The gzip stream queues its input, so it needs pieces of its own.
      yield gzipped ? Buffer.from(bytes) : bytes;
    }
  }

  let pieces: AsyncIterable<Buffer> = stored();
  if (gzipped) {
    // A fault anywhere in the pipeline destroys its last stream, and so reaches the loop below.
    pieces = pipeline(pieces, createGunzip({ chunkSize: pieceBytes }), () => {});
  } else if (compressed) {
    pieces = readAhead(decompressZstd(pieces, file.name, pieceBytes));
  }
  try {
    for await (const bytes of pieces) {
      file.signal?.throwIfAborted();
      expanded += bytes.length;
      checkExpansion(expanded, file.diskSize, file.name);
      yield { bytes, progress: Math.min(1, read / file.size) };
    }
  } catch (error) {
    file.signal?.throwIfAborted();
    throw readFault(error, file.name, `by byte ${read}`);
  }
}
