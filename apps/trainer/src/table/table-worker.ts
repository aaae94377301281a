// A thread that encodes the batches that it is sent, and answers in their order.
import { parentPort, workerData } from 'node:worker_threads';
import { createEncoder, type Job } from './encoder.ts';
import { buffersOf } from './table.ts';

const encode = await createEncoder(workerData);
parentPort?.on('message', (job: Job) => {
  const [encoded, { batch }] = [encode(job), job];
  // The batch goes back to be filled again or freed, since each thread would let dozens pile up before it collected its garbage.
  parentPort?.postMessage({ encoded, batch }, [encoded.bytes.buffer as ArrayBuffer, ...buffersOf(batch)]);
});
