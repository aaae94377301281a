import type { InputLocation } from '../../errors.ts';
import { type Book, RowBatch } from '../../rows.ts';
import { Levels } from '../../series/levels.ts';
import { BATCH_BYTES, BATCH_ROWS } from './dbn.ts';

/** The memory of one {@link Slot}, which every thread is given. */
export type SlotMemory = Record<keyof Slot, SharedArrayBuffer>;

/** One batch on its way through the threads. The slots of a ring are used in turn. */
export interface Slot {
  /** The bytes of its records, and where each row starts in them. */
  records: Buffer;
  offsets: Int32Array;
  batch: RowBatch;
  levels: Levels;
}

/** What each thread tells the next. */
export type Report =
  | { kind: 'batch'; slot: number; count: number; progress: number; newBooks: Book[] }
  | { kind: 'fault'; reason: string; location: InputLocation }
  | { kind: 'end' };

/** New memory for a slot. */
export function allocateSlot(): SlotMemory {
  return {
    records: new SharedArrayBuffer(BATCH_BYTES),
    offsets: new SharedArrayBuffer(4 * BATCH_ROWS),
    batch: new SharedArrayBuffer(RowBatch.bytesFor(BATCH_ROWS)),
    levels: new SharedArrayBuffer(Levels.bytesFor(BATCH_ROWS)),
  };
}

/** This thread's view of a slot. */
export function openSlot(memory: SlotMemory, books: Book[] = []): Slot {
  return {
    records: Buffer.from(memory.records),
    offsets: new Int32Array(memory.offsets),
    batch: new RowBatch(books, BATCH_ROWS, memory.batch),
    levels: new Levels(BATCH_ROWS, memory.levels),
  };
}
