import { check, isListOf } from '../arguments.ts';
import { dateNumber } from '../calendar.ts';
import { formatList, InputError, quote } from '../errors.ts';
import type { RowSource } from '../rows.ts';
import { CellError } from '../text/numbers.ts';
import { parseDate, parseDateTime } from '../text/times.ts';
import { Instant, MAX_TIME } from '../time.ts';

/** Which rows to use, and where to break them into series. */
export interface SelectionOptions {
  /** Only these symbols, in any letter case. A symbol named here is kept even if it is a spread or thin. */
  symbols?: readonly string[];
  /**
   * The first trading day (`2024-07-03`), or the first time. A time is nanoseconds, or text in UTC unless it has
   * an offset.
   */
  from?: string | bigint;
  /** The last trading day, which is included, or the end time, which is excluded. */
  to?: string | bigint;
  /** This many minutes without a snapshot end a series. 30 by default. */
  pauseMinutes?: number;
}

interface Bound {
  day?: number;
  time?: bigint;
}

function parseBound(name: string, value: string | bigint | undefined): Bound {
  if (value === undefined || typeof value === 'bigint') return { time: value };
  check(typeof value === 'string', name, 'text or a bigint', value);
  const text = value.trim();
  try {
    const time = /^\d{18,19}$/.test(text) ? BigInt(text) : parseDateTime(text);
    return time === undefined ? { day: dateNumber(parseDate(text)) } : { time };
  } catch (error) {
    throw error instanceof CellError
      ? new InputError(`The "${name}" value ${quote(value)} ${error.message}`)
      : error;
  }
}

/** A bound may lie outside the times that a row can have. */
function nearestInstant(time: bigint): Instant {
  if (time < 0n) return new Instant();
  return Instant.of(time > MAX_TIME ? MAX_TIME + 1n : time);
}

/** The validated form of {@link SelectionOptions}. */
export class Selection {
  /** Nanoseconds without a snapshot that end a series. */
  readonly pause: number;
  private readonly symbols: Set<string>;
  private readonly bounded: boolean;
  private readonly firstDay: number;
  private readonly lastDay: number;
  private readonly start: Instant;
  private readonly end: Instant;

  constructor({ symbols = [], from, to, pauseMinutes = 30 }: SelectionOptions) {
    check(typeof pauseMinutes === 'number' && pauseMinutes > 0, 'pauseMinutes', 'above 0', pauseMinutes);
    this.pause = pauseMinutes * 60e9;
    const named = isListOf(symbols, (symbol) => typeof symbol === 'string');
    check(named, 'symbols', 'an array of strings', symbols);
    const first = parseBound('from', from);
    const last = parseBound('to', to);
    this.symbols = new Set(symbols.map((symbol) => symbol.trim().toUpperCase()));
    this.bounded = from !== undefined || to !== undefined;
    this.firstDay = first.day ?? 0;
    this.lastDay = last.day ?? 99_999_999;
    this.start = nearestInstant(first.time ?? 0n);
    this.end = nearestInstant(last.time ?? MAX_TIME + 1n);
    if (this.firstDay > this.lastDay || this.end.since(this.start) <= 0) {
      throw new InputError(
        `Nothing lies between "from" ${from} and "to" ${to}. Make "from" the earlier one.`,
      );
    }
  }

  /** Whether the user asked for this symbol by name. */
  names(symbol: string): boolean {
    return this.symbols.has(symbol.toUpperCase());
  }

  hasSymbol(symbol: string): boolean {
    return this.symbols.size === 0 || this.names(symbol);
  }

  hasTime(time: Instant, day: number): boolean {
    if (!this.bounded) return true;
    return (
      day >= this.firstDay && day <= this.lastDay && !time.isBefore(this.start) && time.isBefore(this.end)
    );
  }

  /** For how many nanoseconds after a selected time the times of its trading day are selected too, at least. */
  lastsFrom(time: Instant): number {
    return this.end.since(time);
  }

  /** Refuses a symbol that was asked for and is not among those in the data. */
  checkSymbols(present: readonly string[], sources: readonly RowSource[]): void {
    const known = new Set(present.map((symbol) => symbol.toUpperCase()));
    const missing = [...this.symbols].find((symbol) => !known.has(symbol));
    if (missing !== undefined) {
      const hasOwnTables = sources.some(({ format }) => format === 'table');
      const choices = formatList([...new Set(present)].sort());
      const advice = hasOwnTables
        ? ' To name a table that has no symbol column, use --table-symbol (the setting table.symbol).'
        : '';
      throw new InputError(
        `The data has no symbol ${quote(missing)}. It has ${choices || 'no rows'}.${advice}`,
      );
    }
  }
}

/** Which rows, series and books to keep. */
export interface SeriesOptions extends SelectionOptions {
  /** Series with fewer snapshots are dropped and counted. 1 by default. */
  minSeriesSnapshots?: number;
  /** How many of each series' first snapshots decide its `openingTick`. 1,000 by default. */
  openingSnapshots?: number;
  /** Keeps spreads and thin books too. */
  keepAllBooks?: boolean;
}
