import type { FileHandle } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import type { ColumnMetaData, PageHeader, SchemaElement } from 'hyparquet';
import { limitError } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import { type ParquetColumn, readBytes } from './footer.ts';
import type { Library } from './library.ts';
import { allocate, copyRows, type Indices, type Page, toValues, type Values } from './values.ts';

type Decoder = Parameters<Library['readPage']>[2];

/** How much is read from the file at least. It is more than any page's header. */
const READ_BYTES = 1 << 18;

/** Streams one column's values. It holds one page at a time, however large the row groups are. */
export class ColumnReader {
  private nextChunk = 0;
  private chunk!: ColumnMetaData;
  /** What is left of the chunk: its rows, its size once unpacked, and its bytes, from `position` to `end`. */
  private rowsLeft = 0;
  private unpackedLeft = 0;
  private position = 0;
  private end = 0;
  /** The file's bytes from `position` on, as far as they were read. */
  private buffered = new Uint8Array(0);
  private dictionary: Values | undefined;
  private page: Page = { values: [], length: 0 };
  private row = 0;

  constructor(
    private readonly library: Library,
    private readonly handle: FileHandle,
    private readonly file: { name: string; size: number },
    private readonly column: ParquetColumn,
  ) {}

  /** Reads the next values. */
  async read(count: number): Promise<Values> {
    const values = allocate(this.column.storage, count);
    for (let filled = 0; filled < count; ) {
      if (this.row === this.page.length) await this.readPage();
      const taken = Math.min(count - filled, this.page.length - this.row);
      if (taken > 0) copyRows(this.page, this.row, taken, values, filled);
      this.row += taken;
      filled += taken;
    }
    return values;
  }

  private startChunk(): void {
    const chunk = this.column.chunks[this.nextChunk++];
    if (!chunk) throw new Error('the column ends too early');
    this.chunk = chunk;
    this.rowsLeft = Number(chunk.num_values);
    this.unpackedLeft = Number(chunk.total_uncompressed_size);
    this.position = Number(chunk.dictionary_page_offset || chunk.data_page_offset);
    this.end = this.position + Number(chunk.total_compressed_size);
    if (!(this.position >= 0 && this.end <= this.file.size))
      throw new Error('the column lies outside the file');
    this.buffered = new Uint8Array(0);
    this.dictionary = undefined;
  }

  /** Returns the chunk's next bytes: at least `length` of them, unless it ends first. */
  private async peek(length: number): Promise<DataView> {
    const left = this.end - this.position;
    if (this.buffered.length < Math.min(length, left))
      this.buffered = await readBytes(this.handle, this.position, Math.min(length + READ_BYTES, left));
    return new DataView(this.buffered.buffer, this.buffered.byteOffset, this.buffered.length);
  }

  private skip(length: number): void {
    this.position += length;
    this.buffered = this.buffered.subarray(length);
  }

  /** Checks a page's sizes before anything is allocated for it. */
  private checkSizes(header: PageHeader, rows: number): void {
    const { compressed_page_size: stored, uncompressed_page_size: unpacked } = header;
    const values = header.dictionary_page_header?.num_values ?? rows;
    this.rowsLeft -= rows;
    this.unpackedLeft -= unpacked;
    const fits = stored <= this.end - this.position && this.rowsLeft >= 0 && this.unpackedLeft >= 0;
    if (!(fits && Math.min(stored, unpacked, values) >= 0))
      throw new Error('a page does not fit in its column');
    if (Math.max(stored, unpacked, 8 * values) > LIMITS.pageBytes) {
      throw limitError(
        `a page unpacks to more than ${LIMITS.pageBytes >> 20} MiB`,
        'Save the file with smaller row groups.',
        { file: this.file.name },
      );
    }
  }

  private decoder(element: SchemaElement): Decoder {
    const { compressors, DEFAULT_PARSERS } = this.library;
    const { name, schemaPath } = this.column;
    const parsers = {
      ...DEFAULT_PARSERS,
      timestampFromNanoseconds: (time: bigint) => time,
      dateFromDays: (days: number) => new Date(days * 86_400_000).toISOString().slice(0, 10),
    };
    const { type, codec } = this.chunk;
    if (type !== element.type) throw new Error('the column changes its type');
    return { pathInSchema: [name], type, element, schemaPath, codec, parsers, compressors };
  }

  private async readPage(): Promise<void> {
    while (this.rowsLeft === 0) this.startChunk();
    const { library, column } = this;
    const start = { view: await this.peek(READ_BYTES / 4), offset: 0 };
    const header = library.parquetHeader(start);
    this.skip(start.offset);
    const data = header.data_page_header ?? header.data_page_header_v2;
    this.checkSizes(header, data?.num_values ?? 0);
    const reader = { view: await this.peek(header.compressed_page_size), offset: 0 };
    if (
      header.crc !== undefined &&
      crc32(this.buffered.subarray(0, header.compressed_page_size)) !== header.crc >>> 0
    )
      throw new Error('its checksum does not match');
    this.skip(header.compressed_page_size);

    // Without its annotations, the library leaves a timestamp as an integer and a dictionary's indices as they are.
    const { element } = column.schemaPath[1];
    const plain = { name: element.name, type: element.type, type_length: element.type_length };
    const typed = this.decoder(column.timestamp ? plain : element);
    const isIndexed = data?.encoding.endsWith('_DICTIONARY');
    const decoder = isIndexed ? { ...typed, element: { ...plain, type: 'INT32' as const } } : typed;
    const decoded = library.readPage(reader, header, decoder, undefined, 0).data ?? [];
    if (!data) {
      this.dictionary = toValues(column.storage, library.convert(decoded, typed));
      return;
    }
    const values = isIndexed ? this.dictionary : toValues(column.storage, decoded);
    if (!values || decoded.length !== data.num_values) throw new Error('a page lacks some of its values');
    this.page = { values, indices: isIndexed ? (decoded as Indices) : undefined, length: decoded.length };
    this.row = 0;
  }
}
