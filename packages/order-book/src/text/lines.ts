import { formatCount, limitError } from '../errors.ts';
import { contents, type DataFile } from '../io/file.ts';
import { LIMITS } from '../limits.ts';

/** Consecutive complete lines, without their line endings. */
export interface Lines {
  lines: string[];
  /** The line number of the first, counted from 1. */
  first: number;
  /** The share of the file read so far. */
  progress: number;
}

/** Whole lines as bytes, which the caller may keep. */
export interface TextBlock {
  bytes: Buffer;
  progress: number;
}

const BLOCK_BYTES = 1 << 16;
const READ_BYTES = 4 * BLOCK_BYTES;
/** UTF-8 takes up to three bytes for each character of a string. */
const MAX_LINE_BYTES = 3 * LIMITS.lineLength + 8;

/** The length of the whole lines at the start of some bytes. A final CR may be half of a CRLF, so it ends none. */
function wholeLength(bytes: Buffer): number {
  const afterLineFeed = bytes.lastIndexOf('\n') + 1;
  return afterLineFeed + bytes.subarray(afterLineFeed, -1).lastIndexOf('\r') + 1;
}

/** Streams a file in blocks that end where a line does, unless that line is too long. */
export async function* readTextBlocks(file: DataFile): AsyncGenerator<TextBlock> {
  let held = Buffer.alloc(0);
  for await (const { bytes, progress } of contents(file, READ_BYTES)) {
    for (let start = 0; start < bytes.length; start += BLOCK_BYTES) {
      held = Buffer.concat([held, bytes.subarray(start, start + BLOCK_BYTES)]);
      if (held.length < BLOCK_BYTES) continue;
      const length = wholeLength(held) || (held.length > MAX_LINE_BYTES ? held.length : 0);
      if (length > 0) yield { bytes: held.subarray(0, length), progress };
      held = held.subarray(length);
    }
  }
  if (held.length > 0) yield { bytes: held, progress: 1 };
}

/** Splits UTF-8 text into lines, which may end in LF, CRLF or CR. `first` is the number of the first. */
export function splitLines(bytes: Buffer, first: number, file: string): string[] {
  const text = new TextDecoder().decode(bytes);
  const lines = text.split(text.includes('\r') ? /\r\n?|\n/ : '\n');
  const long = lines.findIndex((line) => line.length > LIMITS.lineLength);
  if (long >= 0) {
    throw limitError(
      `the line is longer than ${formatCount(LIMITS.lineLength)} characters`,
      'Use a file with one row per line.',
      { file, place: `line ${first + long}` },
    );
  }
  if (lines.length > 1 && lines.at(-1) === '') lines.pop();
  return lines;
}

/** Streams a UTF-8 file as blocks of lines. */
export async function* readLines(file: DataFile): AsyncGenerator<Lines> {
  let first = 1;
  for await (const { bytes, progress } of readTextBlocks(file)) {
    const lines = splitLines(bytes, first, file.name);
    yield { lines, first, progress };
    first += lines.length;
  }
}

/** The lines at the top of a file, among which its header or first row must be. */
export async function topLines(file: DataFile): Promise<string[]> {
  const top: string[] = [];
  let length = 0;
  for await (const { lines } of readLines(file)) {
    for (const line of lines) {
      top.push(line);
      length += line.length;
      if (top.length > LIMITS.titleLines || length > LIMITS.titleLength) return top;
    }
  }
  return top;
}
