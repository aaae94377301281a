import type { FileHandle } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import type { ColumnMetaData, PageHeader, SchemaElement } from 'hyparquet';
import { limitError } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import { type ParquetColumn, readBytes } from './footer.ts';
import { IndexedPage } from './indexed-page.ts';
import type { Library } from './library.ts';
import { join, narrow, type Page, toValues, type Values, withEmptyCell } from './values.ts';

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
  private page!: Page;
  private pageRowsLeft = 0;

  constructor(
    private readonly library: Library,
    private readonly handle: FileHandle,
    private readonly file: { name: string; size: number },
    private readonly column: ParquetColumn,
  ) {}

  /** Reads the next values. */
  async read(count: number): Promise<Values> {
    const parts: Values[] = [];
    for (let left = count; left > 0; ) {
      while (this.pageRowsLeft === 0) await this.readPage();
      const taken = Math.min(left, this.pageRowsLeft);
      parts.push(this.page.take(taken));
      this.pageRowsLeft -= taken;
      left -= taken;
    }
    return join(parts);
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
    const { library } = this;
    const start = { view: await this.peek(READ_BYTES / 4), offset: 0 };
    const header = library.parquetHeader(start);
    this.skip(start.offset);
    const data = header.data_page_header ?? header.data_page_header_v2;
    this.checkSizes(header, data?.num_values ?? 0);
    await this.peek(header.compressed_page_size);
    const stored = this.buffered.subarray(0, header.compressed_page_size);
    if (header.crc !== undefined && crc32(stored) !== header.crc >>> 0)
      throw new Error('its checksum does not match');
    this.skip(stored.length);

    if (!data) this.dictionary = withEmptyCell(this.narrowed(this.decode(stored, header).slice()));
    else if (data.encoding.endsWith('_DICTIONARY')) this.page = this.indexedPage(stored, header);
    else this.page = this.plainPage(this.decode(stored, header), data.num_values);
    this.pageRowsLeft = data?.num_values ?? 0;
  }

  /** Decodes a dictionary, or a page that uses none. */
  private decode(stored: Uint8Array, header: PageHeader): Values {
    const { library, column } = this;
    // Without its annotations, the library leaves a timestamp as an integer.
    const { element } = column.schemaPath[1];
    const plain = { name: element.name, type: element.type, type_length: element.type_length };
    const decoder = this.decoder(column.timestamp ? plain : element);
    const view = new DataView(stored.buffer, stored.byteOffset, stored.length);
    const decoded = library.readPage({ view, offset: 0 }, header, decoder, undefined, 0).data ?? [];
    const isDictionary = header.type === 'DICTIONARY_PAGE';
    return toValues(column.storage, isDictionary ? library.convert(decoded, decoder) : decoded);
  }

  private narrowed(values: Values): Values {
    return this.column.timestamp ? values : narrow(values);
  }

  private plainPage(values: Values, rows: number): Page {
    if (values.length !== rows) throw new Error('a page lacks some of its values');
    let row = 0;
    return {
      take: (count) => {
        row += count;
        return this.narrowed(values.slice(row - count, row));
      },
    };
  }

  private indexedPage(stored: Uint8Array, header: PageHeader): Page {
    const { library, dictionary, chunk } = this;
    if (!dictionary) throw new Error('a page lacks its dictionary');
    const isOptional = this.column.schemaPath[1].element.repetition_type !== 'REQUIRED';
    return new IndexedPage(dictionary, stored, header, isOptional, (bytes, length) =>
      library.decompressPage(bytes, length, chunk.codec, library.compressors),
    );
  }
}
