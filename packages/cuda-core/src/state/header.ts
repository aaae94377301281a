// The header of a safetensors file: eight bytes of length, then JSON that says where each tensor lies.
import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { describeValue } from '../checks.ts';
import { bytesPerElement, DTYPES, sizeOf } from '../dtype.ts';
import { ArgumentError, StateFileError } from '../errors.ts';
import { canonicalJson, isRecord, sortedEntries, type TensorInfo } from './contents.ts';
import type { Setting } from './stateful.ts';

export const LENGTH_BYTES = 8;
export const RESERVED_PREFIX = 'warpline.';

const FORMAT_VERSION = '1';
const MAX_HEADER_BYTES = 16 * 2 ** 20;
const METADATA = '__metadata__';
const VERSION = `${RESERVED_PREFIX}format`;
const SETTINGS = `${RESERVED_PREFIX}settings`;
const STATE_HASH = `${RESERVED_PREFIX}state_sha256`;
const HEADER_HASH = `${RESERVED_PREFIX}header_sha256`;
// torch.save writes a zip archive, and wrote a pickle before PyTorch 1.6.
const TORCH_SIGNATURES = ['PK\x03\x04', '\x80\x02\x8a\x0a'];
const TORCH_ADVICE =
  "If torch.save wrote it, convert it in Python: safetensors.torch.save_file(torch.load('model.pt'), 'model.safetensors')";

/** A tensor, and its bytes counted from the end of the header. */
export interface StoredTensor extends TensorInfo {
  readonly start: number;
  readonly end: number;
}

export interface Header {
  /** In order of name. */
  readonly entries: readonly StoredTensor[];
  readonly settings: Record<string, Setting>;
  readonly metadata: Record<string, string>;
  readonly sha256: string;
}

const bytesOf = ({ dtype, shape }: TensorInfo): number => sizeOf(shape) * bytesPerElement(dtype);

/** Lays tensors out with the widest dtype first, so that each is aligned for readers that map the file. */
export function assignOffsets<Entry extends TensorInfo>(entries: readonly Entry[]): (Entry & StoredTensor)[] {
  const placed = entries.map((entry) => ({ ...entry, start: 0, end: 0 }));
  let position = 0;
  for (const entry of placed.toSorted((a, b) => bytesPerElement(b.dtype) - bytesPerElement(a.dtype))) {
    entry.start = position;
    position += bytesOf(entry);
    entry.end = position;
  }
  return placed;
}

// Positions are left out, so a file that another library rewrote with the same contents still loads.
function hashHeader(entries: readonly TensorInfo[], stored: Record<string, string>): string {
  const table = entries.map(({ name, dtype, shape }) => [name, dtype, shape]);
  const covered = canonicalJson([table, { ...stored, [HEADER_HASH]: undefined }]);
  return createHash('sha256').update(covered).digest('hex');
}

/** The bytes before the data. Their number does not depend on the value of `sha256`. */
export function encodeHeader({ entries, settings, metadata, sha256 }: Header): Buffer {
  if (entries.some(({ name }) => name === METADATA)) {
    throw new ArgumentError(`saveState: no tensor may be named ${METADATA}`);
  }
  const stored = {
    ...metadata,
    [VERSION]: FORMAT_VERSION,
    [SETTINGS]: canonicalJson(settings),
    [STATE_HASH]: sha256,
  };
  const tensors = entries.map(({ name, dtype, shape, start, end }) => [
    name,
    { dtype: dtype.toUpperCase(), shape, data_offsets: [start, end] },
  ]);
  const json = canonicalJson({
    [METADATA]: { ...stored, [HEADER_HASH]: hashHeader(entries, stored) },
    ...Object.fromEntries(tensors),
  });
  const length = Math.ceil(Buffer.byteLength(json) / 8) * 8;
  if (length > MAX_HEADER_BYTES) {
    throw new ArgumentError(
      `saveState: names, settings and metadata take ${length} bytes; the limit is 16 MiB`,
    );
  }
  const header = Buffer.alloc(LENGTH_BYTES + length, ' ');
  header.writeBigUInt64LE(BigInt(length));
  header.write(json, LENGTH_BYTES);
  return header;
}

function damaged(cause: string): never {
  throw new StateFileError(`its header is damaged: ${cause}`);
}

/** The length of the JSON, from the first nine bytes of a file. */
export function decodeLength(start: Buffer, fileBytes: number): number {
  if (fileBytes === 0) throw new StateFileError('it is empty');
  if (start.toString('latin1', LENGTH_BYTES, LENGTH_BYTES + 1) !== '{') {
    if (fileBytes <= LENGTH_BYTES) throw new StateFileError('it is cut short');
    const isLikeTorch = TORCH_SIGNATURES.some((signature) => start.toString('latin1').startsWith(signature));
    throw new StateFileError(`it is not a safetensors file${isLikeTorch ? `. ${TORCH_ADVICE}` : ''}`);
  }
  const length = start.readBigUInt64LE();
  if (length > MAX_HEADER_BYTES) damaged(`it claims ${length} bytes, and the limit is 16 MiB`);
  if (LENGTH_BYTES + Number(length) > fileBytes)
    throw new StateFileError('it is cut short, within its header');
  return Number(length);
}

function parseRecord(text: string): Record<string, unknown> {
  try {
    const value: unknown = JSON.parse(text);
    if (isRecord(value)) return value;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
  }
  return damaged('it holds invalid JSON');
}

function isCounts(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((item) => Number.isSafeInteger(item) && item >= 0);
}

function decodeEntry(name: string, value: unknown): StoredTensor {
  const {
    dtype: dtypeName,
    shape,
    data_offsets: offsets,
  } = isRecord(value) ? value : ({} as Record<string, unknown>);
  const dtype = DTYPES.find((candidate) => candidate.toUpperCase() === dtypeName);
  if (!dtype) damaged(`${describeValue(name)} has the unknown dtype ${describeValue(dtypeName)}`);
  if (!isCounts(shape)) damaged(`${describeValue(name)} has the shape ${describeValue(shape)}`);
  if (
    !isCounts(offsets) ||
    offsets.length !== 2 ||
    offsets[1] - offsets[0] !== bytesOf({ name, dtype, shape })
  ) {
    damaged(`the offsets of ${describeValue(name)} do not fit its shape`);
  }
  return { name, dtype, shape, start: offsets[0], end: offsets[1] };
}

function decodeMetadata(stored: unknown): Record<string, string> {
  if (!isRecord(stored) || stored[VERSION] === undefined) {
    throw new StateFileError(
      'it is a safetensors file, but has no Warpline format version. ' +
        'For weights from PyTorch, use loadPyTorchWeights from @warpline/nn',
    );
  }
  if (stored[VERSION] !== FORMAT_VERSION) {
    throw new StateFileError(
      `it has format version ${describeValue(stored[VERSION])}, and this Warpline reads ${FORMAT_VERSION}. ` +
        'Update @warpline/cuda-core',
    );
  }
  if (Object.values(stored).some((value) => typeof value !== 'string'))
    damaged('its metadata is not all text');
  return stored as Record<string, string>;
}

function checkCoverage(entries: readonly StoredTensor[], dataBytes: number): void {
  let position = 0;
  for (const { name, start, end } of entries.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
    if (start !== position) damaged(`${describeValue(name)} does not start where the tensor before it ends`);
    position = end;
  }
  if (dataBytes < position) throw new StateFileError(`it is cut short, by ${position - dataBytes} bytes`);
  if (dataBytes > position)
    throw new StateFileError(`it has ${dataBytes - position} bytes after its last tensor`);
}

function parseJson(json: Buffer): { tensors: [string, unknown][]; metadata: unknown } {
  if (!isUtf8(json)) damaged('it is not UTF-8');
  const { [METADATA]: metadata, ...tensors } = parseRecord(json.toString());
  return { tensors: sortedEntries(tensors), metadata };
}

/** The tensors of a safetensors file from any program, which has `dataBytes` after its JSON. */
export function decodeEntries(json: Buffer, dataBytes: number): StoredTensor[] {
  const entries = parseJson(json).tensors.map(([name, value]) => decodeEntry(name, value));
  checkCoverage(entries, dataBytes);
  return entries;
}

/** Reads and verifies the JSON of a file that has `dataBytes` after it. */
export function decodeHeader(json: Buffer, dataBytes: number): Header {
  const { metadata, tensors } = parseJson(json);
  const stored = decodeMetadata(metadata);
  const entries = tensors.map(([name, value]) => decodeEntry(name, value));
  if (stored[HEADER_HASH] !== hashHeader(entries, stored)) damaged('its checksum does not match');
  checkCoverage(entries, dataBytes);
  return {
    entries,
    settings: parseRecord(stored[SETTINGS]) as Record<string, Setting>,
    metadata: Object.fromEntries(Object.entries(stored).filter(([key]) => !key.startsWith(RESERVED_PREFIX))),
    sha256: stored[STATE_HASH],
  };
}
