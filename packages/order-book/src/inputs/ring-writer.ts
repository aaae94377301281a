// The first stage of a pipeline.
import type { MessagePort } from 'node:worker_threads';
import { InputError } from '../errors.ts';
import { scanDbn } from '../formats/databento/dbn.ts';
import { diskFile } from '../io/file.ts';
import type { Book } from '../rows.ts';
import type { FileRecipe } from './recipe.ts';
import { readRecipe } from './reopen.ts';
import { appendRows, emptySlot, type RingMessage, type RingSlot } from './ring.ts';

/** Room for the part of a record that the chunk before left over. */
const SPARE_BYTES = 4096;

/** Reads files into the slots of a ring as they become free, and sends them to the next stage's threads in turn. */
export class RingWriter {
  private files = 0;
  private filled = 0;
  private turn = 0;
  private booksSent = 0;
  /** Memory for DBN records, oldest first. A batch has been made from each. */
  private readonly lent: SharedArrayBuffer[] = [];

  /** `freed` gives an item each time that the oldest slot becomes free. */
  constructor(
    private readonly slots: readonly RingSlot[],
    private readonly ports: readonly MessagePort[],
    private readonly freed: AsyncIterator<unknown>,
  ) {}

  async write(recipe: FileRecipe): Promise<void> {
    this.files++;
    this.booksSent = 0;
    try {
      await (recipe.format === 'dbn' ? this.writeRecords(recipe) : this.writeRows(recipe));
      this.send({ kind: 'end' });
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.send({ kind: 'error', reason: error.reason, location: { file: error.file, place: error.place } });
    }
  }

  private async writeRecords({ file: { name, path, size } }: FileRecipe): Promise<void> {
    const scanned = scanDbn(diskFile(name, path, size), (bytes) => this.allocate(bytes));
    for await (const { batch, records, offsets } of scanned) {
      const slot = await this.nextSlot();
      const memory = records.buffer as SharedArrayBuffer;
      if (memory !== this.lent.at(-1)) this.lent.push(memory);
      slot.offsets.set(offsets);
      appendRows(batch, 0, slot.batch, false);
      this.sendSlot(slot, batch.books, memory);
    }
  }

  private async writeRows(recipe: FileRecipe): Promise<void> {
    let slot: RingSlot | undefined;
    let books: readonly Book[] = [];
    try {
      for await (const batch of readRecipe(recipe)) {
        books = batch.books;
        for (let from = 0; from < batch.count; ) {
          slot ??= await this.nextSlot();
          from = appendRows(batch, from, slot.batch);
          if (slot.batch.count < slot.batch.capacity) continue;
          this.sendSlot(slot, books);
          slot = undefined;
        }
      }
    } finally {
      // The rows before a fault may have an earlier one.
      if (slot) this.sendSlot(slot, books);
    }
  }

  /** The oldest memory is free again once every slot has been filled from a later one. */
  private allocate(bytes: number): Buffer {
    const oldest = this.lent.length > this.slots.length ? this.lent.shift() : undefined;
    return Buffer.from(
      oldest && oldest.byteLength >= bytes ? oldest : new SharedArrayBuffer(bytes + SPARE_BYTES),
    );
  }

  private async nextSlot(): Promise<RingSlot> {
    if (this.filled >= this.slots.length) await this.freed.next();
    return emptySlot(this.slots[this.filled++ % this.slots.length]);
  }

  private sendSlot(slot: RingSlot, books: readonly Book[], records?: SharedArrayBuffer): void {
    const { count, progress, extra, fileRows } = slot.batch;
    const note = {
      slot: this.slots.indexOf(slot),
      file: this.files,
      newBooks: books.slice(this.booksSent),
      records,
    };
    this.send({ kind: 'batch', count, progress, extra, fileRows, ...note });
    this.booksSent = books.length;
  }

  private send(message: RingMessage): void {
    this.ports[this.turn++ % this.ports.length].postMessage(message);
  }
}
