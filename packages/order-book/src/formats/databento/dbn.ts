import { corruptError, formatCount, InputError, type InputLocation } from '../../errors.ts';
import { contents, type DataFile } from '../../io/file.ts';
import { checkBookCount } from '../../limits.ts';
import { RowBatch } from '../../rows.ts';
import { DatabentoBooks } from './books.ts';
import { type DbnHeader, headerLength, parseHeader, readSymbol } from './dbn-header.ts';
import {
  MAGIC,
  MAPPING,
  PRELUDE_BYTES,
  RECORD,
  RECORD_HEADER_BYTES,
  RECORD_TYPE,
  SYMBOL_WIDTH,
} from './dbn-layout.ts';
import { decodeLevels } from './dbn-levels.ts';
import { replaceReceiveTime, setEvent, setSample, toRowFlags } from './event.ts';
import { ASK_FOR_BOOKS, MBP10, type Schema } from './schemas.ts';

const CHUNK_BYTES = 2 << 20;
const MAX_RECORD_BYTES = 1024;

/** Rows per batch: slightly more than one chunk of the file holds. */
export const BATCH_ROWS = 6144;

/** Gives memory of at least some size. */
export type Allocate = (bytes: number) => Buffer;

/** A batch that still lacks its prices and sizes, and the records that hold them. */
export interface ScannedBatch {
  batch: RowBatch;
  records: Buffer;
  /** Where each row starts in `records`. */
  offsets: Int32Array;
}

/** Whether records of another type can be as long as a row of a schema. */
function mayHaveRowSize(type: number, schema: Schema): boolean {
  if (schema === MBP10) return type === RECORD_TYPE.definition;
  return type === RECORD_TYPE.error || type === RECORD_TYPE.symbolMapping || type === RECORD_TYPE.system;
}

/** Scans a DBN stream that arrives in chunks of any size, and decodes everything except the levels. */
class DbnScanner {
  readonly batch: RowBatch;
  private readonly offsets: Int32Array;
  private readonly books: DatabentoBooks;
  /** Symbols from mapping records, which take precedence over the header's. */
  private readonly liveSymbols = new Map<number, string>();
  private header: DbnHeader | undefined;
  /** The bytes not yet decoded lie from `start` to `end`. */
  private bytes: Buffer = Buffer.alloc(0);
  private view: DataView = new DataView(this.bytes.buffer);
  private start = 0;
  private end = 0;
  /** Whether a batch refers to `bytes`. */
  private isLent = false;
  private bytesBefore = 0;
  private rows = 0;
  private otherRecords = 0;

  constructor(
    private readonly file: string,
    batchRows: number,
    private readonly allocate: Allocate | undefined,
  ) {
    this.books = new DatabentoBooks(file);
    this.batch = new RowBatch(this.books.books, batchRows);
    this.offsets = new Int32Array(batchRows);
  }

  append(chunk: Buffer): void {
    const rest = this.bytes.subarray(this.start, this.end);
    // V8 copies into shared memory a byte at a time, unless both sides are aligned.
    const start = -rest.length & 7;
    this.end = start + rest.length + chunk.length;
    const isTooSmall = this.end > this.bytes.length;
    if (isTooSmall || (this.isLent && this.allocate)) {
      // A header of many chunks must not need new memory for each.
      const size = this.end + Math.max(rest.length, MAX_RECORD_BYTES);
      this.bytes = this.allocate?.(size) ?? Buffer.alloc(size);
      this.view = new DataView(this.bytes.buffer);
      this.isLent = false;
    }
    rest.copy(this.bytes, start);
    chunk.copy(this.bytes, start + rest.length);
    this.bytesBefore += this.start - start;
    this.start = start;
  }

  /** Refills the batch from the buffered bytes, if they hold any rows. */
  fill(): ScannedBatch | undefined {
    const { batch } = this;
    batch.count = 0;
    while (batch.count < batch.capacity && this.end - this.start >= PRELUDE_BYTES) {
      // Concatenated files have a header in the middle.
      const isHeader = (this.view.getUint32(this.start, true) & 0xffffff) === MAGIC;
      const length = isHeader ? this.readHeader() : this.readRecord();
      if (length === 0) break;
      this.start += length;
    }
    if (batch.count === 0) return undefined;
    this.isLent = true;
    return { batch, records: this.bytes, offsets: this.offsets };
  }

  finish(): void {
    if (this.start < this.end) {
      const part = this.header ? 'a record' : 'its header';
      throw corruptError(`the file is cut short in the middle of ${part}`, this.location());
    }
    if (this.header?.mixed && this.rows === 0 && this.otherRecords > 0) {
      const cause = `none of this DBN file's ${formatCount(this.otherRecords)} records is MBP-10`;
      throw new InputError(`${cause}. ${ASK_FOR_BOOKS}`, { file: this.file });
    }
  }

  private location(): InputLocation {
    const byte = `byte ${this.bytesBefore + this.start}`;
    return {
      file: this.file,
      place: this.header ? `record ${this.rows + this.otherRecords + 1} (${byte})` : byte,
    };
  }

  /** Returns the number of bytes consumed, or 0 if more are needed. */
  private readHeader(): number {
    const bytes = this.bytes.subarray(this.start, this.end);
    const length = headerLength(bytes, this.location());
    if (length > bytes.length) return 0;
    const header = parseHeader(bytes.subarray(0, length), this.location());
    if (this.header && this.header.schema !== header.schema)
      throw new InputError('files of different schemas were joined here. Keep them apart.', this.location());
    this.header = header;
    this.liveSymbols.clear();
    this.books.clearIdCache();
    return length;
  }

  /** Returns the number of bytes consumed, or 0 if more are needed. */
  private readRecord(): number {
    const { header } = this;
    if (!header) throw corruptError('the DBN header is missing', this.location());
    const length = 4 * this.bytes[this.start + RECORD.words];
    const type = this.bytes[this.start + RECORD.type];
    const { schema } = header;
    const isRow = type === schema.recordType;
    const sizedAsRow = length === schema.bytes || length === schema.bytes + 8;
    // A row with a corrupt type must not be skipped silently.
    const impossible = isRow ? !sizedAsRow : sizedAsRow && !mayHaveRowSize(type, schema);
    if (impossible || length < RECORD_HEADER_BYTES) {
      throw corruptError(`the record is damaged: type ${type} cannot have ${length} bytes`, this.location());
    }
    if (length > this.end - this.start) return 0;

    if (isRow) this.readRow(header);
    else {
      if (type === RECORD_TYPE.symbolMapping) this.readMapping(header, length);
      this.otherRecords++;
    }
    return length;
  }

  private readMapping({ version }: DbnHeader, length: number): void {
    const width = version === 1 ? SYMBOL_WIDTH.version1 : SYMBOL_WIDTH.later;
    const offset = version === 1 ? RECORD_HEADER_BYTES + width : MAPPING.symbol;
    if (offset + width > length)
      throw corruptError('the symbol mapping is damaged: it is too short', this.location());
    const instrument = this.view.getUint32(this.start + RECORD.instrument, true);
    this.liveSymbols.set(instrument, readSymbol(this.bytes, this.start + offset, width));
    checkBookCount(this.liveSymbols.size, this.file);
    this.books.clearIdCache();
  }

  private symbolOf(instrument: number, { symbology }: DbnHeader): string | undefined {
    // Rows can fall just outside the requested dates. An id that only ever has one symbol is still unambiguous.
    return (
      this.liveSymbols.get(instrument) ??
      symbology.symbolOn(instrument, this.books.day) ??
      symbology.onlySymbol(instrument)
    );
  }

  /** Copies one of the record's times, or 0 if it is undefined. Returns whether it was defined. */
  private copyTime(offset: number, halves: Uint32Array, row: number): boolean {
    const high = this.view.getInt32(this.start + offset + 4, true);
    halves[2 * row] = high < 0 ? 0 : this.view.getUint32(this.start + offset, true);
    halves[2 * row + 1] = Math.max(high, 0);
    return high >= 0;
  }

  private readRow(header: DbnHeader): void {
    const { batch, books, view, start } = this;
    const row = batch.count;
    const instrument = view.getUint32(start + RECORD.instrument, true);
    const publisher = view.getUint16(start + RECORD.publisher, true);
    const action = view.getUint8(start + RECORD.action);
    const flags = view.getUint8(start + RECORD.flags);
    if (header.schema.isSampled) setSample(batch, row, flags);
    else {
      batch.flags[row] = toRowFlags(flags, action, publisher);
      this.copyTime(RECORD.eventTime, batch.exchangeTimeHalves, row);
      setEvent(
        batch,
        row,
        action,
        view.getUint8(start + RECORD.side),
        view.getUint32(start + RECORD.size, true),
      );
    }
    if (!this.copyTime(RECORD.receiveTime, batch.timeHalves, row) && !replaceReceiveTime(batch, row)) {
      throw corruptError('the record has no valid ts_recv', this.location());
    }

    batch.book[row] =
      books.find(instrument, publisher, batch.timeHalves, row) ??
      books.name(instrument, publisher, this.symbolOf(instrument, header));

    this.offsets[row] = start;
    batch.count++;
    this.rows++;
  }
}

/**
 * Streams the rows of a DBN file without their levels. With `allocate`, records stay as they are until it gives their memory
 * again. Without it, they last until the next batch.
 */
export async function* scanDbn(file: DataFile, allocate?: Allocate): AsyncGenerator<ScannedBatch> {
  const scanner = new DbnScanner(file.name, Math.min(BATCH_ROWS, 1 + Math.floor(file.size / 16)), allocate);
  for await (const { bytes, progress } of contents(file, CHUNK_BYTES)) {
    scanner.append(bytes);
    scanner.batch.progress = progress;
    for (let scanned = scanner.fill(); scanned; scanned = scanner.fill()) yield scanned;
  }
  scanner.finish();
}

/** Streams the rows of a DBN file. */
export async function* decodeDbn(file: DataFile): AsyncGenerator<RowBatch> {
  for await (const { batch, records, offsets } of scanDbn(file)) {
    decodeLevels(records, offsets, batch);
    yield batch;
  }
}
