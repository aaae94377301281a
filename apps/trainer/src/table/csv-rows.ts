// Writes rows of CSV straight into bytes. Making a string of each cell takes ten times as long.
import type { Batch, ColumnArrays, ColumnGroup } from './table.ts';

const [COMMA, NEWLINE, POINT, MINUS, COLON, ZERO, UTC] = Buffer.from(',\n.-:0Z');
const POWERS = Array.from({ length: 17 }, (_, power) => Number(`1e${power}`));
const NANOSECONDS_PER_DAY = 86_400e9;
const PROBABILITY_DECIMALS = 6;
/** These many tell all 32-bit floats apart. */
const FLOAT_DIGITS = 9;
/** The longest cell that is not text, with its comma. */
const MAX_CELL_BYTES = 31;

/** Writes a row's cells at a position, each with a comma after it, and gives the next position. */
type WriteCells = (out: Uint8Array, at: number, row: number) => number;

function writeAscii(out: Uint8Array, at: number, text: string): number {
  for (let index = 0; index < text.length; index++) out[at + index] = text.charCodeAt(index);
  return at + text.length;
}

/** A whole number under 2^31, with leading zeros up to `width`. */
function writeDigits(out: Uint8Array, at: number, value: number, width: number): number {
  for (let place = at + width - 1, rest = value | 0; place >= at; place--) {
    const tens = (rest / 10) | 0;
    out[place] = ZERO + rest - 10 * tens;
    rest = tens;
  }
  return at + width;
}

/** `digits` with a point before the last `decimals` of them. */
function writeFixed(out: Uint8Array, at: number, digits: number, decimals: number): number {
  const whole = Math.floor(digits / POWERS[decimals]);
  let width = 1;
  while (whole >= POWERS[width]) width++;
  const point = writeDigits(out, at, whole, width);
  if (decimals === 0) return point;
  out[point] = POINT;
  return writeDigits(out, point + 1, digits - whole * POWERS[decimals], decimals);
}

function writeFloat(out: Uint8Array, at: number, value: number): number {
  if (value === 0) return writeDigits(out, at, 0, 1);
  let decimals = FLOAT_DIGITS - 1 - Math.floor(Math.log10(Math.abs(value)));
  if (!(decimals >= 0 && decimals < POWERS.length))
    return writeAscii(out, at, value.toExponential(FLOAT_DIGITS - 1));
  let digits = Math.round(Math.abs(value) * POWERS[decimals]) | 0;
  for (; decimals > 0 && digits % 10 === 0; decimals--) digits /= 10;
  out[at] = MINUS;
  return writeFixed(out, value < 0 ? at + 1 : at, digits, decimals);
}

function timeCells(times: BigInt64Array): WriteCells {
  const halves = new Uint32Array(times.buffer, times.byteOffset, 2 * times.length);
  // Times are measured from the last midnight that was seen, so that few rows need a BigInt or a Date.
  let [midnightHigh, midnightLow, date] = [Number.NaN, 0, ''];
  return (out, at, row) => {
    let nanoseconds = (halves[2 * row + 1] - midnightHigh) * 2 ** 32 + (halves[2 * row] - midnightLow);
    if (!(nanoseconds >= 0 && nanoseconds < NANOSECONDS_PER_DAY)) {
      nanoseconds = Number(times[row] % BigInt(NANOSECONDS_PER_DAY));
      const midnight = times[row] - BigInt(nanoseconds);
      [midnightHigh, midnightLow] = [Number(midnight >> 32n), Number(midnight & 0xffffffffn)];
      date = new Date(Number(midnight / 1_000_000n)).toISOString().slice(0, 'YYYY-MM-DDT'.length);
    }
    const seconds = Math.floor(nanoseconds / 1e9) | 0;
    let next = writeDigits(out, writeAscii(out, at, date), seconds / 3600, 2);
    out[next] = COLON;
    next = writeDigits(out, next + 1, ((seconds / 60) | 0) % 60, 2);
    out[next] = COLON;
    next = writeDigits(out, next + 1, seconds % 60, 2);
    out[next] = POINT;
    next = writeDigits(out, next + 1, nanoseconds - seconds * 1e9, 9);
    out[next] = UTC;
    out[next + 1] = COMMA;
    return next + 2;
  };
}

function textCells(indices: ArrayLike<number>, labels: readonly Uint8Array[]): WriteCells {
  return (out, at, row) => {
    const label = labels[indices[row]];
    for (let index = 0; index < label.length; index++) out[at + index] = label[index];
    out[at + label.length] = COMMA;
    return at + label.length + 1;
  };
}

function floatCells(values: Float32Array, width: number, areProbabilities: boolean): WriteCells {
  return (out, at, row) => {
    let next = at;
    for (let index = row * width; index < (row + 1) * width; index++) {
      const value = values[index];
      if (!Number.isNaN(value)) {
        next = areProbabilities
          ? writeFixed(out, next, Math.round(value * POWERS[PROBABILITY_DECIMALS]), PROBABILITY_DECIMALS)
          : writeFloat(out, next, value);
      }
      out[next++] = COMMA;
    }
    return next;
  };
}

function numberCells(values: ArrayLike<number>, width: number): WriteCells {
  // Prices and positions mostly repeat the row before.
  const latest = new Float64Array(width).fill(Number.NaN);
  const texts: string[] = new Array(width).fill('');
  return (out, at, row) => {
    let next = at;
    for (let column = 0; column < width; column++) {
      const value = values[row * width + column];
      if (value !== latest[column]) {
        latest[column] = value;
        texts[column] = Number.isNaN(value) ? '' : String(value);
      }
      next = writeAscii(out, next, texts[column]);
      out[next++] = COMMA;
    }
    return next;
  };
}

/** Makes the function that turns a batch into lines, in spare memory if it is given enough. Each of the groups' `labels` must be CSV already. */
export function csvEncoder(
  groups: readonly ColumnGroup[],
): (batch: Batch, spare?: ArrayBuffer) => Uint8Array {
  const labels = groups.map(({ type, labels = [] }) =>
    (type === 'boolean' ? [['false'], ['true']] : labels).map((cells) => Buffer.from(cells.join())),
  );
  const maxRowBytes = groups.reduce(
    (bytes, { names }, group) =>
      bytes +
      labels[group].reduce((max, { length }) => Math.max(max, length + 1), MAX_CELL_BYTES * names.length),
    0,
  );
  const cellsOf = (values: ColumnArrays[keyof ColumnArrays], group: number): WriteCells => {
    const { type, names } = groups[group];
    if (values instanceof BigInt64Array) return timeCells(values);
    if (values instanceof Float32Array) return floatCells(values, names.length, type === 'probability');
    if (values instanceof Uint8Array || type === 'text') return textCells(values, labels[group]);
    return numberCells(values, names.length);
  };
  return ({ rows, values }, spare) => {
    const writers = values.map(cellsOf);
    const size = rows * maxRowBytes;
    const out = new Uint8Array(spare && spare.byteLength >= size ? spare : new ArrayBuffer(size));
    let at = 0;
    for (let row = 0; row < rows; row++) {
      for (const write of writers) at = write(out, at, row);
      out[at - 1] = NEWLINE;
    }
    return out.subarray(0, at);
  };
}
