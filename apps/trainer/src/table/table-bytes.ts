import { on } from 'node:events';
import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import { gzipSync } from 'node:zlib';
import { csvLine } from './csv-line.ts';
import { createEncoder, type Encoded, type Encoding, type TableFormat } from './encoder.ts';
import type { RowGroup } from './parquet.ts';
import type { Batch, Table } from './table.ts';

const MAX_THREADS = 12;
/** Starting a thread takes about as long as encoding this many cells, so a table's first ones need none. */
const CELLS_WITHOUT_THREADS = 2 ** 20;

/** A thread that encodes batches. */
class EncoderThread {
  /** The batches that it has been sent and has not yet answered. */
  busy = 0;
  readonly #worker: Worker;
  readonly #answers: AsyncIterator<Encoded[]>;

  constructor(encoding: Encoding) {
    this.#worker = new Worker(new URL('./table-worker.js', import.meta.url), {
      workerData: encoding,
      execArgv: [],
    });
    this.#answers = on(this.#worker, 'message');
  }

  async encode(batch: Batch): Promise<Encoded> {
    this.busy++;
    this.#worker.postMessage(
      batch,
      batch.values.map(({ buffer }) => buffer as ArrayBuffer),
    );
    const { value } = await this.#answers.next();
    this.busy--;
    return value[0];
  }

  stop(): Promise<number> {
    return this.#worker.terminate();
  }
}

/** Encodes batches while later ones are made, and gives them in order. A thread is added when all are busy. */
async function* encodeAll(encoding: Encoding, batches: AsyncIterable<Batch>): AsyncGenerator<Encoded> {
  const encodeHere = await createEncoder(encoding);
  const columns = encoding.groups.flatMap(({ names }) => names).length;
  const maxThreads = Math.min(availableParallelism(), MAX_THREADS);
  const threads: EncoderThread[] = [];
  const pending: Promise<Encoded>[] = [];
  let cells = 0;
  try {
    for await (const batch of batches) {
      cells += batch.rows * columns;
      if (cells <= CELLS_WITHOUT_THREADS) {
        yield encodeHere(batch);
        continue;
      }
      if (threads.length < maxThreads && threads.every(({ busy }) => busy > 0))
        threads.push(new EncoderThread(encoding));
      const encoded = threads.reduce((a, b) => (b.busy < a.busy ? b : a)).encode(batch);
      // It is awaited in its turn, and may fail before that.
      encoded.catch(() => undefined);
      pending.push(encoded);
      if (pending.length > threads.length + 1) yield await (pending.shift() as Promise<Encoded>);
    }
    for (const encoded of pending) yield await encoded;
  } finally {
    await Promise.all(threads.map((thread) => thread.stop()));
  }
}

/** The bytes of a table's file. Memory does not grow with its rows. */
export async function* tableBytes(
  { groups, batches }: Table,
  format: TableFormat,
): AsyncGenerator<Uint8Array> {
  if (format === 'parquet') {
    const { joinRowGroups } = await import('./parquet.ts');
    yield* joinRowGroups(groups, encodeAll({ format, groups }, batches) as AsyncIterable<RowGroup>);
    return;
  }
  const header = Buffer.from(`${csvLine(groups.flatMap(({ names }) => names))}\n`);
  yield format === 'csv' ? header : gzipSync(header);
  const quoted = groups.map((group) => ({
    ...group,
    labels: group.labels?.map((cells) => [csvLine(cells)]),
  }));
  for await (const { bytes } of encodeAll({ format, groups: quoted }, batches))
    yield Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
