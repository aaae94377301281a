import { check } from './arguments.ts';
import {
  type ChunkOptions,
  type PlannedSeries,
  type ReadPlan,
  readChunks,
  type SnapshotChunk,
} from './chunks.ts';
import { fingerprintOf } from './fingerprint.ts';
import { type OpenOptions, openInputs } from './inputs/open.ts';
import { orderSources } from './inputs/order.ts';
import { checkPassOptions, Pass, type PassOptions } from './inputs/pass.ts';
import { compareText, type SkippedFile } from './inputs/walk.ts';
import { bookKey, type Input } from './rows.ts';
import { type BookCounts, bookNamer, countBook, type SeriesOptions } from './series/books.ts';
import { type Dropped, sumDropped } from './series/dropped.ts';
import { SeriesFormer } from './series/former.ts';
import { chooseLeftOut, type LeftOutReason } from './series/left-out.ts';
import { nothingUsable } from './series/nothing-usable.ts';
import { Selection } from './series/selection.ts';
import { type BookTally, Tally } from './series/tally.ts';
import { findCut } from './series/time-marks.ts';
import type { SeriesEnd } from './series/track.ts';
import { compareTimes } from './time.ts';

/** What to keep of the data, and how to watch it being read. */
export interface SurveyOptions extends SeriesOptions, PassOptions, OpenOptions {}

/** A book that is used. */
export interface SurveyedBook extends BookCounts {
  /** Its index in {@link Survey.books}. */
  id: number;
  /** The largest step that divides all its quoted prices, in price units. */
  tick: number;
}

/** A book that is selected but not used. */
export interface LeftOutBook extends Omit<BookCounts, 'dropped'> {
  reason: LeftOutReason;
}

/** An unbroken run of one book's snapshots. */
export interface Series {
  /** Its index in {@link Survey.series}. */
  id: number;
  /** Its book's id. */
  book: number;
  snapshots: number;
  /** Snapshots in all the series before it. */
  start: number;
  /** Nanoseconds since the Unix epoch. */
  firstTime: bigint;
  lastTime: bigint;
  /** Trading days, as YYYYMMDD. */
  firstDay: number;
  lastDay: number;
  /** Its book's tick. */
  tick: number;
  /**
   * A whole multiple of `tick` that later rows cannot change: the step on which nine in ten opening snapshots lie.
   * Those are the first `openingSnapshots` of this series and of each earlier series of its book.
   */
  openingTick: number;
  /** Whether any snapshot's `exchangeTime` differs from its `time`. */
  hasExchangeTimes: boolean;
  /** Whether it shows every change to the book. If not, its snapshots are samples. */
  hasEveryEvent: boolean;
  /** Its first best bid. A price is `referencePrice + ticks * tick`. */
  referencePrice: number;
  endedBy: SeriesEnd;
}

/** All that one pass over the data can tell, and the way to make the second. */
export interface Survey {
  /** The sources read, in time order. */
  files: { name: string; format: string; rows: number }[];
  /** The real path of every file on disk that was read, copies and LOBSTER twins included. */
  paths: string[];
  /** Metadata, copies, and other files that were passed over. */
  skipped: SkippedFile[];
  /** Rows in the files: the snapshots plus all those dropped. */
  rows: number;
  snapshots: number;
  dropped: Dropped;
  /** In the order of their first snapshots. */
  books: SurveyedBook[];
  leftOut: LeftOutBook[];
  /** Book by book, and in time order within a book. */
  series: Series[];
  /** Of the earliest and the latest snapshot, in nanoseconds since the Unix epoch. */
  firstTime: bigint;
  lastTime: bigint;
  /** A versioned hash of the snapshots. Formats, names, and how rows are split among files play no part in it. */
  fingerprint: string;
  /** Whether the rows' flags dropped any row, or joined rows with different times into one event. */
  isChangedByFlags: boolean;
  /**
   * The time before which lies a share, from 0 to 1, of all snapshots. It is exact up to 262,144 snapshots, and
   * estimated from an even sample beyond that. A share of 1 gives `lastTime + 1n`.
   */
  timeAt(share: number): bigint;
  /** Reads the data again and streams its snapshots. Series interleave, and each comes in order. */
  chunks(options?: ChunkOptions): AsyncGenerator<SnapshotChunk>;
}

/** Names come last, because a file may lack them and must still give the same order. */
function compareBooks(a: BookTally, b: BookTally): number {
  return (
    compareTimes(a.series[0].firstTime, b.series[0].firstTime) ||
    compareText(a.series.map(({ hash }) => hash).join(), b.series.map(({ hash }) => hash).join()) ||
    compareText(a.series[0].exchangeHash, b.series[0].exchangeHash) ||
    compareText(bookKey(a.track.book), bookKey(b.track.book))
  );
}

/** Numbers the kept books' series, for the caller and for the second pass. */
function listSeries(kept: BookTally[]): { series: Series[]; planned: ReadPlan['series'] } {
  const series: Series[] = [];
  const planned: ReadPlan['series'] = new Map();
  let start = 0;
  for (const [book, { track, ticks, series: tallies }] of kept.entries()) {
    const { tick } = ticks;
    const byOrdinal = new Map<number, PlannedSeries>();
    for (const tally of tallies) {
      const { snapshots, firstTime, lastTime, firstDay, lastDay, referencePrice, endedBy } = tally;
      const id = series.length;
      series.push({
        id,
        book,
        snapshots,
        start,
        firstTime,
        lastTime,
        firstDay,
        lastDay,
        tick,
        openingTick: tally.openingTick || tick,
        hasExchangeTimes: tally.hasExchangeTimes,
        hasEveryEvent: tally.hasEveryEvent,
        referencePrice,
        endedBy,
      });
      byOrdinal.set(tally.ordinal, { id, tick, tally });
      start += snapshots;
    }
    planned.set(bookKey(track.book), byOrdinal);
  }
  return { series, planned };
}

function isChangedByFlags({ track: { hasSplitEvents, dropped } }: BookTally): boolean {
  return hasSplitEvents || dropped.unfinishedEvent + dropped.badTime + dropped.badBook > 0;
}

function timeline(
  kept: BookTally[],
  stride: number,
): Pick<Survey, 'snapshots' | 'firstTime' | 'lastTime' | 'timeAt'> {
  const series = kept.flatMap((book) => book.series);
  const snapshots = series.reduce((sum, one) => sum + one.snapshots, 0);
  const { firstTime } = series[0];
  const lastTime = series.map((one) => one.lastTime).sort(compareTimes)[series.length - 1];

  function timeAt(share: number): bigint {
    check(typeof share === 'number' && share >= 0 && share <= 1, 'share', 'from 0 to 1', share);
    return findCut(series, stride, Math.round(share * snapshots), firstTime, lastTime + 1n);
  }
  return { snapshots, firstTime, lastTime, timeAt };
}

/** Parts the books into those kept and those left out, and accounts for every row. */
function sortOut(
  tallies: BookTally[],
  reasons: Map<string, LeftOutReason>,
): Pick<Survey, 'rows' | 'dropped' | 'books' | 'leftOut'> & { kept: BookTally[] } {
  const nameOf = bookNamer(tallies.map(({ track }) => track.book));
  const reasonOf = ({ track }: BookTally): LeftOutReason | undefined => reasons.get(bookKey(track.book));
  const count = (book: BookTally): BookCounts => countBook(book, nameOf(book.track.book), !!reasonOf(book));

  const leftOut: LeftOutBook[] = [];
  for (const book of tallies) {
    const reason = reasonOf(book);
    const { dropped, ...counts } = count(book);
    if (reason && dropped.unselected < counts.rows)
      leftOut.push({ ...counts, snapshots: book.snapshots, reason });
  }
  const kept = tallies.filter((book) => !reasonOf(book)).sort(compareBooks);
  return {
    kept,
    rows: tallies.reduce((sum, { track }) => sum + track.rows, 0),
    dropped: sumDropped(tallies.map((book) => count(book).dropped)),
    books: kept.map((book, id) => ({ id, ...count(book), tick: book.ticks.tick })),
    leftOut: leftOut.sort((a, b) => compareText(a.name, b.name)),
  };
}

/**
 * Reads files, folders and row sources once, and tells what series they form, without holding their rows.
 * @throws InputError if any input is bad, if files overlap, or if nothing can be used.
 */
export async function survey(inputs: readonly Input[], options: SurveyOptions = {}): Promise<Survey> {
  checkPassOptions(options);
  const selection = new Selection(options);
  const tally = new Tally(options);
  const { sources: given, paths, skipped } = await openInputs(inputs, options);
  const { sources, copies } = await orderSources(given, options.signal);
  for (const [copy, { name }] of copies)
    skipped.push({ name: copy.name, reason: `the same rows as ${name}` });

  const former = new SeriesFormer(selection, tally.openSeries);
  const pass = new Pass('survey', sources, options);
  const files: Survey['files'] = [];
  for (const source of sources) {
    former.startSource(source);
    for await (const batch of pass.read(source)) former.take(batch);
    files.push({ name: source.name, format: source.format, rows: former.sourceRows });
  }
  former.finish();

  const tallies = [...former.tracks.values()].map((track) => tally.of(track));
  selection.checkSymbols(tallies.map(({ track }) => track.book.symbol));
  const { kept, ...counts } = sortOut(tallies, chooseLeftOut(tallies, selection, options.keepAllBooks));
  if (kept.length === 0) throw nothingUsable({ files, ...counts }, tally);

  const { series, planned } = listSeries(kept);
  const { stride } = tally.timeMarks;
  return {
    files,
    paths,
    skipped,
    ...counts,
    series,
    ...timeline(kept, stride),
    fingerprint: fingerprintOf(kept, stride),
    isChangedByFlags: tallies.some(isChangedByFlags),
    chunks: (passOptions = {}) => readChunks({ sources, selection, series: planned }, passOptions),
  };
}
