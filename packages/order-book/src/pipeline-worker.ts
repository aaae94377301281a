// The entry point of the worker threads that inputs/pipeline.ts starts.
import { EventEmitter, on } from 'node:events';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { decodeLevels } from './formats/databento/dbn-levels.ts';
import type { PipelineTask } from './inputs/pipeline.ts';
import type { FileRecipe } from './inputs/recipe.ts';
import { openSlot, type RingMessage } from './inputs/ring.ts';
import { RingWriter } from './inputs/ring-writer.ts';
import type { TickFinder } from './series/tick.ts';

const parent = parentPort as MessagePort;
const { ring, ports, isReader } = workerData as PipelineTask;
const slots = ring.map((memory) => openSlot(memory));
/** Books are numbered within a file. */
let ticks = { file: 0, finders: [] as TickFinder[] };

function normalize(message: RingMessage): void {
  if (message.kind === 'batch') {
    const { offsets, batch, levels } = slots[message.slot];
    batch.count = message.count;
    if (message.records) decodeLevels(Buffer.from(message.records), offsets, batch);
    message.records = undefined;
    if (message.file !== ticks.file) ticks = { file: message.file, finders: [] };
    levels.fill(batch);
    levels.findTicks(batch, ticks.finders);
  }
  parent.postMessage(message);
}

if (isReader) {
  const orders = new EventEmitter();
  const writer = new RingWriter(slots, ports, on(orders, 'free'));
  parent.on('message', (order: FileRecipe | 'free') => orders.emit(order === 'free' ? order : 'file', order));
  for await (const [recipe] of on(orders, 'file')) await writer.write(recipe);
} else ports[0].on('message', normalize);
