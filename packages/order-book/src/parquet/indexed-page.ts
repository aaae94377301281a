import type { PageHeader } from 'hyparquet';
import { HybridDecoder } from './hybrid-decoder.ts';
import { lookUp, type Page, type Values } from './values.ts';

/** Unpacks stored bytes to a known length. */
type Decompress = (bytes: Uint8Array, length: number) => Uint8Array;

/** Scratch space for one call of `take`. */
let indices = new Int32Array(0);
let isPresent = new Int32Array(0);

/** Splits a page into its definition levels, which say which cells are not empty, and the values of those cells. */
function splitPage(
  stored: Uint8Array,
  { data_page_header_v2: version2, uncompressed_page_size: length }: PageHeader,
  isOptional: boolean,
  decompress: Decompress,
): [levels: Uint8Array, values: Uint8Array] {
  if (version2) {
    const start = version2.repetition_levels_byte_length;
    const end = start + version2.definition_levels_byte_length;
    if (!(start >= 0 && end >= start && end <= length)) throw new Error('a page does not hold its levels');
    const values = stored.subarray(end);
    const isCompressed = version2.is_compressed !== false && end < length;
    return [stored.subarray(start, end), isCompressed ? decompress(values, length - end) : values];
  }
  const bytes = decompress(stored, length);
  const end = isOptional ? 4 + new DataView(bytes.buffer, bytes.byteOffset, length).getUint32(0, true) : 0;
  return [bytes.subarray(4, end), bytes.subarray(end)];
}

/** A page that holds each row's position in a dictionary. It is decoded only as its rows are taken. */
export class IndexedPage implements Page {
  private readonly levels: HybridDecoder | undefined;
  private readonly positions: HybridDecoder;

  constructor(
    /** Its last entry is the empty cell. */
    private readonly dictionary: Values,
    stored: Uint8Array,
    header: PageHeader,
    isOptional: boolean,
    decompress: Decompress,
  ) {
    const [levels, values] = splitPage(stored, header, isOptional, decompress);
    this.levels = isOptional ? new HybridDecoder(levels, 1, 2) : undefined;
    // The first byte is the width. A page of empty cells may have none, and then any read of it fails.
    this.positions = new HybridDecoder(values.subarray(1), values[0] ?? 1, dictionary.length - 1);
  }

  take(count: number): Values {
    if (indices.length < count) [indices, isPresent] = [new Int32Array(count), new Int32Array(count)];
    const { levels, positions, dictionary } = this;
    if (!levels || levels.skipRun(1, count)) positions.read(indices, count);
    else {
      levels.read(isPresent, count);
      let present = 0;
      for (let row = 0; row < count; row++) present += isPresent[row];
      positions.read(indices, present);
      for (let row = count - 1; row >= 0; row--)
        indices[row] = isPresent[row] ? indices[--present] : dictionary.length - 1;
    }
    return lookUp(dictionary, indices, count);
  }
}
