import { FileThreads } from './inputs/file-threads.ts';
import { openInputs } from './inputs/open.ts';
import { orderSources } from './inputs/order.ts';
import { checkPassOptions, Pass } from './inputs/pass.ts';
import { buildFrom, separateTrades } from './inputs/reading.ts';
import { compareText, type SkippedFile } from './inputs/walk.ts';
import {
  type Book,
  bookKey,
  type Input,
  isAlias,
  LEVELS,
  type RowBatch,
  type RowSource,
  SLOTS,
} from './rows.ts';
import type { BookState } from './series/book-state.ts';
import { type BookCounts, bookNamer, countBook } from './series/books.ts';
import { SeriesBuilder } from './series/builder.ts';
import { type Dropped, sumDropped } from './series/dropped.ts';
import { chooseLeftOut, type LeftOutReason } from './series/left-out.ts';
import { findOddPrices } from './series/odd-prices.ts';
import { RowCounts } from './series/row-counts.ts';
import { type BookStats, ScanStats } from './series/scan-stats.ts';
import { Selection } from './series/selection.ts';
import type { SurveyOptions } from './survey.ts';
import { compareTimes } from './time.ts';
import { indexTrades } from './trades/trade-index.ts';
import { type MergedTrades, TradeMerger } from './trades/trade-merger.ts';

/** One book, in one file or in all of them. */
export interface InspectedBook extends BookCounts {
  /** A series that spans several files counts in each of them, and once in the total. */
  series: number;
  /** In price units, over all the files. Null if no row can be used. */
  tick: number | null;
  /** The times of its first and last selected rows, in nanoseconds since the Unix epoch, as text. */
  firstTime: string | null;
  lastTime: string | null;
  /** Why it would be left out, judged over all the files together. */
  leftOut: LeftOutReason | null;
}

/** One file, or one LOBSTER pair. */
export interface InspectedFile {
  name: string;
  /** Such as `lobster`, `dbn`, `tardis-updates` or `table`, or a row source's own. */
  format: string;
  /** Lines that tell how one of your own tables was understood. */
  notes: string[];
  /** The numeric columns that it has besides the book. */
  extraColumns: string[];
  /** The number of rows in the file. */
  rows: number;
  /** Rows with either side empty, or both, counted before any are merged. */
  oneSidedRows: number;
  /** The times of the file's first and last rows, in nanoseconds since the Unix epoch, as text. */
  firstTime: string | null;
  lastTime: string | null;
  snapshots: number;
  dropped: Dropped;
  /** By symbol, then venue. */
  books: InspectedBook[];
  /** Another file with exactly the same rows, which would be read instead. */
  copyOf: string | null;
}

/** Two files that hold the same book over the same period, and so cannot be surveyed together. */
export interface Overlap {
  files: [string, string];
  book: string;
  /** The period that they share, in nanoseconds since the Unix epoch, as text. */
  from: string;
  to: string;
}

/** All the files together, without copies. Unless files overlap, the counts are those of a survey. */
export interface InspectedTotal extends Pick<InspectedFile, 'rows' | 'snapshots' | 'dropped' | 'books'> {
  files: number;
  series: number;
  /** The times of the earliest and the latest selected row, in nanoseconds since the Unix epoch, as text. */
  firstTime: string | null;
  lastTime: string | null;
}

/** The result of {@link inspect}. It can be saved as JSON. */
export interface Inspection {
  files: InspectedFile[];
  /** The files of trades that would be merged into the books. */
  trades: MergedTrades[];
  skipped: SkippedFile[];
  overlaps: Overlap[];
  /** Messages about single prices that are probably faults, as a survey gives them. */
  warnings: string[];
  total: InspectedTotal;
}

/** One book's rows in one file. */
interface BookPart {
  state: BookState;
  /** As this file describes it. */
  book: Book;
  counts: RowCounts;
  /** The selected rows, if there are any. */
  span?: { from: bigint; to: bigint; firstTrade: number; lastTrade: number };
}

interface FileScan {
  source: RowSource;
  counts: Pick<InspectedFile, 'rows' | 'oneSidedRows' | 'firstTime' | 'lastTime'>;
  parts: BookPart[];
}

function countRows(counts: FileScan['counts'], { count, time, price }: RowBatch): void {
  if (count === 0) return;
  counts.firstTime ??= String(time[0]);
  counts.lastTime = String(time[count - 1]);
  for (let best = 0; best < count * SLOTS; best += SLOTS) {
    if (Number.isNaN(price[best]) || Number.isNaN(price[best + LEVELS])) counts.oneSidedRows++;
  }
}

/** Builds the series as a survey does, and counts each row under the file that it came from. */
async function scanFiles(
  sources: RowSource[],
  pass: Pass,
  merger: TradeMerger,
  selection: Selection,
  stats: ScanStats,
): Promise<FileScan[]> {
  const parts = new Map<BookState, BookPart>();
  const builder = new SeriesBuilder(selection, stats.openSeries, 0, {
    allowsOverlaps: true,
    onBook(state, book) {
      if (parts.has(state)) return;
      state.counts = new RowCounts();
      parts.set(state, { state, book, counts: state.counts });
    },
  });
  const scans: FileScan[] = [];
  for (const source of sources) {
    const counts = { rows: 0, oneSidedRows: 0, firstTime: null, lastTime: null };
    for await (const batch of buildFrom(source, pass, merger, builder)) countRows(counts, batch);
    counts.rows = builder.sourceRows;
    for (const [{ lastTime, lastTrade }, part] of parts) {
      const { first } = part.counts;
      part.span = first && { from: first.time, to: lastTime.toBigInt(), firstTrade: first.trade, lastTrade };
    }
    scans.push({ source, counts, parts: [...parts.values()] });
    parts.clear();
  }
  builder.finish();
  return scans;
}

function sumOf<Key extends string>(items: readonly Record<Key, number>[], key: Key): number {
  return items.reduce((sum, item) => sum + item[key], 0);
}

function timesOf(parts: BookPart[]): Pick<InspectedBook, 'firstTime' | 'lastTime'> {
  const times = parts.flatMap(({ span }) => (span ? [span.from, span.to] : [])).sort(compareTimes);
  return { firstTime: times[0]?.toString() ?? null, lastTime: times.at(-1)?.toString() ?? null };
}

/** Describes some parts of one book. */
function inspectBook(
  { state, ticks, series }: BookStats,
  parts: BookPart[],
  name: string,
  reason: LeftOutReason | undefined,
): InspectedBook {
  const all = parts.map(({ counts }) => counts);
  const counts = {
    rows: sumOf(all, 'rows'),
    snapshots: sumOf(all, 'snapshots'),
    dropped: sumDropped(all.map(({ dropped }) => dropped)),
  };
  const times = timesOf(parts);
  return {
    ...countBook(state.book, counts, name, reason !== undefined),
    series: parts.length === 1 ? all[0].series : series.length,
    tick: ticks.tick || null,
    ...times,
    leftOut: times.firstTime === null ? null : (reason ?? null),
  };
}

function sumBooks(books: InspectedBook[]): Pick<InspectedFile, 'snapshots' | 'dropped' | 'books'> {
  return {
    snapshots: sumOf(books, 'snapshots'),
    dropped: sumDropped(books.map(({ dropped }) => dropped)),
    books: books.sort((a, b) => compareText(a.symbol, b.symbol) || compareText(a.venue, b.venue)),
  };
}

/** Returns a function that names a bare id or continuous symbol after the same instrument in another file, if any. */
function aliasResolver(books: Book[], nameOf: (book: Book) => string): (book: Book) => string {
  // If two books have the same instrument, the map keeps the later one, so real symbols go last.
  const ranked = [...books.filter(isAlias), ...books.filter((book) => !isAlias(book))];
  const owners = new Map(ranked.map((book) => [book.instrument, book]));
  return (book) => nameOf((isAlias(book) && book.instrument && owners.get(book.instrument)) || book);
}

function findOverlaps(scans: FileScan[], nameOf: (book: Book) => string): Overlap[] {
  const spans = scans.flatMap(({ source, parts }) =>
    parts.flatMap(({ book, span }) => (span ? { file: source.name, book: nameOf(book), ...span } : [])),
  );
  spans.sort((a, b) => compareTimes(a.from, b.from) || compareText(a.file, b.file));

  const overlaps: Overlap[] = [];
  const latest = new Map<string, (typeof spans)[number]>();
  for (const span of spans) {
    const { file, book, from, to } = span;
    const earlier = latest.get(book);
    if (earlier && (from < earlier.to || (from === earlier.to && span.firstTrade === earlier.lastTrade))) {
      const [end] = [to, earlier.to].sort(compareTimes);
      overlaps.push({ files: [earlier.file, file], book, from: String(from), to: String(end) });
    }
    if (!earlier || to > earlier.to) latest.set(book, span);
  }
  return overlaps;
}

/**
 * Tells what each file holds, and what a survey of them all would drop from it and why. Unlike a survey, it reports
 * overlaps and data with no usable row, and does not refuse them.
 * @throws InputError if a file cannot be read to its end.
 */
export async function inspect(inputs: readonly Input[], options: SurveyOptions = {}): Promise<Inspection> {
  checkPassOptions(options);
  const selection = new Selection(options);
  const stats = new ScanStats(options);
  const { sources: opened, skipped } = await openInputs(inputs, options);
  const { sources, tradeSources: givenTrades } = separateTrades(opened);
  await using threads = new FileThreads(opened, options.signal);
  const { sources: ordered, copies } = await orderSources(sources, threads, options.signal);
  const { sources: tradeSources, copies: tradeCopies } = await orderSources(
    givenTrades,
    threads,
    options.signal,
  );
  const pass = new Pass('inspect', [...tradeSources, ...ordered], threads, options);
  const merger = new TradeMerger(
    tradeSources,
    await indexTrades(tradeSources, pass),
    selection,
    options.signal,
  );
  const scans = await scanFiles(ordered, pass, merger, selection, stats).finally(() => merger.close());

  const allParts = scans.flatMap(({ parts }) => parts);
  const partsByBook = new Map<BookState, BookPart[]>(allParts.map(({ state }) => [state, []]));
  for (const part of allParts) partsByBook.get(part.state)?.push(part);
  const allStats = [...partsByBook.keys()].map((state) => stats.of(state));
  const allBooks = allParts.map(({ book }) => book);
  selection.checkSymbols(
    allStats.map(({ state }) => state.book.symbol),
    sources,
  );
  const reasons = chooseLeftOut(allStats, selection, options.keepAllBooks);
  const nameOf = bookNamer(allBooks);
  const describe = (parts: BookPart[]): InspectedBook => {
    const [{ state, book }] = parts;
    return inspectBook(stats.of(state), parts, nameOf(book), reasons.get(bookKey(book)));
  };

  const scanned = new Map(scans.map((scan) => [scan.source, scan]));
  const files = sources.map((source): InspectedFile => {
    const { counts, parts } = scanned.get(copies.get(source) ?? source) as FileScan;
    return {
      name: source.name,
      format: source.format,
      notes: [...(source.notes ?? [])],
      extraColumns: [...(source.extraColumns ?? [])],
      ...counts,
      ...sumBooks(parts.map((part) => describe([part]))),
      copyOf: copies.get(source)?.name ?? null,
    };
  });
  const books = [...partsByBook.values()].map(describe);
  const series = sumOf(
    books.filter(({ leftOut }) => !leftOut),
    'series',
  );
  const oddPrices = await findOddPrices(allStats, reasons, ordered, options.signal);
  const { trades, skipped: unusedTrades } = merger.report();
  for (const [copy, { name }] of tradeCopies)
    skipped.push({ name: copy.name, reason: `the same rows as ${name}` });
  return {
    files,
    trades,
    skipped: [...skipped, ...unusedTrades],
    overlaps: findOverlaps(scans, aliasResolver(allBooks, nameOf)),
    warnings: oddPrices.map(({ message }) => message),
    total: {
      files: scans.length,
      rows: sumOf(books, 'rows'),
      series,
      ...timesOf(allParts),
      ...sumBooks(books),
    },
  };
}
