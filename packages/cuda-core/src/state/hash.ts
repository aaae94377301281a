import { describeValue } from '../checks.ts';
import { ArgumentError } from '../errors.ts';
import type { Tensor } from '../tensor.ts';
import { contentsOf, digestOf } from './contents.ts';
import type { Stateful } from './stateful.ts';

const BATCH_BYTES = 64 * 2 ** 20;

interface Chunk {
  readonly name: string;
  readonly view: Tensor;
  readonly revision: number;
}

function split(tensor: Tensor): Tensor[] {
  if (tensor.byteLength <= BATCH_BYTES) return [tensor];
  const cols = tensor.shape[tensor.shape.length - 1];
  const whole = tensor.reshape(tensor.contiguous ? [tensor.size] : [tensor.size / cols, cols]);
  const half = Math.ceil(whole.shape[0] / 2);
  return [...split(whole.rows(0, half)), ...split(whole.rows(half))];
}

function inBatches(chunks: readonly Chunk[]): Chunk[][] {
  const batches: Chunk[][] = [];
  let batchBytes = Infinity;
  for (const chunk of chunks) {
    batchBytes += chunk.view.byteLength;
    if (batchBytes > BATCH_BYTES) {
      batches.push([]);
      batchBytes = chunk.view.byteLength;
    }
    batches[batches.length - 1].push(chunk);
  }
  return batches;
}

async function readChunk({ name, view, revision }: Chunk): Promise<Uint8Array> {
  if (view.revision !== revision) {
    throw new ArgumentError(
      `hashState: ${describeValue(name)} was written while it was being hashed. ` +
        'Await the hash of a state over 64 MiB before enqueueing more work',
    );
  }
  return new Uint8Array((await view.read()).buffer);
}

/**
 * The SHA-256, in hex, of a state's names, dtypes, shapes and bytes at this point of the stream. A state over
 * 64 MiB is read in parts, and the promise rejects if work that writes it is enqueued meanwhile.
 */
export async function hashState(stateful: Stateful): Promise<string> {
  const { entries } = contentsOf('hashState', stateful);
  const chunks = entries.flatMap(({ name, tensor }) =>
    split(tensor).map((view) => ({ name, view, revision: tensor.revision })),
  );
  async function* bytes(): AsyncGenerator<Uint8Array> {
    for (const batch of inBatches(chunks)) yield* await Promise.all(batch.map(readChunk));
  }
  return digestOf(entries, bytes());
}
