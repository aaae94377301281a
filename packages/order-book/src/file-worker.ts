// The entry point of the worker threads that inputs/file-threads.ts starts.
import { on } from 'node:events';
import { type MessagePort, parentPort } from 'node:worker_threads';
import { sourceChecks } from './checks/source-checks.ts';
import type { FileMessage, FileTask } from './inputs/file-threads.ts';
import { readRecipe } from './inputs/reopen.ts';
import {
  allocateSlot,
  appendRows,
  emptySlot,
  openSlot,
  type RingSlot,
  type RingSlotMemory,
} from './inputs/ring.ts';
import type { Book } from './rows.ts';
import type { TickFinder } from './series/tick.ts';

/** So many rows take up to 80 MiB. */
const MAX_ROWS = 1 << 17;

const parent = parentPort as MessagePort;
/** The main thread is done with a file's slots when it asks for the next. */
const slots: (RingSlot & { memory: RingSlotMemory })[] = [];
let sentSlots = 0;

function slotAt(index: number): RingSlot {
  if (index === slots.length) {
    const memory = allocateSlot();
    slots.push({ memory, ...openSlot(memory) });
  }
  return emptySlot(slots[index]);
}

async function read({ isFirstRowEnough, ...recipe }: FileTask): Promise<FileMessage> {
  const checks = isFirstRowEnough ? [] : sourceChecks({ name: recipe.file.name, format: recipe.format });
  let [slot, used, rows] = [slotAt(0), 1, 0];
  let books: readonly Book[] = [];
  for await (const batch of readRecipe(recipe)) {
    rows += batch.count;
    if (rows > MAX_ROWS) return null;
    books = batch.books;
    for (const check of checks) check.add(batch);
    for (let from = 0; from < batch.count; from = appendRows(batch, from, slot.batch))
      if (slot.batch.count === slot.batch.capacity) slot = slotAt(used++);
    if (isFirstRowEnough && rows > 0) break;
  }
  for (const check of checks) check.finish();
  const finders: TickFinder[] = [];
  const batches = slots.slice(0, used).map(({ batch, levels }) => {
    if (!isFirstRowEnough) {
      levels.fill(batch);
      levels.findTicks(batch, finders);
    }
    const { count, progress, extra, fileRows } = batch;
    return { count, progress, extra, fileRows };
  });
  const newSlots = slots.slice(sentSlots).map(({ memory }) => memory);
  sentSlots = slots.length;
  return { books, batches, newSlots };
}

for await (const [task] of on(parent, 'message')) parent.postMessage(await read(task).catch(() => null));
