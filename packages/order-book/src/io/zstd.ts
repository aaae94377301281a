import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { InputError } from '../errors.ts';

interface Step {
  read: number;
  written: number;
  /** 0 only between frames. */
  wanted: number;
  error?: string;
}

interface Addon {
  create(): object;
  /** Only when no step is running. */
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

/** Whether bytes open with a zstd frame, ordinary or skippable. */
export function isZstd(start: Buffer): boolean {
  const magic = start.length < 4 ? 0 : start.readUInt32LE(0);
  return magic === 0xfd2fb528 || magic >>> 4 === 0x184d2a5;
}

/**
 * Decompresses every frame of a stream into two buffers in turn, checking its checksums and that the last frame
 * is whole.
 */
export async function* decompressZstd(
  stored: AsyncIterable<Buffer>,
  file: string,
  pieceBytes: number,
): AsyncGenerator<Buffer, void> {
  const addon = loadAddon(file);
  const decoder = addon.create();
  const outputs = [Buffer.allocUnsafeSlow(pieceBytes), Buffer.allocUnsafeSlow(pieceBytes)];
  let position = 0;
  let insideFrame = false;

  function fault(cause: string): InputError {
    return new InputError(`${cause}. Download or copy the file again.`, { file, place: `byte ${position}` });
  }

  try {
    for await (let input of stored) {
      // A full output may have left decoded bytes behind, even with the input spent.
      let holdsMore = false;
      while (input.length > 0 || holdsMore) {
        const [output] = outputs;
        const step = await addon.decompress(decoder, input, output);
        position += step.read;
        if (step.error) throw fault(`the zstd data is damaged (${step.error})`);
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
  if (insideFrame) throw fault('the zstd data is cut short');
}
