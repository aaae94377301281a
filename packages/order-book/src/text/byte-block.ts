import { NOT_PLAIN, type RowBlock } from '../table/block.ts';
import { Instant } from '../time.ts';
import type { Cells } from './find-cells.ts';
import { MAX_SIMPLE_LENGTH, POWERS_OF_TEN } from './numbers.ts';
import { type TimeUnit, UNIT_DECIMALS } from './times.ts';

const MINUS = 45;
const POINT = 46;
const ZERO = 48;
/** The digits of a count of seconds from 2001 to 2286. */
const SECONDS_DIGITS = 10;
/** How many of a column's different texts are remembered, so that they need not be decoded again. */
const REMEMBERED_TEXTS = 4;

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

/** Converts one column of some cells, as {@link RowBlock.numbers} describes. */
function convertNumbers(
  bytes: Buffer,
  { starts, repeats }: Cells,
  column: number,
  hasPoint: boolean,
  numbers: Float64Array,
): void {
  const count = repeats.length;
  const stride = (starts.length / count) | 0;
  for (let row = 0, index = column; row < count; row++, index += stride) {
    if (column < repeats[row]) {
      numbers[row] = numbers[row - 1];
      continue;
    }
    const end = starts[index + 1] - 1;
    const isNegative = bytes[starts[index]] === MINUS;
    const start = starts[index] + (isNegative ? 1 : 0);
    let digits = 0;
    let decimals = 0;
    let at = start;
    for (; at < end; at++) {
      const digit = bytes[at] - ZERO;
      if (digit >>> 0 <= 9) digits = digits * 10 + digit;
      else if (digit === POINT - ZERO && hasPoint && decimals === 0 && at < end - 1) decimals = end - 1 - at;
      else break;
    }
    if (start === end) numbers[row] = isNegative ? NOT_PLAIN : Number.NaN;
    else if (at < end || end - start > MAX_SIMPLE_LENGTH) numbers[row] = NOT_PLAIN;
    else numbers[row] = (isNegative ? -digits : digits) / POWERS_OF_TEN[decimals];
  }
}

/** The same for {@link RowBlock.times}. */
function convertTimes(
  bytes: Buffer,
  { starts, repeats }: Cells,
  column: number,
  unit: TimeUnit,
  times: BigInt64Array,
): void {
  const count = repeats.length;
  const stride = (starts.length / count) | 0;
  const halves = new Uint32Array(times.buffer, times.byteOffset, 2 * count);
  const length = SECONDS_DIGITS + UNIT_DECIMALS[unit];
  const scale = POWERS_OF_TEN[9 - UNIT_DECIMALS[unit]];
  const time = new Instant();
  for (let row = 0, index = column; row < count; row++, index += stride) {
    if (column < repeats[row]) {
      times[row] = times[row - 1];
      continue;
    }
    const start = starts[index];
    if (starts[index + 1] - 1 - start !== length || (bytes[start] - ZERO - 1) >>> 0 > 7) continue;
    // Ten digits do not fit in the small integers that V8 computes with fastest.
    const upper = readDigits(bytes, start, start + 5);
    const lower = readDigits(bytes, start + 5, start + SECONDS_DIGITS);
    const fraction = readDigits(bytes, start + SECONDS_DIGITS, start + length);
    if ((upper | lower | fraction) < 0) continue;
    time.setSeconds(upper * 1e5 + lower, fraction * scale).store(halves, row);
  }
}

/** How a column is converted: to times in a unit, or to numbers, with whether a point is their decimal mark. */
export type Conversion = TimeUnit | boolean;

const asTimes = ({ buffer, byteOffset, length }: Float64Array): BigInt64Array =>
  new BigInt64Array(buffer, byteOffset, length);

/** Converts a column into zeroed memory, which holds times as their bits. */
export function convertColumn(
  bytes: Buffer,
  cells: Cells,
  column: number,
  how: Conversion,
  into: Float64Array,
): void {
  if (typeof how === 'boolean') convertNumbers(bytes, cells, column, how, into);
  else convertTimes(bytes, cells, column, how, asTimes(into));
}

/** The columns of a file that have been asked for as numbers or times, in that order. Threads convert them ahead of time. */
export class AskedColumns {
  readonly all = new Map<number, Conversion>();
  private readonly places: number[] = [];

  /** A column's place among them, or -1 if it was first asked for in another way. */
  placeOf(column: number, how: Conversion): number {
    if (!this.all.has(column)) this.places[column] = this.all.set(column, how).size - 1;
    return this.all.get(column) === how ? this.places[column] : -1;
  }
}

/** Cells with the first few of the {@link AskedColumns} already converted, one column after another. */
export interface ConvertedCells extends Cells {
  numbers: Float64Array;
}

/** Lines of CSV that need no unquoting. They are read in place, which is several times faster than splitting them. */
export class ByteBlock implements RowBlock {
  readonly count: number;
  readonly repeats: Int32Array;
  private readonly starts: Int32Array;
  /** The number of entries of `starts` per row. */
  private readonly stride: number;

  constructor(
    private readonly bytes: Buffer,
    private readonly cells: Cells & Partial<ConvertedCells>,
    private readonly asked: AskedColumns,
    private readonly firstLine: number,
    readonly progress: number,
  ) {
    const { starts, repeats } = cells;
    this.count = repeats.length;
    this.repeats = repeats;
    this.starts = starts;
    this.stride = starts.length / repeats.length;
  }

  place(row: number): string {
    return `line ${this.firstLine + row}`;
  }

  cell(row: number, column: number): string {
    const index = row * this.stride + column;
    return this.bytes.toString('utf8', this.starts[index], this.starts[index + 1] - 1);
  }

  texts(column: number): string[] {
    const { bytes, starts, repeats, stride, count } = this;
    const texts = new Array<string>(count);
    const remembered: number[] = [];
    let decoded = 0;
    for (let row = 0; row < count; row++) {
      if (column < repeats[row]) {
        texts[row] = texts[row - 1];
        continue;
      }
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
    return this.converted(column, hasPoint);
  }

  times(column: number, unit: TimeUnit): BigInt64Array {
    return asTimes(this.converted(column, unit));
  }

  private converted(column: number, how: Conversion): Float64Array {
    const { cells, count } = this;
    const place = this.asked.placeOf(column, how);
    if (cells.numbers && place >= 0 && place * count < cells.numbers.length)
      return cells.numbers.subarray(place * count, (place + 1) * count);
    const values = new Float64Array(count);
    convertColumn(this.bytes, cells, column, how, values);
    return values;
  }
}
