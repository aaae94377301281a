import { on } from 'node:events';
import { availableParallelism } from 'node:os';
import { Readable } from 'node:stream';
import { Worker } from 'node:worker_threads';
import { gzipSync } from 'node:zlib';
import { csvLine } from './csv-line.ts';
import { createEncoder, type Encoded, type Encoding, type Job, type TableFormat } from './encoder.ts';
import type { RowGroup } from './parquet.ts';
import { type Batch, batchRows, buffersOf, type Table } from './table.ts';

const MAX_THREADS = 12;

/** A thread that encodes batches. */
class EncoderThread {
  /** The batches that it has been sent and has not yet answered. */
  busy = 0;
  readonly #worker: Worker;
  readonly #answers: AsyncIterator<{ encoded: Encoded; batch: Batch }[]>;

  constructor(
    encoding: Encoding,
    private readonly recycle: Table['recycle'],
  ) {
    this.#worker = new Worker(new URL('./table-worker.js', import.meta.url), {
      workerData: encoding,
      execArgv: [],
    });
    this.#answers = on(this.#worker, 'message');
  }

  async encode(job: Job): Promise<Encoded> {
    this.busy++;
    this.#worker.postMessage(job, [...buffersOf(job.batch), ...(job.spare ? [job.spare] : [])]);
    const { value } = await this.#answers.next();
    this.busy--;
    this.recycle?.(value[0].batch);
    return value[0].encoded;
  }

  stop(): Promise<number> {
    return this.#worker.terminate();
  }
}

/**
 * Encodes batches while later ones are made, and gives them in order. A thread is added when all are busy. Each one's
 * bytes last only until the next are asked for: new memory for each would cost hundreds of megabytes before it is freed.
 */
async function* encodeAll(encoding: Encoding, { batches, recycle }: Table): AsyncGenerator<Encoded> {
  const maxThreads = Math.min(availableParallelism(), MAX_THREADS);
  const threads: EncoderThread[] = [];
  const spares: ArrayBuffer[] = [];
  let isStopped = false;

  async function encode(batch: Batch): Promise<Encoded> {
    // A table of one short batch is done sooner than a thread starts.
    if (threads.length === 0 && batch.rows < batchRows(encoding.groups))
      return (await createEncoder(encoding))({ batch });
    if (threads.length < maxThreads && threads.every(({ busy }) => busy > 0))
      threads.push(new EncoderThread(encoding, recycle));
    return threads.reduce((a, b) => (b.busy < a.busy ? b : a)).encode({ batch, spare: spares.pop() });
  }

  async function* start(): AsyncGenerator<{ result: Promise<Encoded> }> {
    for await (const batch of batches) {
      if (isStopped) return;
      const result = encode(batch);
      // It is awaited in its turn, and may fail before that.
      result.catch(() => undefined);
      yield { result };
    }
  }

  try {
    // The stream reads ahead.
    for await (const { result } of Readable.from(start(), { highWaterMark: maxThreads })) {
      const encoded: Encoded = await result;
      yield encoded;
      if (encoding.format === 'csv') spares.push(encoded.bytes.buffer as ArrayBuffer);
    }
  } finally {
    isStopped = true;
    await Promise.all(threads.map((thread) => thread.stop()));
  }
}

/** The bytes of a table's file. Each piece may be overwritten once the next is asked for. */
export async function* tableBytes(table: Table, format: TableFormat): AsyncGenerator<Uint8Array> {
  const { groups } = table;
  if (format === 'parquet') {
    const { joinRowGroups } = await import('./parquet.ts');
    yield* joinRowGroups(groups, encodeAll({ format, groups }, table) as AsyncIterable<RowGroup>);
    return;
  }
  const header = Buffer.from(`${csvLine(groups.flatMap(({ names }) => names))}\n`);
  yield format === 'csv' ? header : gzipSync(header);
  const quoted = groups.map((group) => ({
    ...group,
    labels: group.labels?.map((cells) => [csvLine(cells)]),
  }));
  for await (const { bytes } of encodeAll({ format, groups: quoted }, table)) yield bytes;
}
