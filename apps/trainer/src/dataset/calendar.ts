import type { Survey } from '@warpline/order-book';
import { firstWhere } from '../stats/search.ts';
import type { SeriesDay } from './chunk-notes.ts';

const SUNDAY = 0;
const SATURDAY = 6;

function weekdayOf(day: number): number {
  return new Date(
    Date.UTC(Math.floor(day / 10_000), (Math.floor(day / 100) % 100) - 1, day % 100),
  ).getUTCDay();
}

/**
 * How many days a year a market trades, given its trading days as YYYYMMDD and the files that it came from. Tardis,
 * Bybit and Binance have markets that never close, whichever days were downloaded.
 */
export function tradingDaysPerYear(days: readonly number[], files: Survey['files']): number {
  const weekdays = new Set(days.map(weekdayOf));
  const neverCloses = files.every(({ format }) => /^(tardis|bybit|binance)/.test(format));
  if (neverCloses || weekdays.has(SATURDAY)) return 365;
  return weekdays.has(SUNDAY) ? 313 : 252;
}

/** When a trading day's snapshots begin and end, in any book: `from` is included and `to` is not. */
interface DayTimes {
  from: bigint;
  to: bigint;
}

/** The trading day of every snapshot, kept as the rows at which it changes. */
export class TradingCalendar {
  /** By day, as YYYYMMDD. */
  readonly times = new Map<number, DayTimes>();
  readonly #changes: { readonly row: number; readonly day: number }[][];
  readonly #daysOfBooks: Set<number>[];

  constructor(private readonly survey: Survey) {
    this.#changes = survey.series.map(() => []);
    this.#daysOfBooks = survey.books.map(() => new Set());
  }

  /** Takes in a series' days. */
  add(series: number, days: readonly SeriesDay[]): void {
    const { start, book } = this.survey.series[series];
    for (const { day, offset, firstTime, lastTime } of days) {
      this.#changes[series].push({ row: start + offset, day });
      this.#daysOfBooks[book].add(day);
      this.#include(day, firstTime);
      this.#include(day, lastTime);
    }
  }

  /** The trading days of some ascending rows of one series, as YYYYMMDD. */
  daysAt(series: number, rows: Int32Array): Int32Array {
    const changes = this.#changes[series];
    const days = new Int32Array(rows.length);
    const starts = changes.map(({ row }) => firstWhere(0, rows.length, (at) => rows[at] >= row));
    for (const [change, { day }] of changes.entries()) days.fill(day, starts[change], starts[change + 1]);
    return days;
  }

  /** How many days a year a book's market trades. */
  daysPerYear(book: number): number {
    return tradingDaysPerYear([...this.#daysOfBooks[book]], this.survey.files);
  }

  #include(day: number, time: bigint): void {
    const { from = time, to = time } = this.times.get(day) ?? {};
    this.times.set(day, { from: time < from ? time : from, to: time < to ? to : time + 1n });
  }
}
