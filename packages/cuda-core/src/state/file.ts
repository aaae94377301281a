// What saving and loading share.
import { read } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { refuse } from '../checks.ts';
import type { Device } from '../device.ts';
import { ArgumentError, StateFileError } from '../errors.ts';
import { awaitNative, native } from '../native.ts';
import type { Tensor } from '../tensor.ts';
import { digestOf } from './contents.ts';
import type { StoredTensor } from './header.ts';

const CHUNK_BYTES = 4 * 2 ** 20;

/** An open state file, and where its tensors begin. */
export interface OpenFile {
  readonly descriptor: number;
  readonly dataStart: number;
}

/** Returns the value as a path. */
export function expectPath(label: string, path: unknown): string {
  const text = path instanceof URL && path.protocol === 'file:' ? fileURLToPath(path) : path;
  if (typeof text === 'string' && text !== '' && !text.includes('\0')) return text;
  return refuse(label, 'a path or a file URL', path);
}

/** Runs `work`, and starts the message of whatever went wrong with the file with `context`. */
export async function withErrorContext<Result>(
  context: string,
  work: () => Promise<Result>,
): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof StateFileError) throw new StateFileError(`${context}: ${error.message}`);
    if (error instanceof Error && 'syscall' in error) {
      throw new StateFileError(`${context}: ${error.message.replace(/^\w+: |, \w+( '.*)?$/gs, '')}`, {
        cause: error,
      });
    }
    throw error;
  }
}

/** Fills `target` from a position in a file. */
export async function readExactly(descriptor: number, target: Buffer, position: number): Promise<Buffer> {
  for (let done = 0; done < target.length; ) {
    const { bytesRead } = await promisify(read)(
      descriptor,
      target,
      done,
      target.length - done,
      position + done,
    );
    if (bytesRead === 0) throw new StateFileError('it was cut short while in use');
    done += bytesRead;
  }
  return target;
}

/** What `hashState` would give for the tensors in a file. */
export function hashFile(
  { descriptor, dataStart }: OpenFile,
  entries: readonly StoredTensor[],
): Promise<string> {
  async function* chunks(): AsyncGenerator<Buffer> {
    const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
    for (const { start, end } of entries) {
      for (let position = start; position < end; position += CHUNK_BYTES) {
        yield readExactly(descriptor, chunk.subarray(0, end - position), dataStart + position);
      }
    }
  }
  return digestOf(entries, chunks());
}

/** Enqueues the move of all the tensors as one chunk of work. */
export function transfer(
  direction: 'tensorsToFile' | 'tensorsFromFile',
  device: Device,
  { descriptor, dataStart }: OpenFile,
  entries: readonly (StoredTensor & { readonly tensor: Tensor })[],
): Promise<void> {
  const handles = entries.map(({ tensor }) => tensor.handle);
  const positions = entries.map(({ start }) => dataStart + start);
  const work = native[direction](device.handle, descriptor, handles, positions);
  return awaitNative(device.handle, work).catch((error) => {
    throw error instanceof ArgumentError ? new StateFileError(error.message) : error;
  });
}
