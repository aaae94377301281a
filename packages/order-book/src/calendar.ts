import { DateTime } from 'luxon';
import { check } from './arguments.ts';
import { Instant } from './time.ts';

/** When a venue's trading day changes. */
export interface Calendar {
  /** An IANA name, such as `America/New_York`. */
  timeZone: string;
  /**
   * For a session that opens the evening before its date: the local hour (16.5 is 16:30) from which rows
   * belong to the next weekday. Without it, the day changes at local midnight.
   */
  eveningStart?: number;
}

/** A trading day. */
export interface TradingDay {
  /** As YYYYMMDD. */
  date: number;
  /** The date is valid from `start` up to, but not including, `end`. */
  start: Instant;
  end: Instant;
}

/** Markets that never close. */
export const UTC: Calendar = { timeZone: 'UTC' };

/** United States equities. */
export const NEW_YORK: Calendar = { timeZone: 'America/New_York' };

/** A date as the number YYYYMMDD. */
export function dateNumber(date: DateTime): number {
  return date.year * 10_000 + date.month * 100 + date.day;
}

function findTradingDay({ timeZone, eveningStart }: Calendar, time: Instant): TradingDay {
  const local = DateTime.fromMillis(Number(time.toBigInt() / 1_000_000n), { zone: timeZone });
  check(
    typeof timeZone === 'string' && local.isValid,
    'timeZone',
    'an IANA name, such as America/New_York',
    timeZone,
  );
  let date = local.startOf('day');
  let end = date.plus({ days: 1 }).startOf('day');
  if (eveningStart !== undefined) {
    const isHour = typeof eveningStart === 'number' && eveningStart > 0 && eveningStart < 24;
    check(isHour, 'eveningStart', 'an hour between 0 and 24', eveningStart);
    const evening = date.set({ hour: Math.floor(eveningStart), minute: Math.round((eveningStart % 1) * 60) });
    if (local < evening) end = evening;
    else date = end;
    if (date.weekday > 5) date = date.plus({ days: 8 - date.weekday });
  }
  const start = new Instant().copy(time);
  return { date: dateNumber(date), start, end: Instant.of(BigInt(end.toMillis()) * 1_000_000n) };
}

/** Caches the latest result, because time zone lookups are slow and thousands of books ask about the same day. */
const latestDays = new WeakMap<Calendar, TradingDay>();

/** Whether a time lies between a day's `start` and `end`. */
export function containsTime(day: TradingDay, time: Instant): boolean {
  return !time.isBefore(day.start) && time.isBefore(day.end);
}

/** The trading day that a time belongs to. */
export function tradingDay(calendar: Calendar, time: Instant): TradingDay {
  const latest = latestDays.get(calendar);
  const day = latest && containsTime(latest, time) ? latest : findTradingDay(calendar, time);
  latestDays.set(calendar, day);
  return day;
}
