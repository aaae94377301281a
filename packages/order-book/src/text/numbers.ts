/** Thrown by a parser of one cell, whose caller knows the file and place. It finishes "<the cell> …". */
export class CellFault extends Error {}

/** The remedy for digits that are gone. */
export const USE_THE_ORIGINAL = "Use the vendor's file, not a copy saved by a spreadsheet.";

/**
 * A file's decimal mark. While it is unknown, `1,234` and `1.234` could each be two numbers. Between commas a point
 * is assumed, which settles `1.234` and leaves a quoted `1,234` open.
 */
export type DecimalMark = '.' | ',' | 'assumed point' | undefined;

const PLAIN = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const EITHER_WAY = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;
/** The ways that tools write a cell with no value. */
export const MISSING = /^(nan|null|none|nat?|n\/a|#n\/a|<na>)?$/i;
const GROUPED = {
  '.': /^[+-]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d*)?$/,
  ',': /^[+-]?[1-9]\d{0,2}([.'’\s]\d{3})+(,\d*)?$/,
};

/** A number respelled as JavaScript reads it, or nothing if it is no number under this mark. */
function respell(text: string, mark: '.' | ','): string | undefined {
  let plain = text;
  if (GROUPED[mark].test(text)) plain = text.replace(mark === '.' ? /[,'’\s]/g : /[.'’\s]/g, '');
  if (mark === ',') plain = plain.includes('.') ? '' : plain.replace(',', '.');
  return PLAIN.test(plain) ? plain : undefined;
}

/** Whether a cell is a number under either mark. */
export function isNumber(cell: string): boolean {
  return (respell(cell.trim(), '.') ?? respell(cell.trim(), ',')) !== undefined;
}

/** The mark shown by the first cell that can be read in only one way. */
export function findDecimalMark(rows: string[][], delimiter: string): DecimalMark {
  for (const cells of rows) {
    for (const cell of cells) {
      if (!/[.,]/.test(cell)) continue;
      const byPoint = respell(cell.trim(), '.') !== undefined;
      const byComma = respell(cell.trim(), ',') !== undefined;
      if (byPoint !== byComma) return byPoint ? '.' : ',';
    }
  }
  const hasCommaNumbers = rows.some((cells) => cells.some((cell) => cell.includes(',') && isNumber(cell)));
  return delimiter === ',' && !hasCommaNumbers ? 'assumed point' : undefined;
}

/** A cell's number in JavaScript's spelling, or empty text if the cell stands for no value. */
export function plainNumber(cell: string, mark: DecimalMark): string {
  const text = cell.trim().replace('−', '-');
  if (MISSING.test(text)) return '';
  const known = mark === 'assumed point' ? (text.includes(',') ? undefined : '.') : mark;
  if (known === undefined && EITHER_WAY.test(text)) {
    throw new CellFault(
      'may hold a decimal mark or a thousands mark. Save the file with decimal points and no thousands marks.',
    );
  }
  const plain = known ? respell(text, known) : (respell(text, '.') ?? respell(text, ','));
  if (plain === undefined) throw new CellFault('is not a number. Mend or remove the line.');
  return plain;
}

/** Whether a spreadsheet's scientific form, such as 2.34E+11, shows fewer digits than the whole part has. */
function lostDigits(plain: string): boolean {
  const match = /^[+-]?\d(?:\.(\d*))?E\+?(\d+)$/.exec(plain);
  return match !== null && (match[1] ?? '').length < Number(match[2]);
}

const POWERS_OF_TEN = Array.from({ length: 16 }, (_, exponent) => Number(`1e${exponent}`));

/** Reads the usual cell, up to 15 digits with perhaps a point, exactly. Gives NaN for any other. */
function parseSimple(cell: string, mark: DecimalMark): number {
  if (cell.length > 15) return Number.NaN;
  let digits = 0;
  let decimals = 0;
  for (let index = 0; index < cell.length; index++) {
    const code = cell.charCodeAt(index);
    if (code >= 48 && code <= 57) digits = digits * 10 + (code - 48);
    else if (
      code === 46 &&
      (mark === '.' || mark === 'assumed point') &&
      decimals === 0 &&
      index < cell.length - 1
    ) {
      decimals = cell.length - 1 - index;
    } else return Number.NaN;
  }
  return digits / POWERS_OF_TEN[decimals];
}

/**
 * A cell's number, or NaN if it stands for no value. A magnitude of `placeholder` or more is a vendor's way
 * to write no value, and is known even when rounded.
 */
export function parseNumber(cell: string, mark: DecimalMark, placeholder = Number.POSITIVE_INFINITY): number {
  if (cell === '') return Number.NaN;
  const simple = parseSimple(cell, mark);
  if (simple < placeholder) return simple;
  const plain = plainNumber(cell, mark);
  if (plain === '') return Number.NaN;
  const value = Number(plain);
  if (!Number.isFinite(value)) throw new CellFault('is too large. Mend or remove the line.');
  if (Math.abs(value) >= placeholder) return Number.NaN;
  if (lostDigits(plain)) throw new CellFault(`was rounded when the file was saved. ${USE_THE_ORIGINAL}`);
  return value;
}
