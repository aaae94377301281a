import type { InputLocation } from '../../errors.ts';
import { type Book, RowBatch } from '../../rows.ts';
import { NormalizedLevels } from '../../series/levels.ts';
import { BATCH_ROWS } from './dbn.ts';

/** The shared memory of one {@link RingSlot}, which every thread receives. */
export type RingSlotMemory = Record<keyof RingSlot, SharedArrayBuffer>;

/** One slot of the ring buffer that the threads share. It holds one batch. */
export interface RingSlot {
  /** Where each row starts in the records. */
  offsets: Int32Array;
  batch: RowBatch;
  levels: NormalizedLevels;
}

/** The message that each thread sends to the next. Only a decoder needs the records. */
export type WorkerMessage =
  | {
      kind: 'batch';
      slot: number;
      records?: SharedArrayBuffer;
      count: number;
      progress: number;
      newBooks: Book[];
    }
  | { kind: 'error'; reason: string; location: InputLocation }
  | { kind: 'end' };

/** New memory for a slot. */
export function allocateSlot(): RingSlotMemory {
  return {
    offsets: new SharedArrayBuffer(4 * BATCH_ROWS),
    batch: new SharedArrayBuffer(RowBatch.bytesFor(BATCH_ROWS)),
    levels: new SharedArrayBuffer(NormalizedLevels.bytesFor(BATCH_ROWS)),
  };
}

/** This thread's view of a slot. */
export function openSlot(memory: RingSlotMemory, books: Book[] = []): RingSlot {
  return {
    offsets: new Int32Array(memory.offsets),
    batch: new RowBatch(books, BATCH_ROWS, memory.batch),
    levels: new NormalizedLevels(BATCH_ROWS, memory.levels),
  };
}
