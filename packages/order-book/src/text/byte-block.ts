import { NOT_PLAIN, type RowBlock } from '../table/block.ts';
import { Instant } from '../time.ts';
import { MAX_SIMPLE_LENGTH, POWERS_OF_TEN } from './numbers.ts';
import { type TimeUnit, UNIT_DECIMALS } from './times.ts';

const LINE_FEED = 10;
const CARRIAGE_RETURN = 13;
const QUOTE = 34;
const MINUS = 45;
const POINT = 46;
const ZERO = 48;
/** The digits of a count of seconds from 2001 to 2286. */
const SECONDS_DIGITS = 10;
/** How many of a column's different texts are remembered, so that they need not be decoded again. */
const REMEMBERED_TEXTS = 4;

let scratch = new Int32Array(0);

/** Reads digits as a number, or returns -1 if there is anything else. */
function readDigits(bytes: Buffer, start: number, end: number): number {
  let value = 0;
  for (let at = start; at < end; at++) {
    const digit = bytes[at] - ZERO;
    if (digit >>> 0 > 9) return -1;
    value = value * 10 + digit;
  }
  return value;
}

function areEqual(bytes: Buffer, first: number, second: number, length: number): boolean {
  for (let at = length - 1; at >= 0; at--) if (bytes[first + at] !== bytes[second + at]) return false;
  return true;
}

/**
 * Finds where each cell starts, with one more entry per row for the end of its last cell. Returns undefined if there
 * is a quote, a lone carriage return, or a line of another width.
 */
function findCells(bytes: Buffer, delimiter: number, width: number): Int32Array | undefined {
  if (scratch.length < 2 * bytes.length + 2) scratch = new Int32Array(4 * bytes.length + 2);
  const starts = scratch;
  let count = 1;
  let rowEnd = width;
  starts[0] = 0;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === delimiter) starts[count++] = at + 1;
    else if (byte <= QUOTE) {
      if (byte === LINE_FEED || byte === CARRIAGE_RETURN) {
        if (count !== rowEnd) return undefined;
        starts[count++] = at + 1;
        if (byte === CARRIAGE_RETURN && bytes[++at] !== LINE_FEED) return undefined;
        starts[count++] = at + 1;
        rowEnd += width + 1;
      } else if (byte === QUOTE) return undefined;
    }
  }
  return starts[count - 1] === bytes.length && count + width - 1 === rowEnd
    ? starts.slice(0, count - 1)
    : undefined;
}

/** Lines of CSV that need no unquoting. They are read in place, which is several times faster than splitting them. */
export class ByteBlock implements RowBlock {
  readonly count: number;

  private constructor(
    private readonly bytes: Buffer,
    private readonly starts: Int32Array,
    /** The number of entries of `starts` per row. */
    private readonly stride: number,
    private readonly firstLine: number,
    readonly progress: number,
  ) {
    this.count = starts.length / stride;
  }

  /**
   * Returns undefined unless every line has `width` unquoted cells, of which one starts with a digit. That rules
   * out empty rows and most headers.
   */
  static of(
    bytes: Buffer,
    delimiter: string,
    width: number,
    firstLine: number,
    progress: number,
  ): ByteBlock | undefined {
    const starts = findCells(bytes, delimiter.charCodeAt(0), width);
    if (!starts?.length) return undefined;
    for (let row = 0; row < starts.length; row += width + 1) {
      let column = 0;
      while (column < width && (bytes[starts[row + column]] - ZERO) >>> 0 > 9) column++;
      if (column === width) return undefined;
    }
    return new ByteBlock(bytes, starts, width + 1, firstLine, progress);
  }

  place(row: number): string {
    return `line ${this.firstLine + row}`;
  }

  cell(row: number, column: number): string {
    const index = row * this.stride + column;
    return this.bytes.toString('utf8', this.starts[index], this.starts[index + 1] - 1);
  }

  texts(column: number): string[] {
    const { bytes, starts, stride, count } = this;
    const texts = new Array<string>(count);
    const remembered: number[] = [];
    let decoded = 0;
    for (let row = 0; row < count; row++) {
      const start = starts[row * stride + column];
      const length = starts[row * stride + column + 1] - 1 - start;
      let same = -1;
      for (let index = 0; index < remembered.length && same < 0; index++) {
        const other = remembered[index] * stride + column;
        if (starts[other + 1] - 1 - starts[other] === length && areEqual(bytes, start, starts[other], length))
          same = remembered[index];
      }
      if (same < 0) remembered[decoded++ % REMEMBERED_TEXTS] = row;
      texts[row] = same < 0 ? this.cell(row, column).trim() : texts[same];
    }
    return texts;
  }

  numbers(column: number, hasPoint: boolean): Float64Array {
    const { bytes, starts, stride, count } = this;
    const numbers = new Float64Array(count);
    for (let row = 0, index = column; row < count; row++, index += stride) {
      const end = starts[index + 1] - 1;
      const isNegative = bytes[starts[index]] === MINUS;
      const start = starts[index] + (isNegative ? 1 : 0);
      let digits = 0;
      let decimals = 0;
      let at = start;
      for (; at < end; at++) {
        const digit = bytes[at] - ZERO;
        if (digit >>> 0 <= 9) digits = digits * 10 + digit;
        else if (digit === POINT - ZERO && hasPoint && decimals === 0 && at < end - 1)
          decimals = end - 1 - at;
        else break;
      }
      if (start === end) numbers[row] = isNegative ? NOT_PLAIN : Number.NaN;
      else if (at < end || end - start > MAX_SIMPLE_LENGTH) numbers[row] = NOT_PLAIN;
      else numbers[row] = (isNegative ? -digits : digits) / POWERS_OF_TEN[decimals];
    }
    return numbers;
  }

  times(column: number, unit: TimeUnit): BigInt64Array {
    const { bytes, starts, stride, count } = this;
    const times = new BigInt64Array(count);
    const halves = new Uint32Array(times.buffer);
    const length = SECONDS_DIGITS + UNIT_DECIMALS[unit];
    const scale = POWERS_OF_TEN[9 - UNIT_DECIMALS[unit]];
    const time = new Instant();
    for (let row = 0, index = column; row < count; row++, index += stride) {
      const start = starts[index];
      if (starts[index + 1] - 1 - start !== length || (bytes[start] - ZERO - 1) >>> 0 > 7) continue;
      // Ten digits do not fit in the small integers that V8 computes with fastest.
      const upper = readDigits(bytes, start, start + 5);
      const lower = readDigits(bytes, start + 5, start + SECONDS_DIGITS);
      const fraction = readDigits(bytes, start + SECONDS_DIGITS, start + length);
      if ((upper | lower | fraction) >= 0)
        time.setSeconds(upper * 1e5 + lower, fraction * scale).store(halves, row);
    }
    return times;
  }
}
