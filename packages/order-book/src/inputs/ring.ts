import type { InputLocation } from '../errors.ts';
import { BATCH_ROWS } from '../formats/databento/dbn.ts';
import { type Book, RowBatch } from '../rows.ts';
import { NormalizedLevels } from '../series/levels.ts';

/** The shared memory of one {@link RingSlot}, which every thread receives. */
export type RingSlotMemory = Record<keyof RingSlot, SharedArrayBuffer>;

/** One slot of the ring buffer that the threads of a pipeline share. It holds one batch. */
export interface RingSlot {
  /** Where each row starts among the records of a DBN file. */
  offsets: Int32Array;
  batch: RowBatch;
  levels: NormalizedLevels;
}

/** What a slot's memory does not hold of its batch. */
export interface SlotNote extends Pick<RowBatch, 'count' | 'progress' | 'extra' | 'fileRows'> {
  kind: 'batch';
  slot: number;
  /** The number of the file among those that the pipeline has read. */
  file: number;
  newBooks: Book[];
  /** The DBN records whose levels are still to be decoded into the batch. */
  records?: SharedArrayBuffer;
}

/** The message that each thread sends to the next. */
export type RingMessage =
  SlotNote | { kind: 'error'; reason: string; location: InputLocation } | { kind: 'end' };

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
