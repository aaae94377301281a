import { randomUUID } from 'node:crypto';
import { type FileHandle, open, rename, rm } from 'node:fs/promises';
import { check } from '../../arguments.ts';
import { decimalUnits, fromDecimalUnits } from '../../decimal.ts';
import { InputError, quote } from '../../errors.ts';
import {
  type Book,
  batchesOf,
  EVENT,
  isRowSource,
  LEVELS,
  type RowBatch,
  type RowSource,
  SLOTS,
} from '../../rows.ts';
import { TWO_TO_32 } from '../../time.ts';
import {
  ACTION,
  DATASET,
  HEADER,
  LEVEL,
  MAPPING,
  MBP10_BYTES,
  NO_PRICE_HIGH,
  PRELUDE_BYTES,
  PRICE_DECIMALS,
  RECORD,
  RECORD_TYPE,
  SCHEMA,
  SIDE,
  SYMBOL_WIDTH,
  SYMBOLOGY,
} from './dbn-layout.ts';
import { fromRowFlags } from './event.ts';
import { publisherOf } from './publishers.ts';

const MAX_PRICE = 9e9;

/** A version 3 header that lists no symbols: they come in mapping records, as in a live capture. */
function encodeHeader({ hasEveryEvent }: RowSource): Buffer {
  const header = Buffer.alloc(HEADER.symbols + 16);
  header.write('DBN\x03');
  header.writeUInt32LE(header.length - PRELUDE_BYTES, HEADER.length);
  header.write(hasEveryEvent ? DATASET.everyEvent : DATASET.samples, HEADER.dataset);
  header.writeUInt16LE(SCHEMA.mbp10, HEADER.schema);
  header.fill(0xff, HEADER.end, HEADER.end + 8);
  header[HEADER.symbologies] = SYMBOLOGY.rawSymbol;
  header.writeUInt16LE(SYMBOL_WIDTH.later, HEADER.symbolWidth);
  return header;
}

class DbnEncoder {
  /** The publisher of each book met so far. A book's instrument id is its index plus 1. */
  private readonly publishers: number[] = [];
  private readonly otherVenues = new Map<string, number>();
  /** One is filled while the other is written. */
  private readonly buffers = [Buffer.alloc(0), Buffer.alloc(0)];
  /** Caches each slot's last price, and its units as low and high halves, because most rows change no price. */
  private readonly prices = new Float64Array(SLOTS);
  private readonly units = new Int32Array(2 * SLOTS);
  private rows = 0;

  constructor(private readonly source: string) {}

  *encode(batch: RowBatch): Generator<Buffer> {
    for (const book of batch.books.slice(this.publishers.length)) yield this.encodeMapping(book);
    const length = batch.count * MBP10_BYTES;
    if (this.buffers.reverse()[0].length < length) this.buffers[0] = Buffer.alloc(length);
    const bytes = this.buffers[0].subarray(0, length);
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    const words = new Int32Array(bytes.buffer, bytes.byteOffset, length / 4);
    for (let row = 0; row < batch.count; row++) {
      this.rows++;
      this.encodeEvent(view, batch, row);
      this.encodeLevels(words, batch, row);
    }
    yield bytes;
  }

  private unrepresentable(what: string): InputError {
    return new InputError(`DBN cannot hold ${what}.`, { file: this.source, place: `row ${this.rows || 1}` });
  }

  private encodeMapping({ symbol, venue }: Book): Buffer {
    if (Buffer.byteLength(symbol) >= SYMBOL_WIDTH.later)
      throw this.unrepresentable(`the symbol ${quote(symbol)}`);
    const publisher = publisherOf(venue) ?? this.otherVenues.get(venue) ?? 0xffff - this.otherVenues.size;
    if (publisherOf(venue) === undefined) this.otherVenues.set(venue, publisher);
    const record = Buffer.alloc(MAPPING.bytes);
    record[RECORD.words] = MAPPING.bytes / 4;
    record[RECORD.type] = RECORD_TYPE.symbolMapping;
    record.writeUInt32LE(this.publishers.push(publisher), RECORD.instrument);
    record[MAPPING.inputSymbol - 1] = SYMBOLOGY.rawSymbol;
    record.write(symbol, MAPPING.inputSymbol);
    record[MAPPING.symbology] = SYMBOLOGY.rawSymbol;
    record.write(symbol, MAPPING.symbol);
    return record.fill(0xff, MAPPING.symbol + SYMBOL_WIDTH.later);
  }

  private encodeEvent(view: DataView, batch: RowBatch, row: number): void {
    const at = row * MBP10_BYTES;
    const event = batch.event[row];
    if (event === EVENT.halt || event === EVENT.resume)
      throw this.unrepresentable('a halt among MBP-10 records');
    const volume = event === EVENT.trade ? batch.tradeVolume[row] : 0;
    const otherAction = event === EVENT.clear ? ACTION.clear : ACTION.add;
    const aggressor = volume > 0 ? SIDE.buy : SIDE.sell;

    view.setUint8(at + RECORD.words, MBP10_BYTES / 4);
    view.setUint8(at + RECORD.type, RECORD_TYPE.mbp10);
    view.setUint16(at + RECORD.publisher, this.publishers[batch.book[row]], true);
    view.setUint32(at + RECORD.instrument, batch.book[row] + 1, true);
    const eventTimes =
      batch.exchangeTimeHalves[2 * row + 1] > 0 ? batch.exchangeTimeHalves : batch.timeHalves;
    for (let half = 0; half < 2; half++) {
      view.setUint32(at + RECORD.eventTime + 4 * half, eventTimes[2 * row + half], true);
      view.setUint32(at + RECORD.receiveTime + 4 * half, batch.timeHalves[2 * row + half], true);
    }
    view.setInt32(at + RECORD.price, -1, true);
    view.setInt32(at + RECORD.price + 4, NO_PRICE_HIGH, true);
    view.setUint32(at + RECORD.size, this.integerSize(Math.abs(volume)), true);
    view.setUint8(at + RECORD.action, event === EVENT.trade ? ACTION.trade : otherAction);
    view.setUint8(at + RECORD.side, volume === 0 ? SIDE.none : aggressor);
    view.setUint8(at + RECORD.flags, fromRowFlags(batch.flags[row]));
  }

  private encodeLevels(words: Int32Array, { price, size }: RowBatch, row: number): void {
    const { prices, units } = this;
    const first = row * SLOTS;
    for (let slot = 0; slot < SLOTS; slot++) {
      if (price[first + slot] !== prices[slot]) {
        prices[slot] = price[first + slot];
        this.findUnits(slot);
      }
    }
    let at = (row * MBP10_BYTES + RECORD.levels) >> 2;
    for (let bid = 0; bid < LEVELS; bid++, at += LEVEL.bytes / 4) {
      const ask = bid + LEVELS;
      words[at + LEVEL.bidPrice / 4] = units[2 * bid];
      words[at + LEVEL.bidPrice / 4 + 1] = units[2 * bid + 1];
      words[at + LEVEL.askPrice / 4] = units[2 * ask];
      words[at + LEVEL.askPrice / 4 + 1] = units[2 * ask + 1];
      words[at + LEVEL.bidSize / 4] = this.integerSize(size[first + bid]);
      words[at + LEVEL.askSize / 4] = this.integerSize(size[first + ask]);
    }
  }

  private findUnits(slot: number): void {
    const price = this.prices[slot];
    const units = Math.floor(price * 1e9 + 0.5);
    if (units / 1e9 === price && Math.abs(price) < 1e6) {
      this.units[2 * slot] = units;
      this.units[2 * slot + 1] = Math.floor(units / TWO_TO_32);
    } else if (Number.isNaN(price)) {
      this.units[2 * slot] = -1;
      this.units[2 * slot + 1] = NO_PRICE_HIGH;
    } else new BigInt64Array(this.units.buffer)[slot] = this.exactUnits(price);
  }

  /** Converts a price that is very large, or slightly off its decimal value because of floating-point error. */
  private exactUnits(price: number): bigint {
    const units = Math.abs(price) < MAX_PRICE ? decimalUnits(price, PRICE_DECIMALS) : 0n;
    if (fromDecimalUnits(units, PRICE_DECIMALS) !== Number(price.toPrecision(15))) {
      throw this.unrepresentable(`the price ${price}: it stores nine decimals, up to 9e9`);
    }
    return units;
  }

  private integerSize(size: number): number {
    if (size >>> 0 !== size) throw this.unrepresentable(`the size ${size}: it stores 32-bit whole numbers`);
    return size;
  }
}

async function writeFully(file: FileHandle, bytes: Buffer): Promise<void> {
  for (let done = 0; done < bytes.length; ) done += (await file.write(bytes, done)).bytesWritten;
}

/**
 * Writes each chunk while the next is encoded. It lags by one chunk at most, so the encoder can reuse two buffers.
 */
async function writeDoubleBuffered(path: string, chunks: AsyncGenerator<Buffer, void>): Promise<void> {
  const file = await open(path, 'w');
  let writing = Promise.resolve();
  try {
    for await (const bytes of chunks) {
      await writing;
      writing = writeFully(file, bytes);
      // Avoids an unhandled rejection. The error is thrown where the promise is awaited.
      writing.catch(() => {});
    }
    await writing;
  } finally {
    await file.close();
  }
}

/** Streams a source to an uncompressed MBP-10 file in DBN version 3. The file appears only once it is complete. */
export async function writeDbn(path: string, source: RowSource): Promise<void> {
  check(typeof path === 'string' && !path.includes('\0'), 'path', 'a path', path);
  check(isRowSource(source), 'source', 'a row source', source);

  async function* encode(): AsyncGenerator<Buffer, void> {
    const encoder = new DbnEncoder(source.name);
    yield encodeHeader(source);
    for await (const batch of batchesOf(source)) yield* encoder.encode(batch);
  }

  const temporary = `${path}.${randomUUID()}.tmp`;
  try {
    await writeDoubleBuffered(temporary, encode());
    await rename(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true }).catch(() => {});
    const { syscall, code } = (error ?? {}) as NodeJS.ErrnoException;
    if (!syscall) throw error;
    throw new InputError(`it cannot be written (${code}). Check that its folder exists and has room.`, {
      file: path,
    });
  }
}
