import { closeSync, openSync, readSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';

/** Up to this size a file is read on the calling thread, because each trip to the thread pool takes longer than its read. */
const MAX_BLOCKING_BYTES = 4 << 20;
/** One read at a time is slower than the decoders. Node's pool has four threads, and a decompressor needs one. */
const MAX_READS_AHEAD = 3;

async function* readBlocking(path: string, chunkBytes: number): AsyncGenerator<Buffer, void> {
  const buffer = Buffer.allocUnsafeSlow(chunkBytes);
  const descriptor = openSync(path, 'r');
  try {
    for (let bytes = readSync(descriptor, buffer); bytes > 0; bytes = readSync(descriptor, buffer))
      yield buffer.subarray(0, bytes);
  } finally {
    closeSync(descriptor);
  }
}

/** Fills a buffer, or as much of it as the file has. */
async function fill(handle: FileHandle, buffer: Buffer, position: number): Promise<number> {
  let filled = 0;
  while (filled < buffer.length) {
    const { bytesRead } = await handle.read(buffer, filled, buffer.length - filled, position + filled);
    if (bytesRead === 0) break;
    filled += bytesRead;
  }
  return filled;
}

/** Reuses its buffers, because allocating one per chunk would cost more than the reading. */
async function* readInBackground(path: string, chunkBytes: number): AsyncGenerator<Buffer, void> {
  const handle = await open(path);
  const reads: { buffer: Buffer; filled: Promise<number> }[] = [];
  let position = 0;
  function start(buffer: Buffer = Buffer.allocUnsafeSlow(chunkBytes)): void {
    const filled = fill(handle, buffer, position);
    // It is awaited in its turn, and may fail before that.
    filled.catch(() => {});
    reads.push({ buffer, filled });
    position += chunkBytes;
  }
  try {
    for (start(); ; ) {
      const { buffer, filled } = reads[0];
      const bytes = await filled;
      if (bytes > 0) yield buffer.subarray(0, bytes);
      if (bytes < chunkBytes) return;
      reads.shift();
      start(buffer);
      // Many callers want only the first chunk, so reading ahead starts after it.
      if (reads.length <= MAX_READS_AHEAD) start();
    }
  } finally {
    await Promise.allSettled(reads.map(({ filled }) => filled));
    await handle.close();
  }
}

/** Streams a file of about `size` bytes in chunks. A chunk is valid until the next is requested. */
export function readDisk(path: string, size: number, chunkBytes: number): AsyncGenerator<Buffer, void> {
  if (size > MAX_BLOCKING_BYTES) return readInBackground(path, chunkBytes);
  return readBlocking(path, Math.min(chunkBytes, size + 1024));
}
