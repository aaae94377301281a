/** Thrown by a cell's parser. Its message completes "<column> <cell> …", and the caller adds the file and line. */
export class CellError extends Error {}

/** The advice for a file that has lost digits. */
export const USE_THE_ORIGINAL = "Use the vendor's file, not a copy saved by a spreadsheet.";

/**
 * A file's decimal mark. While it is unknown, `1,234` and `1.234` are both ambiguous. In a comma-separated file a
 * point is assumed, which settles `1.234` but leaves a quoted `1,234` ambiguous.
 */
export type DecimalMark = '.' | ',' | 'assumed point' | undefined;

const PLAIN = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const AMBIGUOUS = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;
/** The ways that tools write a cell with no value. */
export const MISSING = /^(nan|null|none|nat?|n\/a|#n\/a|<na>)?$/i;
const GROUPED = {
  '.': /^[+-]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d*)?$/,
  ',': /^[+-]?[1-9]\d{0,2}([.'’\s]\d{3})+(,\d*)?$/,
};

/** Rewrites a number in JavaScript's syntax. Returns undefined if the text is not a number with this decimal mark. */
function normalizeNumber(text: string, mark: '.' | ','): string | undefined {
  let plain = text;
  if (GROUPED[mark].test(text)) plain = text.replace(mark === '.' ? /[,'’\s]/g : /[.'’\s]/g, '');
  if (mark === ',') plain = plain.includes('.') ? '' : plain.replace(',', '.');
  return PLAIN.test(plain) ? plain : undefined;
}

/** Whether a cell is a number under either mark. */
export function isNumber(cell: string): boolean {
  return (normalizeNumber(cell.trim(), '.') ?? normalizeNumber(cell.trim(), ',')) !== undefined;
}

/** Whether a cell is true or false. */
export function isBoolean(text: string): boolean {
  return /^(true|false)$/i.test(text);
}

/** Whether a point can be read as the decimal mark. */
export function isPoint(mark: DecimalMark): boolean {
  return mark === '.' || mark === 'assumed point';
}

/** Finds the decimal mark from the first cell that can be read in only one way. */
export function findDecimalMark(cells: Iterable<string>, delimiter: string): DecimalMark {
  let hasCommaNumbers = false;
  for (const cell of cells) {
    if (!/[.,]/.test(cell)) continue;
    const byPoint = normalizeNumber(cell.trim(), '.') !== undefined;
    const byComma = normalizeNumber(cell.trim(), ',') !== undefined;
    if (byPoint !== byComma) return byPoint ? '.' : ',';
    hasCommaNumbers ||= byComma && cell.includes(',');
  }
  return delimiter === ',' && !hasCommaNumbers ? 'assumed point' : undefined;
}

/** Returns a cell's number in JavaScript's syntax, or '' if the cell stands for no value. */
export function plainNumber(cell: string, mark: DecimalMark): string {
  const text = cell.trim().replace('−', '-');
  if (MISSING.test(text)) return '';
  const known = mark === 'assumed point' ? (text.includes(',') ? undefined : '.') : mark;
  if (known === undefined && AMBIGUOUS.test(text)) {
    throw new CellError(
      'is ambiguous: it may hold a decimal mark or a thousands mark. Save the file with decimal points and no thousands separators.',
    );
  }
  const plain = known
    ? normalizeNumber(text, known)
    : (normalizeNumber(text, '.') ?? normalizeNumber(text, ','));
  if (plain === undefined) throw new CellError('is not a number. Fix or remove the line.');
  return plain;
}

/** Whether a spreadsheet's scientific form, such as 2.34E+11, shows fewer digits than the whole part has. */
function lostDigits(plain: string): boolean {
  const match = /^[+-]?\d(?:\.(\d*))?E\+?(\d+)$/.exec(plain);
  return match !== null && (match[1] ?? '').length < Number(match[2]);
}

/** A double holds any number of this many digits exactly. */
export const MAX_SIMPLE_LENGTH = 15;

/** Each is exact. */
export const POWERS_OF_TEN = Array.from({ length: 16 }, (_, exponent) => Number(`1e${exponent}`));

/** The fast path: reads up to 15 digits with an optional point, exactly. Returns NaN for anything else. */
export function parseSimple(cell: string, hasPoint: boolean): number {
  if (cell.length > MAX_SIMPLE_LENGTH) return Number.NaN;
  let digits = 0;
  let decimals = 0;
  for (let index = 0; index < cell.length; index++) {
    const code = cell.charCodeAt(index);
    if (code >= 48 && code <= 57) digits = digits * 10 + (code - 48);
    else if (code === 46 && hasPoint && decimals === 0 && index < cell.length - 1) {
      decimals = cell.length - 1 - index;
    } else return Number.NaN;
  }
  return digits / POWERS_OF_TEN[decimals];
}

/**
 * Returns a cell's number, or NaN if it stands for no value. Vendors write a huge number for no value, so any
 * magnitude from `placeholder` up counts as none, even if it was rounded.
 */
export function parseNumber(cell: string, mark: DecimalMark, placeholder = Number.POSITIVE_INFINITY): number {
  if (cell === '') return Number.NaN;
  const simple = parseSimple(cell, isPoint(mark));
  if (simple < placeholder) return simple;
  const plain = plainNumber(cell, mark);
  if (plain === '') return Number.NaN;
  const value = Number(plain);
  if (!Number.isFinite(value)) throw new CellError('is too large. Fix or remove the line.');
  if (Math.abs(value) >= placeholder) return Number.NaN;
  if (lostDigits(plain)) throw new CellError(`was rounded when the file was saved. ${USE_THE_ORIGINAL}`);
  return value;
}
