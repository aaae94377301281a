const LINE_FEED = 10;
const CARRIAGE_RETURN = 13;
const QUOTE = 34;
const ZERO = 48;

/** Where the cells of some lines are. */
export interface Cells {
  /** Where each cell starts, with one more entry per row for the end of its last cell. */
  starts: Int32Array;
  /** How many of each row's first cells equal those of the row before. Market data repeats a lot. */
  repeats: Int32Array;
}

let scratch: Cells = { starts: new Int32Array(0), repeats: new Int32Array(0) };

/** How many bytes are the same at two places, counted in fours, and at most `limit`. */
function commonLength(view: DataView, first: number, second: number, limit: number): number {
  let length = 0;
  while (length + 4 <= limit && view.getInt32(first + length, true) === view.getInt32(second + length, true))
    length += 4;
  return length;
}

function hasLeadingDigit(bytes: Buffer, starts: Int32Array, first: number, width: number): boolean {
  for (let index = first; index < first + width; index++)
    if ((bytes[starts[index]] - ZERO) >>> 0 <= 9) return true;
  return false;
}

/**
 * Finds the cells of whole lines. Returns undefined unless every line has `width` unquoted cells, of which one starts
 * with a digit. That rules out empty rows and most headers.
 */
export function findCells(bytes: Buffer, delimiter: number, width: number): Cells | undefined {
  const { length } = bytes;
  if (scratch.repeats.length < length)
    scratch = { starts: new Int32Array(4 * length + 2), repeats: new Int32Array(2 * length) };
  const { starts, repeats } = scratch;
  const view = new DataView(bytes.buffer, bytes.byteOffset, length);
  let rows = 0;
  let count = 0;
  for (let at = 0; at < length; at++) {
    const first = count;
    starts[count++] = at;
    if (rows > 0) {
      const above = first - width - 1;
      const shift = at - starts[above];
      const same = commonLength(
        view,
        at,
        starts[above],
        Math.min(starts[first - 2] - starts[above] + 3, length - at),
      );
      const end = starts[above] + same;
      for (let index = above + 1; index < first - 1 && starts[index] <= end; index++)
        starts[count++] = starts[index] + shift;
      at = starts[count - 1];
    }
    repeats[rows++] = count - first - 1;
    for (; at < length; at++) {
      const byte = bytes[at];
      if (byte === delimiter) starts[count++] = at + 1;
      else if (byte <= QUOTE && (byte === LINE_FEED || byte === CARRIAGE_RETURN || byte === QUOTE)) break;
    }
    if (at === length || count - first !== width || !hasLeadingDigit(bytes, starts, first, width))
      return undefined;
    starts[count++] = at + 1;
    if (bytes[at] === CARRIAGE_RETURN) at++;
    if (bytes[at] !== LINE_FEED) return undefined;
  }
  return { starts: starts.slice(0, count), repeats: repeats.slice(0, rows) };
}
