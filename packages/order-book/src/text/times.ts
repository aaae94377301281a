import { DateTime } from 'luxon';
import { MAX_TIME, SECOND } from '../time.ts';
import { CellError, type DecimalMark, isNumber, MISSING, plainNumber, USE_THE_ORIGINAL } from './numbers.ts';

/** How many decimals of a second each unit of time counts. */
export const UNIT_DECIMALS = { seconds: 0, milliseconds: 3, microseconds: 6, nanoseconds: 9 } as const;

/** The unit of a format's integer times. */
export type TimeUnit = keyof typeof UNIT_DECIMALS;

/** Nanoseconds in each unit. */
export const UNIT_LENGTH = {
  seconds: SECOND,
  milliseconds: 1_000_000n,
  microseconds: 1000n,
  nanoseconds: 1n,
};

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
const MAX_DATE_TIME_LENGTH = 100;
/** Integer times from 2001 to 2255, which need no further checks. */
const STANDARD_COUNT = /^[1-8]\d{9,18}$/;

/** 1990. An earlier time must be in the wrong unit. */
export const MIN_TIME = 631_152_000n * SECOND;

/** A date in any spelling that can be read in only one way, as midnight UTC. */
export function parseDate(text: string): DateTime {
  const dashed = text
    .trim()
    .replace(/[\s,./-]+/g, '-')
    .replace(/-$/, '');
  // In dates written with dots, the month never comes first.
  const formats = text.includes('.') ? DATE_FORMATS : [...DATE_FORMATS, 'M-d-yyyy', 'M-d-yy', 'yy-M-d'];
  const scans = formats
    .map((format) => DateTime.fromFormat(dashed, format, { zone: 'UTC', locale: 'en-US' }))
    .filter((date) => date.isValid);
  if (scans.length === 0) throw new CellError('has no date that can be read. Write it as 2024-07-03.');
  if (scans.some((date) => !date.equals(scans[0]))) {
    throw new CellError(
      'could have the day or the month first. Write the date as 2024-07-03 (in a spreadsheet, the format yyyy-mm-dd).',
    );
  }
  return scans[0];
}

/** Decimals of a second as nanoseconds, rounded. */
export function fractionToNanoseconds(decimals: string): number {
  return Number(decimals.slice(0, 9).padEnd(9, '0')) + (decimals.charAt(9) >= '5' ? 1 : 0);
}

// Caches the last date, because millions of rows share it and parsing it is slow.
let lastDate = { text: '', seconds: 0 };

/** Parses a date and time of day, in UTC unless it has an offset. Returns undefined if there is no time of day. */
export function parseDateTime(text: string): bigint | undefined {
  const match = text.length <= MAX_DATE_TIME_LENGTH && DATE_TIME.exec(text);
  if (!match) return undefined;
  const [, date, hours, minutes, seconds = '0', decimals = '', half, sign, zoneHours, zoneMinutes] = match;
  if (Number(hours) > (half ? 12 : 23) || Number(minutes) > 59 || Number(seconds) > 59) {
    throw new CellError('has an invalid time of day. Write it as 2024-07-03T13:30:00Z.');
  }
  if (date !== lastDate.text) lastDate = { text: date, seconds: parseDate(date).toSeconds() };
  const hour = half ? (Number(hours) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hours);
  const offset = sign ? Number(`${sign}1`) * (Number(zoneHours) * 60 + Number(zoneMinutes ?? 0)) : 0;
  const whole = lastDate.seconds + (hour * 60 + Number(minutes) - offset) * 60 + Number(seconds);
  return BigInt(whole) * SECOND + BigInt(fractionToNanoseconds(decimals));
}

function parseCount(text: string, mark: DecimalMark): bigint {
  if (/^\d{1,30}$/.test(text)) return BigInt(text);
  if (!isNumber(text)) throw new CellError('is not a time with a date. Fix or remove the line.');
  // A time written as a float must still show every digit. findTimeLoss checks whether the digits are the true ones.
  const match = /^(\d{1,30})(?:\.(\d*))?(?:e\+?(\d\d?))?$/i.exec(plainNumber(text, mark));
  const [, whole, decimals = '', exponent = '0'] = match ?? [];
  const shift = Number(exponent);
  if (match && decimals.length >= shift && !/[1-9]/.test(decimals.slice(shift))) {
    return BigInt(whole + decimals.slice(0, shift));
  }
  throw new CellError(`lost its last digits when the file was saved. ${USE_THE_ORIGINAL}`);
}

/**
 * A one-digit placeholder such as 0, time 0 as a date, and Databento's undefined time (2^64 - 1, or -1 if signed).
 */
const NO_TIME = /^(\d([.,]0*)?$|1970-01-01|18446744073709551615$|-1$)/;

/** Whether a cell stands for no time. */
export function isMissingTime(text: string): boolean {
  return NO_TIME.test(text) || MISSING.test(text);
}

/** A cell that holds a count of `unit` since the epoch, or a date and time, as nanoseconds. */
export function parseTime(cell: string, unit: TimeUnit, mark: DecimalMark): bigint {
  if (cell.length === 10 + UNIT_DECIMALS[unit] && STANDARD_COUNT.test(cell))
    return BigInt(cell) * UNIT_LENGTH[unit];
  const text = cell.trim();
  const time =
    (text.includes(':') ? parseDateTime(text) : undefined) ?? parseCount(text, mark) * UNIT_LENGTH[unit];
  if (time < MIN_TIME || time > MAX_TIME) {
    throw new CellError(
      `is not a time between 1990 and 2262. Write it as ${unit} since 1970, or as a date and time.`,
    );
  }
  return time;
}

/** Whether times have the irregular gaps of a real market, so that a pattern in their digits is no coincidence. */
function areIrregular(times: bigint[]): boolean {
  return new Set(times.slice(1).map((time, index) => time - times[index])).size >= 8;
}

/**
 * Whether irregular times are all multiples of `step` nanoseconds, but not of ten times that. Only rounding does
 * that.
 */
export function looksRounded(times: bigint[], step: bigint): boolean {
  const onGrid = (size: bigint): boolean => times.every((time) => time % size === 0n);
  return areIrregular(times) && onGrid(step) && !onGrid(10n * step);
}

/** Whether nanosecond times all look like 64-bit floats, which at this size are 256 apart. */
function passedThroughFloats(cells: string[], times: bigint[]): boolean {
  const areFloats = times.every((time) => BigInt(Number(time)) === time || `${Number(time)}` === `${time}`);
  const spelledAsFloats = cells.every((cell) => /[.,]0*$|e/i.test(cell));
  return areFloats && (spelledAsFloats || (areIrregular(times) && times.some((time) => time % 1000n !== 0n)));
}

/** Describes how a file's first times lost precision when it was saved, if they did. */
export function findTimeLoss(cells: string[], times: bigint[], unit: TimeUnit): string | undefined {
  if (cells[0].includes(':')) return undefined;
  if (UNIT_DECIMALS[unit] >= 6 && looksRounded(times, 10_000n))
    return `the ${unit} were cut to 15 digits when the file was saved`;
  const floated = unit === 'nanoseconds' && passedThroughFloats(cells, times);
  return floated ? 'the nanoseconds were held as floats, and lost their last digits' : undefined;
}
