import { fromDecimalUnits } from '../../decimal.ts';
import { formatCount, InputError, type InputLocation } from '../../errors.ts';
import { contents, type DataFile } from '../../io/file.ts';
import { checkBookCount } from '../../limits.ts';
import { LEVELS, RowBatch, SLOTS } from '../../rows.ts';
import { HIGH } from '../../time.ts';
import { DatabentoBooks } from './books.ts';
import {
  ASK_FOR_MBP10,
  type DbnHeader,
  damaged,
  headerLength,
  parseHeader,
  readSymbol,
  symbolOn,
} from './dbn-header.ts';
import {
  LEVEL,
  MAGIC,
  MAPPING,
  MBP10_BYTES,
  NO_PRICE_HIGH,
  PRELUDE_BYTES,
  PRICE_DECIMALS,
  RECORD,
  RECORD_HEADER_BYTES,
  RECORD_TYPE,
  SYMBOL_WIDTH,
} from './dbn-layout.ts';
import { setEvent } from './event.ts';

const PIECE_BYTES = 1 << 20;

/** Rows in a batch: a little over what one piece of the file holds. */
export const BATCH_ROWS = 3072;

/** The double nearest to a price, as its decimal text would also give, or NaN for an empty level. */
function readPrice(view: DataView, at: number): number {
  const high = view.getInt32(at + 4, true);
  const low = view.getUint32(at, true);
  if (high < 0x200000 && high >= -0x200000) return (high * HIGH + low) / 1e9;
  return high === NO_PRICE_HIGH ? Number.NaN : readHugePrice(view, at);
}

/** From nine million up, a double no longer holds the units whole. */
function readHugePrice(view: DataView, at: number): number {
  return fromDecimalUnits(view.getBigInt64(at, true), PRICE_DECIMALS);
}

function readLevels(view: DataView, record: number, { price, size }: RowBatch, row: number): void {
  for (let level = 0; level < LEVELS; level++) {
    const at = record + RECORD.levels + level * LEVEL.bytes;
    const slot = row * SLOTS + level;
    price[slot] = readPrice(view, at + LEVEL.bidPrice);
    price[slot + LEVELS] = readPrice(view, at + LEVEL.askPrice);
    size[slot] = view.getUint32(at + LEVEL.bidSize, true);
    size[slot + LEVELS] = view.getUint32(at + LEVEL.askSize, true);
  }
}

/** Decodes a DBN stream that arrives in pieces of any size. */
class DbnDecoder {
  readonly batch: RowBatch;
  private readonly books: DatabentoBooks;
  /** Symbols from mapping records, which outrank the header's. */
  private readonly liveSymbols = new Map<number, string>();
  private header: DbnHeader | undefined;
  /** The bytes not yet decoded lie from `start` to `end`. */
  private bytes = Buffer.alloc(0);
  private view = new DataView(this.bytes.buffer);
  private start = 0;
  private end = 0;
  private bytesBefore = 0;
  private rows = 0;
  private otherRecords = 0;

  constructor(
    private readonly file: string,
    batchRows: number,
  ) {
    this.books = new DatabentoBooks(file);
    this.batch = new RowBatch(this.books.books, batchRows);
  }

  append(piece: Buffer): void {
    const rest = this.bytes.subarray(this.start, this.end);
    this.end = rest.length + piece.length;
    if (this.end > this.bytes.length) {
      this.bytes = Buffer.alloc(2 * this.end);
      this.view = new DataView(this.bytes.buffer);
    }
    rest.copy(this.bytes);
    piece.copy(this.bytes, rest.length);
    this.bytesBefore += this.start;
    this.start = 0;
  }

  /** Refills the batch from the bytes at hand, and says whether it got any rows. */
  fill(): boolean {
    const { batch } = this;
    batch.count = 0;
    while (batch.count < batch.capacity && this.end - this.start >= PRELUDE_BYTES) {
      // Files joined end to end have a header in the middle.
      const isHeader = (this.view.getUint32(this.start, true) & 0xffffff) === MAGIC;
      const length = isHeader ? this.takeHeader() : this.takeRecord();
      if (length === 0) break;
      this.start += length;
    }
    return batch.count > 0;
  }

  finish(): void {
    if (this.start < this.end) {
      const part = this.header ? 'a record' : 'its header';
      throw damaged(`the file is cut short in the middle of ${part}`, this.location());
    }
    if (this.header?.mixed && this.rows === 0 && this.otherRecords > 0) {
      const cause = `none of this DBN file's ${formatCount(this.otherRecords)} records is MBP-10`;
      throw new InputError(`${cause}. ${ASK_FOR_MBP10}`, { file: this.file });
    }
  }

  private location(): InputLocation {
    const byte = `byte ${this.bytesBefore + this.start}`;
    return {
      file: this.file,
      place: this.header ? `record ${this.rows + this.otherRecords + 1} (${byte})` : byte,
    };
  }

  /** Gives the bytes used, or 0 if they have not all come yet. */
  private takeHeader(): number {
    const bytes = this.bytes.subarray(this.start, this.end);
    const length = headerLength(bytes, this.location());
    if (length > bytes.length) return 0;
    this.header = parseHeader(bytes.subarray(0, length), this.location());
    this.liveSymbols.clear();
    this.books.forgetIds();
    return length;
  }

  /** Gives the bytes used, or 0 if they have not all come yet. */
  private takeRecord(): number {
    const { header } = this;
    if (!header) throw damaged('the DBN header is missing', this.location());
    const length = 4 * this.bytes[this.start + RECORD.words];
    const type = this.bytes[this.start + RECORD.type];
    const isRow = type === RECORD_TYPE.mbp10;
    const sizedAsRow = length === MBP10_BYTES || length === MBP10_BYTES + 8;
    // To skip a row whose type is damaged would lose it silently. Only definitions share its size.
    const impossible = isRow ? !sizedAsRow : sizedAsRow && type !== RECORD_TYPE.definition;
    if (impossible || length < RECORD_HEADER_BYTES) {
      throw damaged(`the record is damaged: type ${type} cannot have ${length} bytes`, this.location());
    }
    if (length > this.end - this.start) return 0;

    if (isRow) this.takeRow(header);
    else {
      if (type === RECORD_TYPE.symbolMapping) this.takeMapping(header, length);
      this.otherRecords++;
    }
    return length;
  }

  private takeMapping({ version }: DbnHeader, length: number): void {
    const width = version === 1 ? SYMBOL_WIDTH.version1 : SYMBOL_WIDTH.later;
    const offset = version === 1 ? RECORD_HEADER_BYTES + width : MAPPING.symbol;
    if (offset + width > length)
      throw damaged('the symbol mapping is damaged: it is too short', this.location());
    const instrument = this.view.getUint32(this.start + RECORD.instrument, true);
    this.liveSymbols.set(instrument, readSymbol(this.bytes, this.start + offset, width));
    checkBookCount(this.liveSymbols.size, this.file);
    this.books.forgetIds();
  }

  private takeRow(header: DbnHeader): void {
    const { batch, books, view, start } = this;
    const row = batch.count;
    const timeHigh = view.getInt32(start + RECORD.receiveTime + 4, true);
    if (timeHigh < 0) throw damaged('the record has no valid ts_recv', this.location());
    batch.timeHalves[2 * row] = view.getUint32(start + RECORD.receiveTime, true);
    batch.timeHalves[2 * row + 1] = timeHigh;

    const instrument = view.getUint32(start + RECORD.instrument, true);
    const publisher = view.getUint16(start + RECORD.publisher, true);
    batch.book[row] =
      books.find(instrument, publisher, batch.timeHalves, row) ??
      books.name(
        instrument,
        publisher,
        this.liveSymbols.get(instrument) ?? symbolOn(header, instrument, books.day),
      );

    const size = view.getUint32(start + RECORD.size, true);
    setEvent(batch, row, view.getUint8(start + RECORD.action), view.getUint8(start + RECORD.side), size);
    readLevels(view, start, batch, row);
    batch.count++;
    this.rows++;
  }
}

/** Streams the rows of a DBN file. */
export async function* decodeDbn(file: DataFile): AsyncGenerator<RowBatch> {
  const decoder = new DbnDecoder(file.name, Math.min(BATCH_ROWS, 1 + Math.floor(file.size / 16)));
  for await (const { bytes, progress } of contents(file, PIECE_BYTES)) {
    decoder.append(bytes);
    decoder.batch.progress = progress;
    while (decoder.fill()) yield decoder.batch;
  }
  decoder.finish();
}
