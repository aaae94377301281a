import { DateTime } from 'luxon';
import { LAST_TIME, SECOND } from '../time.ts';
import { CellFault, type DecimalMark, isNumber, MISSING, plainNumber, USE_THE_ORIGINAL } from './numbers.ts';

/** What a format's integer times count. */
export type TimeUnit = 'nanoseconds' | 'microseconds';

const DATE_FORMATS = [
  'yyyy-M-d',
  'yyyyMMdd',
  'd-M-yyyy',
  'd-M-yy',
  'd-MMM-yyyy',
  'd-MMMM-yyyy',
  'MMM-d-yyyy',
  'MMMM-d-yyyy',
  'yyyy-MMM-d',
  'd-MMM-yy',
];
const CLOCK = /(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?/;
const ZONE = /(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?/;
const DATE_TIME = new RegExp(`^(.{6,30}?)[t ]\\s*${CLOCK.source}\\s*([ap]m)?\\s*${ZONE.source}$`, 'i');
const LONGEST_DATE_TIME = 100;
/** Counts from 2001 to 2255, which need no further checks. */
const USUAL_COUNT = { nanoseconds: /^[1-8]\d{18}$/, microseconds: /^[1-8]\d{15}$/ };
const EARLIEST = 631_152_000n * SECOND; // 1990: an earlier time is a count of some other unit.

/** A date in any spelling that can be read in only one way, as midnight UTC. */
export function parseDate(text: string): DateTime {
  const dashed = text
    .trim()
    .replace(/[\s,./-]+/g, '-')
    .replace(/-$/, '');
  // Only the day comes first in dates written with dots.
  const formats = text.includes('.') ? DATE_FORMATS : [...DATE_FORMATS, 'M-d-yyyy', 'M-d-yy', 'yy-M-d'];
  const readings = formats
    .map((format) => DateTime.fromFormat(dashed, format, { zone: 'UTC', locale: 'en-US' }))
    .filter((date) => date.isValid);
  if (readings.length === 0) throw new CellFault('has no date that can be read. Write it as 2024-07-03.');
  if (readings.some((date) => !date.equals(readings[0]))) {
    throw new CellFault('could have the day or the month first. Write the date as 2024-07-03.');
  }
  return readings[0];
}

/** Decimals of a second as nanoseconds, rounded. */
export function fractionToNanoseconds(decimals: string): number {
  return Number(decimals.slice(0, 9).padEnd(9, '0')) + (decimals.charAt(9) >= '5' ? 1 : 0);
}

// Rows come by the million with one date, which is slow to read.
let lastDate = { text: '', seconds: 0 };

/** A date with a time of day, in UTC unless it has an offset. Gives nothing if the text has no time of day. */
export function parseDateTime(text: string): bigint | undefined {
  const match = text.length <= LONGEST_DATE_TIME && DATE_TIME.exec(text);
  if (!match) return undefined;
  const [, date, hours, minutes, seconds = '0', decimals = '', half, sign, zoneHours, zoneMinutes] = match;
  if (Number(hours) > (half ? 12 : 23) || Number(minutes) > 59 || Number(seconds) > 59) {
    throw new CellFault('has no such time of day. Write it as 2024-07-03T13:30:00Z.');
  }
  if (date !== lastDate.text) lastDate = { text: date, seconds: parseDate(date).toSeconds() };
  const hour = half ? (Number(hours) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hours);
  const offset = sign ? Number(`${sign}1`) * (Number(zoneHours) * 60 + Number(zoneMinutes ?? 0)) : 0;
  const whole = lastDate.seconds + (hour * 60 + Number(minutes) - offset) * 60 + Number(seconds);
  return BigInt(whole) * SECOND + BigInt(fractionToNanoseconds(decimals));
}

function parseCount(text: string, mark: DecimalMark): bigint {
  if (/^\d{1,30}$/.test(text)) return BigInt(text);
  if (!isNumber(text)) throw new CellFault('is not a time with a date. Mend or remove the line.');
  // Written as a float, a count must still show every digit. Whether they are its own is for findTimeLoss.
  const match = /^(\d{1,30})(?:\.(\d*))?(?:e\+?(\d\d?))?$/i.exec(plainNumber(text, mark));
  const [, whole, decimals = '', exponent = '0'] = match ?? [];
  const shift = Number(exponent);
  if (match && decimals.length >= shift && !/[1-9]/.test(decimals.slice(shift))) {
    return BigInt(whole + decimals.slice(0, shift));
  }
  throw new CellFault(`lost its last digits when the file was saved. ${USE_THE_ORIGINAL}`);
}

/** A placeholder such as 0, the same as a date, and Databento's undefined time, 2^64 - 1, unsigned or signed. */
const NO_TIME = /^(\d([.,]0*)?$|1970-01-01|18446744073709551615$|-1$)/;

/** Whether a cell stands for no time. */
export function isMissingTime(text: string): boolean {
  return NO_TIME.test(text) || MISSING.test(text);
}

/** A cell that holds a count of `unit` since the epoch, or a date and time, as nanoseconds. */
export function parseTime(cell: string, unit: TimeUnit, mark: DecimalMark): bigint {
  if (USUAL_COUNT[unit].test(cell)) return unit === 'microseconds' ? BigInt(cell) * 1000n : BigInt(cell);
  const text = cell.trim();
  const time =
    (text.includes(':') ? parseDateTime(text) : undefined) ??
    parseCount(text, mark) * (unit === 'microseconds' ? 1000n : 1n);
  if (time < EARLIEST || time > LAST_TIME) {
    throw new CellFault(`is no time between 1990 and 2262. Give ${unit} since 1970, or a date and time.`);
  }
  return time;
}

/** Whether times come at the uneven gaps of a real market, so that a pattern in their digits is no chance. */
function areUneven(times: bigint[]): boolean {
  return new Set(times.slice(1).map((time, index) => time - times[index])).size >= 8;
}

/** Whether uneven times all fall on a grid of `step` nanoseconds, and no coarser one. Only rounding does that. */
export function looksRounded(times: bigint[], step: bigint): boolean {
  const onGrid = (size: bigint): boolean => times.every((time) => time % size === 0n);
  return areUneven(times) && onGrid(step) && !onGrid(10n * step);
}

/** Whether counts of nanoseconds are all what a 64-bit float holds or prints, which is steps of 256. */
function passedThroughFloats(cells: string[], times: bigint[]): boolean {
  const areFloats = times.every((time) => BigInt(Number(time)) === time || `${Number(time)}` === `${time}`);
  const spelledAsFloats = cells.every((cell) => /[.,]0*$|e/i.test(cell));
  return areFloats && (spelledAsFloats || (areUneven(times) && times.some((time) => time % 1000n !== 0n)));
}

/** Says how a file's first times show that saving cut them short, if they do. */
export function findTimeLoss(cells: string[], times: bigint[], unit: TimeUnit): string | undefined {
  if (cells[0].includes(':')) return undefined;
  if (looksRounded(times, 10_000n)) return `the ${unit} were cut to 15 digits when the file was saved`;
  const floated = unit === 'nanoseconds' && passedThroughFloats(cells, times);
  return floated ? 'the nanoseconds were held as floats, and lost their last digits' : undefined;
}
