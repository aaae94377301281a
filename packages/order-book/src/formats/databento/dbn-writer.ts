import { randomUUID } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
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
import { HIGH } from '../../time.ts';
import {
  ACTION,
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
import { publisherOf } from './publishers.ts';

const LAST_IN_EVENT = 128;
const LARGEST_PRICE = 9e9;

/** A version 3 header that lists no symbols: they come in mapping records, as in a live capture. */
function encodeHeader(): Buffer {
  const header = Buffer.alloc(HEADER.symbols + 16);
  header.write('DBN\x03');
  header.writeUInt32LE(header.length - PRELUDE_BYTES, HEADER.length);
  header.write('WARPLINE', HEADER.dataset);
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
  private rows = 0;

  constructor(private readonly source: string) {}

  *encode(batch: RowBatch): Generator<Buffer> {
    for (const book of batch.books.slice(this.publishers.length)) yield this.encodeMapping(book);
    const bytes = Buffer.alloc(batch.count * MBP10_BYTES);
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    for (let row = 0; row < batch.count; row++) {
      this.rows++;
      this.encodeEvent(view, batch, row);
      this.encodeLevels(view, batch, row);
    }
    yield bytes;
  }

  private cannotHold(what: string): InputError {
    return new InputError(`DBN cannot hold ${what}.`, { file: this.source, place: `row ${this.rows || 1}` });
  }

  private encodeMapping({ symbol, venue }: Book): Buffer {
    if (Buffer.byteLength(symbol) >= SYMBOL_WIDTH.later) throw this.cannotHold(`the symbol ${quote(symbol)}`);
    const publisher = publisherOf(venue) ?? this.otherVenues.get(venue) ?? 0xffff - this.otherVenues.size;
    if (publisherOf(venue) === undefined) this.otherVenues.set(venue, publisher);
    const record = Buffer.alloc(MAPPING.bytes);
    record[RECORD.words] = MAPPING.bytes / 4;
    record[RECORD.type] = RECORD_TYPE.symbolMapping;
    record.writeUInt32LE(this.publishers.push(publisher), RECORD.instrument);
    record[MAPPING.symbolAsked - 1] = SYMBOLOGY.rawSymbol;
    record.write(symbol, MAPPING.symbolAsked);
    record[MAPPING.symbology] = SYMBOLOGY.rawSymbol;
    record.write(symbol, MAPPING.symbol);
    return record.fill(0xff, MAPPING.symbol + SYMBOL_WIDTH.later);
  }

  private encodeEvent(view: DataView, batch: RowBatch, row: number): void {
    const at = row * MBP10_BYTES;
    const event = batch.event[row];
    if (event === EVENT.halt || event === EVENT.resume) throw this.cannotHold('a halt among MBP-10 records');
    const volume = event === EVENT.trade ? batch.tradeVolume[row] : 0;
    const otherAction = event === EVENT.clear ? ACTION.clear : ACTION.add;
    const aggressor = volume > 0 ? SIDE.buy : SIDE.sell;

    view.setUint8(at + RECORD.words, MBP10_BYTES / 4);
    view.setUint8(at + RECORD.type, RECORD_TYPE.mbp10);
    view.setUint16(at + RECORD.publisher, this.publishers[batch.book[row]], true);
    view.setUint32(at + RECORD.instrument, batch.book[row] + 1, true);
    for (let half = 0; half < 2; half++) {
      view.setUint32(at + RECORD.eventTime + 4 * half, batch.timeHalves[2 * row + half], true);
      view.setUint32(at + RECORD.receiveTime + 4 * half, batch.timeHalves[2 * row + half], true);
    }
    this.setPrice(view, at + RECORD.price, Number.NaN);
    this.setSize(view, at + RECORD.size, Math.abs(volume));
    view.setUint8(at + RECORD.action, event === EVENT.trade ? ACTION.trade : otherAction);
    view.setUint8(at + RECORD.side, volume === 0 ? SIDE.none : aggressor);
    view.setUint8(at + RECORD.flags, LAST_IN_EVENT);
  }

  private encodeLevels(view: DataView, { price, size }: RowBatch, row: number): void {
    for (let level = 0; level < LEVELS; level++) {
      const at = row * MBP10_BYTES + RECORD.levels + level * LEVEL.bytes;
      const slot = row * SLOTS + level;
      this.setPrice(view, at + LEVEL.bidPrice, price[slot]);
      this.setPrice(view, at + LEVEL.askPrice, price[slot + LEVELS]);
      this.setSize(view, at + LEVEL.bidSize, size[slot]);
      this.setSize(view, at + LEVEL.askSize, size[slot + LEVELS]);
    }
  }

  private setPrice(view: DataView, at: number, price: number): void {
    const units = Math.floor(price * 1e9 + 0.5);
    if (units / 1e9 === price && Math.abs(price) < 1e6) {
      const high = Math.floor(units / HIGH);
      view.setUint32(at, units - high * HIGH, true);
      view.setInt32(at + 4, high, true);
    } else if (Number.isNaN(price)) {
      view.setInt32(at, -1, true);
      view.setInt32(at + 4, NO_PRICE_HIGH, true);
    } else view.setBigInt64(at, this.unusualUnits(price), true);
  }

  /** The units of a price that is huge, or that float arithmetic has left a little off its decimal. */
  private unusualUnits(price: number): bigint {
    const units = Math.abs(price) < LARGEST_PRICE ? decimalUnits(price, PRICE_DECIMALS) : 0n;
    if (fromDecimalUnits(units, PRICE_DECIMALS) !== Number(price.toPrecision(15))) {
      throw this.cannotHold(`the price ${price}: it keeps nine decimals, up to 9e9`);
    }
    return units;
  }

  private setSize(view: DataView, at: number, size: number): void {
    if (size >>> 0 !== size) throw this.cannotHold(`the size ${size}: it keeps whole numbers of 32 bits`);
    view.setUint32(at, size, true);
  }
}

/** Streams a source to an uncompressed MBP-10 file in DBN version 3. The file appears only once it is whole. */
export async function writeDbn(path: string, source: RowSource): Promise<void> {
  check(typeof path === 'string' && !path.includes('\0'), 'path', 'a path', path);
  check(isRowSource(source), 'source', 'a row source', source);

  async function* encode(): AsyncGenerator<Buffer> {
    const encoder = new DbnEncoder(source.name);
    yield encodeHeader();
    for await (const batch of batchesOf(source)) yield* encoder.encode(batch);
  }

  const temporary = `${path}.${randomUUID()}.tmp`;
  try {
    await pipeline(encode, createWriteStream(temporary, { highWaterMark: 1 << 22 }));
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
