// A thread that encodes the batches that it is sent, and answers in their order.
import { parentPort, workerData } from 'node:worker_threads';
import { createEncoder } from './encoder.ts';
import type { Batch } from './table.ts';

const encode = await createEncoder(workerData);
parentPort?.on('message', (batch: Batch) => {
  const encoded = encode(batch);
  parentPort?.postMessage(encoded, [encoded.bytes.buffer as ArrayBuffer]);
});
