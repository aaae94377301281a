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

const BLOCK_BYTES = 1 << 16;

/** Streams a UTF-8 file as blocks of lines, which may end in LF, CRLF or CR. */
export async function* readLines(file: DataFile): AsyncGenerator<Lines> {
  const decoder = new TextDecoder();
  let text = '';
  let first = 1;

  function split(whole: string): string[] {
    const lines = whole.split(whole.includes('\r') ? /\r\n?|\n/ : '\n');
    const long = lines.findIndex((line) => line.length > LIMITS.lineLength);
    if (long >= 0) {
      throw limitError(
        `the line is longer than ${formatCount(LIMITS.lineLength)} characters`,
        'Use a file with one row per line.',
        { file: file.name, place: `line ${first + long}` },
      );
    }
    return lines;
  }

  for await (const { bytes, progress } of contents(file, BLOCK_BYTES)) {
    text += decoder.decode(bytes, { stream: true });
    if (text.length < BLOCK_BYTES) continue;
    // A final CR may be half of a CRLF, so it waits with the unfinished line.
    const held = text.endsWith('\r') ? '\r' : '';
    const lines = split(text.slice(0, text.length - held.length));
    text = lines.pop() + held;
    if (lines.length > 0) yield { lines, first, progress };
    first += lines.length;
  }
  yield { lines: split(text + decoder.decode()), first, progress: 1 };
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
