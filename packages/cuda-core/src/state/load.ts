import { constants, open } from 'node:fs/promises';
import { arrayClassOf, type DType, sizeOf, type TypedArray } from '../dtype.ts';
import { fill } from '../elementwise.ts';
import { StateFileError } from '../errors.ts';
import { contentsOf } from './contents.ts';
import { expectPath, hashFile, type OpenFile, readExactly, transfer, withErrorContext } from './file.ts';
import { decodeEntries, decodeHeader, decodeLength, type Header, LENGTH_BYTES } from './header.ts';
import { findMismatch } from './mismatch.ts';
import { optionalTensors, type Setting, type Stateful } from './stateful.ts';

/** What a state file says about itself. */
export interface StateHeader {
  /** The dtype and shape of each stored tensor, by name. */
  readonly tensors: Readonly<Record<string, { readonly dtype: DType; readonly shape: readonly number[] }>>;
  /** The `settings()` of what was saved. */
  readonly settings: Readonly<Record<string, Setting>>;
  /** What was given to `saveState`. */
  readonly metadata: Readonly<Record<string, string>>;
  /** The `hashState` of what was saved. */
  readonly sha256: string;
}

/** A tensor in the host's memory. */
export interface HostTensor {
  /** The type of its elements. */
  readonly dtype: DType;
  /** The length of each axis. */
  readonly shape: readonly number[];
  /** Its elements, as `Tensor.read` gives them. */
  readonly data: TypedArray;
}

async function withSafetensors<Result>(
  path: string,
  use: (json: Buffer, dataBytes: number, file: OpenFile) => Promise<Result>,
): Promise<Result> {
  // Without the flag, opening a named pipe would wait for a writer.
  const handle = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const stats = await handle.stat();
    if (!stats.isFile()) throw new StateFileError('it is not a regular file');
    const start = await readExactly(handle.fd, Buffer.alloc(Math.min(stats.size, LENGTH_BYTES + 1)), 0);
    const json = await readExactly(handle.fd, Buffer.alloc(decodeLength(start, stats.size)), LENGTH_BYTES);
    const dataStart = LENGTH_BYTES + json.length;
    return await use(json, stats.size - dataStart, { descriptor: handle.fd, dataStart });
  } finally {
    await handle.close();
  }
}

function withFile(
  path: string,
  use?: (header: Header, file: OpenFile) => Promise<void>,
): Promise<StateHeader> {
  return withSafetensors(path, async (json, dataBytes, file) => {
    const header = decodeHeader(json, dataBytes);
    await use?.(header, file);
    const { entries, ...rest } = header;
    return {
      tensors: Object.fromEntries(entries.map(({ name, dtype, shape }) => [name, { dtype, shape }])),
      ...rest,
    };
  });
}

/** Reads every tensor of a safetensors file from any program, by name. It needs no device, and verifies no checksum. */
export async function readSafetensors(path: string | URL): Promise<Map<string, HostTensor>> {
  const fileName = expectPath('readSafetensors: path', path);
  async function readAll(json: Buffer, dataBytes: number, file: OpenFile): Promise<Map<string, HostTensor>> {
    const tensors = new Map<string, HostTensor>();
    for (const { name, dtype, shape, start } of decodeEntries(json, dataBytes)) {
      const data = new (arrayClassOf(dtype))(sizeOf(shape));
      await readExactly(file.descriptor, Buffer.from(data.buffer), file.dataStart + start);
      tensors.set(name, { dtype, shape, data });
    }
    return tensors;
  }
  return withErrorContext(`Cannot read ${fileName}`, () => withSafetensors(fileName, readAll));
}

/** Reads and verifies a state file's header, without its tensors. It needs no device. */
export async function readStateHeader(path: string | URL): Promise<StateHeader> {
  const name = expectPath('readStateHeader: path', path);
  return withErrorContext(`Cannot read ${name}`, () => withFile(name));
}

/**
 * Verifies a whole state file, then copies it into the state's own tensors, so graphs stay valid. A damaged or
 * mismatched file rejects with a StateFileError and changes nothing. Await it before enqueueing more work.
 */
export async function loadState(path: string | URL, stateful: Stateful): Promise<StateHeader> {
  const name = expectPath('loadState: path', path);
  const contents = contentsOf('loadState', stateful);

  async function restore(header: Header, file: OpenFile): Promise<void> {
    const saved = new Set(header.entries.map((entry) => entry.name));
    const absent = contents.entries.filter(
      (entry) => optionalTensors.has(entry.tensor) && !saved.has(entry.name),
    );
    const expected = contents.entries.filter((entry) => !absent.includes(entry));
    const mismatch = findMismatch(header, { ...contents, entries: expected });
    if (mismatch) throw new StateFileError(mismatch);
    if ((await hashFile(file, header.entries)) !== header.sha256) {
      throw new StateFileError('it is damaged: the checksum of its tensors does not match');
    }
    const entries = header.entries.map((entry, index) => ({
      ...entry,
      tensor: expected[index].tensor,
    }));
    const copied = contents.device && transfer('tensorsFromFile', contents.device, file, entries);
    // Enqueued in the same turn, so that no other work sees the tensors without what derives from them.
    const derive = async (): Promise<void> => {
      for (const { tensor } of absent) fill(tensor, 0);
      stateful.afterRestore?.();
    };
    await Promise.all([copied, derive()]);
  }

  return withErrorContext(`Cannot load ${name}`, () => withFile(name, restore));
}
