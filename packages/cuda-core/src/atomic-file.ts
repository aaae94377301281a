// Replaces a file whole or not at all. The libraries for this need all of the contents in memory first.
import { randomBytes } from 'node:crypto';
import { closeSync, fdatasync, fsync, openSync, realpathSync, rmSync, statSync, writeFile } from 'node:fs';
import { open, rename } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { StateFileError } from './errors.ts';

type Write<Result> = (descriptor: number) => Promise<Result>;

const FLUSH_BYTES = 64 * 2 ** 20;

const unfinished = new Set<string>();
process.on('exit', () => {
  for (const temporary of unfinished) rmSync(temporary, { force: true });
});

// Of two writes to one path, the later call must be the one that stays.
const latestWrites = new Map<string, Promise<unknown>>();

// A rename replaces whatever has the name, even a link or a device.
function findTarget(path: string): { target: string; mode?: number } {
  const existing = statSync(path, { throwIfNoEntry: false });
  if (!existing) return { target: join(realpathSync(dirname(path)), basename(path)) };
  if (!existing.isFile()) throw new StateFileError('it is not a regular file');
  return { target: realpathSync(path), mode: existing.mode };
}

async function flushFolder(path: string): Promise<void> {
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

async function writeAndRename<Result>(
  target: string,
  mode: number | undefined,
  write: Write<Result>,
): Promise<Result> {
  const earlier = latestWrites.get(target);
  const temporary = join(dirname(target), `.warpline-${randomBytes(8).toString('hex')}.tmp`);
  const descriptor = openSync(temporary, 'wx+', mode);
  unfinished.add(temporary);
  try {
    const result = await write(descriptor);
    await promisify(fsync)(descriptor);
    await earlier;
    await rename(temporary, target);
    await flushFolder(dirname(target));
    return result;
  } finally {
    rmSync(temporary, { force: true });
    unfinished.delete(temporary);
    closeSync(descriptor);
  }
}

/** @internal Calls `write` at once with a temporary file, which replaces `path` if `write` succeeds. */
export function replaceFile<Result>(path: string, write: Write<Result>): Promise<Result> {
  const { target, mode } = findTarget(path);
  const writing = writeAndRename(target, mode, write);
  const settled = Promise.allSettled([latestWrites.get(target), writing]).then(() => {
    if (latestWrites.get(target) === settled) latestWrites.delete(target);
  });
  latestWrites.set(target, settled);
  return writing;
}

/**
 * Writes text, or a stream of chunks, so that the file is either complete or as it was, whenever the process
 * dies. It follows links and keeps the file's permissions. Errors of the file system come through unchanged.
 */
export async function writeFileAtomically(
  path: string,
  contents: string | AsyncIterable<string | Uint8Array>,
): Promise<void> {
  await replaceFile(path, async (descriptor) => {
    // A large file goes to the disk while it is written, so that the last flush has little left to wait for.
    let flushing: Promise<void> | undefined;
    let unflushed = 0;
    try {
      for await (const chunk of typeof contents === 'string' ? [contents] : contents) {
        await promisify(writeFile)(descriptor, chunk);
        unflushed += chunk.length;
        if (unflushed < FLUSH_BYTES || flushing) continue;
        unflushed = 0;
        flushing = promisify(fdatasync)(descriptor).then(() => {
          flushing = undefined;
        });
        // A flush that fails stays here, and is thrown below.
        flushing.catch(() => undefined);
      }
    } finally {
      await flushing;
    }
  });
}
