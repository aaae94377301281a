import type { InputLocation } from '../errors.ts';
import { BATCH_ROWS } from '../formats/databento/dbn.ts';
import { type Book, RowBatch } from '../rows.ts';
import { NormalizedLevels } from '../series/levels.ts';

/** The shared memory of one {@link RingSlot}, which every thread receives. */
export type RingSlotMemory = Record<keyof RingSlot, SharedArrayBuffer>;

/** One batch in memory that threads share. A pipeline has a ring of these. */
export interface RingSlot {
  /** Where each row starts among the records of a DBN file. */
  offsets: Int32Array;
  batch: RowBatch;
  levels: NormalizedLevels;
}

/** What a slot's memory does not hold of its batch. */
export type BatchNote = Pick<RowBatch, 'count' | 'progress' | 'extra' | 'fileRows'>;

/** A slot that has been filled. */
export interface SlotNote extends BatchNote {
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
export function openSlot(memory: RingSlotMemory, books: readonly Book[] = []): RingSlot {
  return {
    offsets: new Int32Array(memory.offsets),
    batch: new RowBatch(books, BATCH_ROWS, memory.batch),
    levels: new NormalizedLevels(BATCH_ROWS, memory.levels),
  };
}

/** Makes a slot ready to be filled again. */
export function emptySlot(slot: RingSlot): RingSlot {
  slot.batch.count = 0;
  slot.batch.fileRows = undefined;
  return slot;
}

const ROW_COLUMNS = ['book', 'time', 'exchangeTime', 'flags', 'event', 'tradeVolume'] as const;
const ALL_COLUMNS = [...ROW_COLUMNS, 'price', 'size'] as const;

/** Appends a batch's rows from one on to another batch, as far as they fit, and returns the first that did not. */
export function appendRows(given: RowBatch, from: number, batch: RowBatch, withLevels = true): number {
  const to = Math.min(given.count, from + batch.capacity - batch.count);
  for (const name of withLevels ? ALL_COLUMNS : ROW_COLUMNS) {
    const width = batch[name].length / batch.capacity;
    batch[name].set(given[name].subarray(from * width, to * width) as never, batch.count * width);
  }
  if (batch.extra.length !== given.extra.length) batch.withExtraColumns(given.extra.length);
  for (const [column, values] of given.extra.entries())
    batch.extra[column].set(values.subarray(from, to), batch.count);
  if (given.fileRows) {
    batch.fileRows ??= new Uint32Array(batch.capacity).fill(1);
    batch.fileRows.set(given.fileRows.subarray(from, to), batch.count);
  }
  batch.count += to - from;
  batch.progress = given.progress;
  return to;
}
