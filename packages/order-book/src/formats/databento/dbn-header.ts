import { corruptError, formatCount, InputError, type InputLocation } from '../../errors.ts';
import { LIMITS } from '../../limits.ts';
import { HEADER, PRELUDE_BYTES, SCHEMA, SYMBOL_WIDTH, SYMBOLOGY } from './dbn-layout.ts';
import { ASK_FOR_BOOKS, type Schema, schemaWithId } from './schemas.ts';
import { Symbology } from './symbology.ts';

/** What the records need from the header. */
export interface DbnHeader {
  version: number;
  schema: Schema;
  /** Whether the file is a live capture, which may mix schemas. */
  mixed: boolean;
  symbology: Symbology;
}

const SCHEMA_NAMES = [
  ...['mbo', 'mbp-1', 'mbp-10', 'tbbo', 'trades', 'ohlcv-1s', 'ohlcv-1m', 'ohlcv-1h', 'ohlcv-1d'],
  ...['definition', 'statistics', 'status', 'imbalance', 'ohlcv-eod'],
  ...['cmbp-1', 'cbbo-1s', 'cbbo-1m', 'tcbbo', 'bbo-1s', 'bbo-1m'],
];

/** A zero-terminated string in a field of fixed width. */
export function readSymbol(bytes: Buffer, start: number, width: number): string {
  return bytes.toString('utf8', start, start + width).split('\0', 1)[0];
}

/** Returns the full length of the header that starts with these bytes, after checking its version and size. */
export function headerLength(prelude: Buffer, location: InputLocation): number {
  const version = prelude[HEADER.version];
  if (version < 1 || version > 3) {
    throw new InputError(
      `this is DBN version ${version}, and only 1 to 3 are known. Convert it to CSV with Databento's dbn tool.`,
      location,
    );
  }
  const length = PRELUDE_BYTES + prelude.readUInt32LE(HEADER.length);
  if (length > LIMITS.headerBytes) {
    throw new InputError(
      `the DBN header claims ${formatCount(length)} bytes, and the limit is ${formatCount(LIMITS.headerBytes)}. ` +
        'Download the file again, or with fewer symbols.',
      location,
    );
  }
  if (length < HEADER.symbols)
    throw corruptError(`the DBN header is damaged: it has only ${length} bytes`, location);
  return length;
}

function readMappings(bytes: Buffer, version: number, location: InputLocation): Symbology {
  const width = version === 1 ? SYMBOL_WIDTH.version1 : bytes.readUInt16LE(HEADER.symbolWidth);
  const symbologies = HEADER.symbologies + (version === 1 ? 8 : 0);
  const requestedById = bytes[symbologies] === SYMBOLOGY.instrumentId;
  const resolvedToId = bytes[symbologies + 1] === SYMBOLOGY.instrumentId;
  let position: number = HEADER.definitionLength;

  function advance(length: number): number {
    if (length > bytes.length - position) {
      throw corruptError('the DBN header is damaged: its symbols run past its end', location);
    }
    position += length;
    return position - length;
  }
  const readUint32 = (): number => bytes.readUInt32LE(advance(4));
  const nextSymbol = (): string => readSymbol(bytes, advance(width), width);

  advance(readUint32());
  // Skip three lists: the symbols requested, those partly resolved, and those not found.
  for (let list = 0; list < 3; list++) advance(readUint32() * width);
  const symbology = new Symbology(location.file ?? '', requestedById && !resolvedToId);
  for (let symbols = readUint32(); symbols > 0; symbols--) {
    const requested = nextSymbol();
    for (let intervals = readUint32(); intervals > 0; intervals--) {
      const [from, to, resolved] = [readUint32(), readUint32(), nextSymbol()];
      symbology.add(requested, resolved, from, to);
    }
  }
  return symbology;
}

/** Parses a whole header, and refuses one of another schema. */
export function parseHeader(bytes: Buffer, location: InputLocation): DbnHeader {
  const version = bytes[HEADER.version];
  const id = bytes.readUInt16LE(HEADER.schema);
  const schema = schemaWithId(id);
  if (!schema) {
    const name = SCHEMA_NAMES[id]?.toUpperCase() ?? `number ${id}`;
    throw new InputError(`this DBN file has the schema ${name}, which is not supported. ${ASK_FOR_BOOKS}`, {
      file: location.file,
    });
  }
  return { version, schema, mixed: id === SCHEMA.mixed, symbology: readMappings(bytes, version, location) };
}
