import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { corruptError, InputError } from '../errors.ts';

interface Step {
  read: number;
  written: number;
  /** 0 only between frames. */
  wanted: number;
  error?: string;
}

interface Addon {
  create(): object;
  /** Must not be called while a step is running. */
  release(decoder: object): void;
  decompress(decoder: object, input: Buffer, output: Buffer): Promise<Step>;
}

function loadAddon(file: string): Addon {
  const platform = `${process.platform}-${process.arch}`;
  const variant = process.env.WARPLINE_VARIANT === 'sanitized' ? '-sanitized' : '';
  try {
    return createRequire(import.meta.url)(`../binaries/${platform}${variant}/zstd.node`);
  } catch {
    throw new InputError(
      `@warpline/order-book has no zstd decoder that loads on ${platform}. ` +
        'Unpack the file with "zstd -d". Or build the decoder, with CMake and a C compiler: in a checkout of ' +
        `Warpline, run "pnpm install" and "pnpm --filter @warpline/order-book build", and copy ` +
        `packages/order-book/binaries/${platform} into ${fileURLToPath(new URL('../binaries', import.meta.url))}.`,
      { file },
    );
  }
}

/** Whether these are the first bytes of a zstd frame, ordinary or skippable. */
export function isZstd(start: Buffer): boolean {
  const magic = start.length < 4 ? 0 : start.readUInt32LE(0);
  return magic === 0xfd2fb528 || magic >>> 4 === 0x184d2a5;
}

/**
 * Decompresses every frame of a stream, alternating between two buffers. Verifies the checksums, and that the last
 * frame is complete.
 */
export async function* decompressZstd(
  stored: AsyncIterable<Buffer>,
  file: string,
  chunkBytes: number,
): AsyncGenerator<Buffer, void> {
  const addon = loadAddon(file);
  const decoder = addon.create();
  const outputs = [Buffer.allocUnsafeSlow(chunkBytes), Buffer.allocUnsafeSlow(chunkBytes)];
  let position = 0;
  let insideFrame = false;

  function inputError(cause: string): InputError {
    return corruptError(cause, { file, place: `byte ${position}` });
  }

  try {
    for await (let input of stored) {
      // If the output filled up, the decoder may hold more bytes even though the input is used up.
      let holdsMore = false;
      while (input.length > 0 || holdsMore) {
        const [output] = outputs;
        const step = await addon.decompress(decoder, input, output);
        position += step.read;
        if (step.error) throw inputError(`the zstd data is damaged (${step.error})`);
        input = input.subarray(step.read);
        insideFrame = step.wanted !== 0;
        holdsMore = insideFrame && step.written === output.length;
        if (step.written === 0) continue;
        outputs.reverse();
        yield output.subarray(0, step.written);
      }
    }
  } finally {
    addon.release(decoder);
  }
  if (insideFrame) throw inputError('the zstd data is cut short');
}
