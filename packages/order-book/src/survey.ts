import { check } from './arguments.ts';
import {
  type ChunkOptions,
  type PlannedSeries,
  type ReadPlan,
  readChunks,
  type SnapshotChunk,
} from './chunks.ts';
import { fingerprintOf } from './fingerprint.ts';
import { type ExtraColumnChoice, loadExtraColumns } from './inputs/extra-columns.ts';
import { FileThreads } from './inputs/file-threads.ts';
import { type OpenOptions, openInputs } from './inputs/open.ts';
import { orderSources } from './inputs/order.ts';
import { checkPassOptions, Pass, type PassOptions } from './inputs/pass.ts';
import { buildFrom, separateTrades } from './inputs/reading.ts';
import { compareText, type SkippedFile } from './inputs/walk.ts';
import { bookKey, type Input } from './rows.ts';
import { type BookCounts, bookNamer, countBook } from './series/books.ts';
import { SeriesBuilder } from './series/builder.ts';
import { Drafts, type OnDraft } from './series/drafts.ts';
import { type Dropped, sumDropped } from './series/dropped.ts';
import { chooseLeftOut, type LeftOutReason } from './series/left-out.ts';
import { noUsableDataError } from './series/no-usable-data.ts';
import { findOddPrices } from './series/odd-prices.ts';
import { type BookStats, ScanStats } from './series/scan-stats.ts';
import type { SeriesOptions } from './series/selection.ts';
import { Selection } from './series/selection.ts';
import type { SeriesEnd } from './series/snapshot-run.ts';
import { findTimeAtRank } from './series/time-sampler.ts';
import { compareTimes } from './time.ts';
import { indexTrades } from './trades/trade-index.ts';
import { type MergedTrades, TradeMerger } from './trades/trade-merger.ts';

/** Options for {@link survey} and `inspect`. */
export interface SurveyOptions extends SeriesOptions, PassOptions, OpenOptions {
  /** The extra numeric columns to load. By default none is, so they cost nothing and are not in the fingerprint. */
  extraColumns?: ExtraColumnChoice;
  /** Is given the snapshots as the survey meets them, so that a caller with room for them need not read the data again. */
  onDraft?: OnDraft;
}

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
  /** The total number of snapshots in the series before it. */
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

/** The result of the first pass over the data. `chunks` makes the second. */
export interface Survey {
  /** The sources read, in time order. */
  files: { name: string; format: string; rows: number }[];
  /** The files of trades that were merged into the books. Their rows are not part of any other count. */
  trades: MergedTrades[];
  /** The real path of every file on disk that was read, including duplicates and both files of a LOBSTER pair. */
  paths: string[];
  /** Metadata, duplicates and other files that were not used. */
  skipped: SkippedFile[];
  /** Rows in the files: the snapshots plus all those dropped. */
  rows: number;
  snapshots: number;
  dropped: Dropped;
  /** In the order of their first snapshots. */
  books: SurveyedBook[];
  leftOut: LeftOutBook[];
  /** Messages about single prices that are probably faults, each with its place if it has one. */
  warnings: string[];
  /** Book by book, and in time order within a book. */
  series: Series[];
  /** The names of the columns in each chunk's `extra`, as the files spell them. */
  extraColumns: string[];
  /** The times of the earliest and the latest snapshot, in nanoseconds since the Unix epoch. */
  firstTime: bigint;
  lastTime: bigint;
  /** A versioned hash of the snapshots. It does not depend on formats, names, or how rows are split among files. */
  fingerprint: string;
  /** Whether flags, or prices of 0 in place of a quote, dropped any row, or flags joined rows of different times into one event. */
  isChangedByFlags: boolean;
  /**
   * Returns the time before which a given share of all snapshots lies, from 0 to 1. It is exact up to 262,144
   * snapshots, and estimated from an even sample beyond that. A share of 1 gives `lastTime + 1n`.
   */
  timeAt(share: number): bigint;
  /** The series that some drafts turned out to belong to, or undefined if it is not used. */
  seriesOfDrafts(key: number): Series | undefined;
  /** Reads the data again and streams its snapshots. Series interleave, and each comes in order. */
  chunks(options?: ChunkOptions): AsyncGenerator<SnapshotChunk>;
}

/** Names are compared last, because a file without symbols must still give the same order. */
function compareBooks(a: BookStats, b: BookStats): number {
  return (
    compareTimes(a.series[0].firstTime, b.series[0].firstTime) ||
    compareText(a.series.map(({ hash }) => hash).join(), b.series.map(({ hash }) => hash).join()) ||
    compareText(a.series[0].exchangeHash, b.series[0].exchangeHash) ||
    compareText(bookKey(a.state.book), bookKey(b.state.book))
  );
}

/** Numbers the kept books' series, for the caller and for the second pass. */
function listSeries(kept: BookStats[]): {
  series: Series[];
  planned: ReadPlan['series'];
  byDraftKey: Map<number, Series>;
} {
  const byDraftKey = new Map<number, Series>();
  const series: Series[] = [];
  const planned: ReadPlan['series'] = new Map();
  let start = 0;
  for (const [book, { state, ticks, series: allStats }] of kept.entries()) {
    const { tick } = ticks;
    const byOrdinal = new Map<number, PlannedSeries>();
    for (const stats of allStats) {
      const { snapshots, firstTime, lastTime, firstDay, lastDay, referencePrice, endedBy } = stats;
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
        openingTick: stats.openingTick || tick,
        hasExchangeTimes: stats.hasExchangeTimes,
        hasEveryEvent: stats.hasEveryEvent,
        referencePrice,
        endedBy,
      });
      byOrdinal.set(stats.ordinal, { id, tick, stats });
      if (stats.draftKey !== undefined) byDraftKey.set(stats.draftKey, series[id]);
      start += snapshots;
    }
    planned.set(bookKey(state.book), byOrdinal);
  }
  return { series, planned, byDraftKey };
}

function isChangedByFlags({
  state: {
    hasSplitEvents,
    hasZeroedSides,
    counts: { dropped },
  },
}: BookStats): boolean {
  return hasSplitEvents || hasZeroedSides || dropped.unfinishedEvent + dropped.badTime + dropped.badBook > 0;
}

function timeline(
  kept: BookStats[],
  stride: number,
): Pick<Survey, 'snapshots' | 'firstTime' | 'lastTime' | 'timeAt'> {
  const series = kept.flatMap((book) => book.series);
  const snapshots = series.reduce((sum, one) => sum + one.snapshots, 0);
  const { firstTime } = series[0];
  const lastTime = series.map((one) => one.lastTime).sort(compareTimes)[series.length - 1];

  function timeAt(share: number): bigint {
    check(typeof share === 'number' && share >= 0 && share <= 1, 'share', 'from 0 to 1', share);
    return findTimeAtRank(series, stride, Math.round(share * snapshots), firstTime, lastTime + 1n);
  }
  return { snapshots, firstTime, lastTime, timeAt };
}

/** Splits the books into those kept and those left out, and accounts for every row. */
function partitionBooks(
  allStats: BookStats[],
  reasons: Map<string, LeftOutReason>,
): Pick<Survey, 'rows' | 'dropped' | 'books' | 'leftOut'> & { kept: BookStats[] } {
  const nameOf = bookNamer(allStats.map(({ state }) => state.book));
  const reasonOf = ({ state }: BookStats): LeftOutReason | undefined => reasons.get(bookKey(state.book));
  const count = (book: BookStats): BookCounts =>
    countBook(book.state.book, book.state.counts, nameOf(book.state.book), !!reasonOf(book));

  const leftOut: LeftOutBook[] = [];
  for (const book of allStats) {
    const reason = reasonOf(book);
    const { dropped, ...counts } = count(book);
    if (reason && dropped.unselected < counts.rows)
      leftOut.push({ ...counts, snapshots: book.snapshots, reason });
  }
  const kept = allStats.filter((book) => !reasonOf(book)).sort(compareBooks);
  return {
    kept,
    rows: allStats.reduce((sum, { state }) => sum + state.counts.rows, 0),
    dropped: sumDropped(allStats.map((book) => count(book).dropped)),
    books: kept.map((book, id) => ({ id, ...count(book), tick: book.ticks.tick })),
    leftOut: leftOut.sort((a, b) => compareText(a.name, b.name)),
  };
}

/**
 * Reads files, folders and row sources once, and describes the series in them, without keeping their rows.
 * @throws InputError if any input is bad, if files overlap, or if nothing can be used.
 */
export async function survey(inputs: readonly Input[], options: SurveyOptions = {}): Promise<Survey> {
  checkPassOptions(options);
  const selection = new Selection(options);
  const { onDraft } = options;
  check(onDraft === undefined || typeof onDraft === 'function', 'onDraft', 'a function', onDraft);
  const stats = new ScanStats(options, onDraft && new Drafts(onDraft));
  const { sources: opened, paths, skipped } = await openInputs(inputs, options);
  const separated = separateTrades(opened);
  const { sources: given, extraColumns } = loadExtraColumns(separated.sources, options.extraColumns);
  const extraCount = extraColumns.length;
  await using threads = new FileThreads([...given, ...separated.tradeSources], options.signal);
  const { sources, copies } = await orderSources(given, threads, options.signal);
  const { sources: tradeSources, copies: tradeCopies } = await orderSources(
    separated.tradeSources,
    threads,
    options.signal,
  );
  for (const [copy, { name }] of [...copies, ...tradeCopies])
    skipped.push({ name: copy.name, reason: `the same rows as ${name}` });

  const builder = new SeriesBuilder(selection, stats.openSeries, extraCount);
  const pass = new Pass('survey', [...tradeSources, ...sources], threads, options);
  const tradeIndex = await indexTrades(tradeSources, pass);
  const createMerger = (signal?: AbortSignal): TradeMerger =>
    new TradeMerger(tradeSources, tradeIndex, selection, signal);
  const merger = createMerger(options.signal);
  const files: Survey['files'] = [];
  try {
    for (const source of sources) {
      for await (const _ of buildFrom(source, pass, merger, builder));
      files.push({ name: source.name, format: source.format, rows: builder.sourceRows });
    }
  } finally {
    await merger.close();
  }
  const { trades, skipped: unusedTrades } = merger.report();
  builder.finish();

  const allStats = [...builder.states.values()].map((state) => stats.of(state));
  selection.checkSymbols(
    allStats.map(({ state }) => state.book.symbol),
    sources,
  );
  const reasons = chooseLeftOut(allStats, selection, options.keepAllBooks);
  const { kept, ...counts } = partitionBooks(allStats, reasons);
  const oddPrices = await findOddPrices(allStats, reasons, sources, options.signal);
  if (kept.length === 0) throw oddPrices[0] ?? noUsableDataError({ files, ...counts }, stats);

  const { series, planned, byDraftKey } = listSeries(kept);
  const { stride } = stats.timeSampler;
  return {
    files,
    trades,
    paths,
    skipped: [...skipped, ...unusedTrades],
    ...counts,
    warnings: oddPrices.map(({ message }) => message),
    series,
    extraColumns,
    ...timeline(kept, stride),
    fingerprint: fingerprintOf(kept, stride),
    isChangedByFlags: allStats.some(isChangedByFlags),
    seriesOfDrafts: (key) => byDraftKey.get(key),
    chunks: (passOptions = {}) =>
      readChunks({ sources, selection, extraCount, createMerger, series: planned }, passOptions),
  };
}
