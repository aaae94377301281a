import type { RowReader } from '../../table/row-reader.ts';
import { CellError, isNumber, plainNumber } from '../../text/numbers.ts';
import {
  isMissingTime,
  MIN_TIME,
  parseDate,
  parseDateTime,
  type TimeUnit,
  UNIT_DECIMALS,
  UNIT_LENGTH,
} from '../../text/times.ts';
import { MAX_TIME, SECOND } from '../../time.ts';
import { findZone, LocalClock } from './local-time.ts';
import { howToMap, type TableOptions, TIME_UNITS } from './options.ts';

/** 2100. The units are a thousand times apart, so at most one puts a count between 1990 and this. */
const MAX_USUAL_TIME = 4_102_444_800n * SECOND;
const DAY = 86_400n * SECOND;
const TIME_OF_DAY = /^\d\d?:\d\d/;
const OFFSET = /(z|utc|gmt|[+-]\d\d:?(\d\d)?)$/i;
const ASK_FOR_DATE = `Add the date to the times, or name its column with ${howToMap('date')}.`;

/** Times such as 20240703133000 or 20240703133000250, which as counts would lie after the year 2500. */
const COMPACT = /^((?:19|20)\d\d[01]\d[0-3]\d)([0-2]\d)([0-5]\d)([0-5]\d)(?:\.?(\d{3})|\.(\d+))?$/;
/** kdb+ writes 2024.07.03D13:30:00, and FIX 20240703-13:30:00. */
const OTHER_SEPARATOR = /^(\d{4}\.?\d\d\.?\d\d)[D-](?=\d\d:)/;

function withUsualSeparators(text: string): string {
  if (text[4] === '-' && !text.endsWith('.')) return text;
  return text.replace(OTHER_SEPARATOR, '$1 ').replace(COMPACT, '$1 $2:$3:$4.$5$6').replace(/\.$/, '');
}

/** A number of some unit as nanoseconds, exactly. */
function toNanoseconds(plain: string, unit: TimeUnit): bigint {
  const match = /^\+?(\d{0,30})(?:\.(\d*))?(?:e([+-]?\d\d?))?$/i.exec(plain);
  if (!match || plain === '') throw new CellError('is not a time. Fix or remove the line.');
  const [, whole, decimals = '', exponent = '0'] = match;
  if (decimals.length < Number(exponent))
    throw new CellError('lost its last digits when the file was saved. Save the times in full.');
  const digits = Math.max(0, Number(exponent) + 9 - UNIT_DECIMALS[unit] + whole.length);
  return BigInt((whole + decimals).padEnd(digits, '0').slice(0, digits));
}

/** The unit in which a number is a recent time since 1970. */
function findUsualUnit(plain: string): TimeUnit | undefined {
  return Object.values(TIME_UNITS).find((unit) => {
    const time = toNanoseconds(plain, unit);
    return time >= MIN_TIME && time < MAX_USUAL_TIME;
  });
}

/** A column of times in a user's own table. Its first time alone settles how all are read. */
export class TimeColumn {
  /** Dates with times of day, counts since 1970, or times within the day that another column gives. */
  private style: 'date-time' | 'count' | 'time-of-day' | 'count-in-day' | undefined;
  private unit: TimeUnit = 'nanoseconds';
  /** Counts may lie before 1990 only if the user gave their unit, and they started there. */
  private earliest = 0n;
  /** Whether a time that the file holds as a timestamp is a local one. */
  private isLocal = false;
  private readonly clock: LocalClock | undefined;
  private lastDate = { text: '', midnight: 0n };

  constructor(
    private readonly reader: RowReader,
    private readonly column: number,
    /** The column that has the date, or the date itself, if there is one. */
    private readonly date: number | string | undefined,
    private readonly options: Pick<TableOptions, 'timeUnit' | 'timeZone'>,
  ) {
    const zone = findZone(options.timeZone ?? '');
    this.clock = zone && new LocalClock(zone);
  }

  /** The current row's time. */
  read(): bigint {
    const plain = this.plainTime();
    if (plain !== 0n && !this.isLocal) return plain;
    return this.reader.attempt(this.column, () => (plain === 0n ? this.parse() : this.toUtc(plain)));
  }

  /** The same, or 0 if the cell stands for no time. */
  readOptional(): bigint {
    return this.plainTime() === 0n && isMissingTime(this.reader.text(this.column)) ? 0n : this.read();
  }

  private plainTime(): bigint {
    return this.style === 'count' || this.style === 'date-time'
      ? this.reader.plainTime(this.column, this.unit)
      : 0n;
  }

  private parse(): bigint {
    const text = this.reader.text(this.column);
    if (text === '') throw new CellError('is empty. Fix or remove the line.');
    this.style ??= this.findStyle(text);
    const time = this.style.startsWith('count') ? this.parseCount(text) : this.parseClock(text);
    if (time < this.earliest || time > MAX_TIME)
      throw new CellError(
        "is not a time between 1990 and 2262 when it is read like the first row's. Fix or remove the line.",
      );
    return time;
  }

  private findStyle(text: string): NonNullable<TimeColumn['style']> {
    if (TIME_OF_DAY.test(text)) {
      if (this.date === undefined) throw new CellError(`has no date. ${ASK_FOR_DATE}`);
      return 'time-of-day';
    }
    if (!isNumber(text) || COMPACT.test(text)) {
      this.isLocal = !OFFSET.test(text);
      this.earliest = MIN_TIME;
      return 'date-time';
    }
    const plain = plainNumber(text, this.reader.mark);
    const usual = findUsualUnit(plain);
    const given = this.options.timeUnit && TIME_UNITS[this.options.timeUnit];
    const unit = given ?? usual;
    if (!unit) {
      throw new CellError(
        'is not a recent time since 1970 in any unit. If it counts seconds or their parts from another start, give ' +
          "its unit with --time-unit (the setting table.timeUnit). If it is hhmmss or a spreadsheet's count of days, " +
          'save it as text, such as 2024-07-03 13:30:00.250.',
      );
    }
    this.unit = unit;
    if (unit !== usual && this.date !== undefined) return 'count-in-day';
    if (usual && unit !== usual)
      throw new CellError(`looks like ${usual} since 1970, not ${unit}. Correct the unit.`);
    if (usual) this.earliest = MIN_TIME;
    return 'count';
  }

  private parseCount(text: string): bigint {
    const count = toNanoseconds(plainNumber(text, this.reader.mark), this.unit);
    if (this.style === 'count') return count;
    if (count >= DAY) throw new CellError(`is more than a day's ${this.unit}. Check the unit.`);
    return this.toUtc(this.midnight() + count);
  }

  private parseClock(text: string): bigint {
    const isInDay = this.style === 'time-of-day';
    const time = parseDateTime(isInDay ? `1970-01-01 ${text}` : withUsualSeparators(text));
    if (time === undefined)
      throw new CellError('is not a date with a time of day. Write it as 2024-07-03T13:30:00Z.');
    const dated = isInDay ? this.midnight() + time : time;
    return OFFSET.test(text) ? dated : this.toUtc(dated);
  }

  private midnight(): bigint {
    const column = typeof this.date === 'number' ? this.date : this.column;
    const text = typeof this.date === 'string' ? this.date : this.reader.text(column);
    if (text !== this.lastDate.text || text === '') {
      const date = this.reader.parse(column, () => parseDate(text.replace(/[t ]00:00[\d:.]*z?$/i, '')));
      this.lastDate = { text, midnight: BigInt(date.toMillis()) * UNIT_LENGTH.milliseconds };
    }
    return this.lastDate.midnight;
  }

  private toUtc(local: bigint): bigint {
    if (this.clock) return this.clock.toUtc(local);
    throw new CellError(
      'has no time zone. Give it with --time-zone (the setting table.timeZone), such as UTC or America/New_York.',
    );
  }
}
