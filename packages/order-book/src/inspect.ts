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
import { type BookCounts, bookNamer, countBook } from './series/books.ts';
import { SeriesBuilder } from './series/builder.ts';
import { type Dropped, sumDropped } from './series/dropped.ts';
import { chooseLeftOut, type LeftOutReason } from './series/left-out.ts';
import { type BookStats, ScanStats } from './series/scan-stats.ts';
import { Selection } from './series/selection.ts';
import type { SurveyOptions } from './survey.ts';
import { compareTimes } from './time.ts';
import { indexTrades } from './trades/trade-index.ts';
import { type MergedTrades, TradeMerger } from './trades/trade-merger.ts';

/** One book in one file. */
export interface InspectedBook extends BookCounts {
  series: number;
  /** In price units. Null if no row can be used. */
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

/** The result of {@link inspect}. It can be saved as JSON. */
export interface Inspection {
  files: InspectedFile[];
  /** The files of trades that would be merged into the books. */
  trades: MergedTrades[];
  skipped: SkippedFile[];
  overlaps: Overlap[];
}

interface FileScan {
  source: RowSource;
  counts: Pick<InspectedFile, 'rows' | 'oneSidedRows' | 'firstTime' | 'lastTime'>;
  books: BookStats[];
}

function countRows(counts: FileScan['counts'], { count, time, price }: RowBatch): void {
  if (count === 0) return;
  counts.firstTime ??= String(time[0]);
  counts.lastTime = String(time[count - 1]);
  for (let best = 0; best < count * SLOTS; best += SLOTS) {
    if (Number.isNaN(price[best]) || Number.isNaN(price[best + LEVELS])) counts.oneSidedRows++;
  }
}

async function scanFile(
  source: RowSource,
  pass: Pass,
  merger: TradeMerger,
  selection: Selection,
  stats: ScanStats,
): Promise<FileScan> {
  const counts = { rows: 0, oneSidedRows: 0, firstTime: null, lastTime: null };
  const builder = new SeriesBuilder(selection, stats.openSeries);
  for await (const batch of buildFrom(source, pass, merger, builder)) countRows(counts, batch);
  counts.rows = builder.sourceRows;
  builder.finish();
  return { source, counts, books: [...builder.states.values()].map((state) => stats.of(state)) };
}

function inspectBook(book: BookStats, name: string, reason: LeftOutReason | undefined): InspectedBook {
  const { state, series, ticks } = book;
  const selected = state.source >= 0;
  return {
    ...countBook(book, name, reason !== undefined),
    series: series.length,
    tick: ticks.tick || null,
    firstTime: selected ? String(state.firstTime.toBigInt()) : null,
    lastTime: selected ? String(state.lastTime.toBigInt()) : null,
    leftOut: selected ? (reason ?? null) : null,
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
  const spans = scans.flatMap(({ source, books }) =>
    books
      .filter(({ state }) => state.source >= 0)
      .map(({ state }) => ({
        file: source.name,
        book: nameOf(state.book),
        from: state.firstTime.toBigInt(),
        to: state.lastTime.toBigInt(),
        firstTrade: state.firstTrade,
        lastTrade: state.lastTrade,
      })),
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
 * Tells what each file holds, and what would be dropped from it and why. Unlike a survey, it reports overlaps
 * and files with no usable row, and does not refuse them.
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
  // Trades are merged in time order, but the files are listed as they were given.
  const inOrder = [...ordered, ...copies.keys()];
  const pass = new Pass('inspect', [...tradeSources, ...inOrder], threads, options);
  const merger = new TradeMerger(
    tradeSources,
    await indexTrades(tradeSources, pass),
    selection,
    options.signal,
  );
  const scanned = new Map<RowSource, FileScan>();
  try {
    for (const source of inOrder) scanned.set(source, await scanFile(source, pass, merger, selection, stats));
  } finally {
    await merger.close();
  }
  const scans = sources.flatMap((source) => scanned.get(source) ?? []);

  const originals = scans.filter(({ source }) => !copies.has(source));
  const allStats = originals.flatMap(({ books }) => books);
  selection.checkSymbols(
    allStats.map(({ state }) => state.book.symbol),
    sources,
  );
  const reasons = chooseLeftOut(allStats, selection, options.keepAllBooks);
  const allBooks = allStats.map(({ state }) => state.book);
  const nameOf = bookNamer(allBooks);

  const files = scans.map(({ source, counts, books: own }): InspectedFile => {
    const books = own
      .map((book) => inspectBook(book, nameOf(book.state.book), reasons.get(bookKey(book.state.book))))
      .sort((a, b) => compareText(a.symbol, b.symbol) || compareText(a.venue, b.venue));
    return {
      name: source.name,
      format: source.format,
      notes: [...(source.notes ?? [])],
      extraColumns: [...(source.extraColumns ?? [])],
      ...counts,
      snapshots: books.reduce((sum, book) => sum + book.snapshots, 0),
      dropped: sumDropped(books.map((book) => book.dropped)),
      books,
      copyOf: copies.get(source)?.name ?? null,
    };
  });
  const { trades, skipped: unusedTrades } = merger.report();
  for (const [copy, { name }] of tradeCopies)
    skipped.push({ name: copy.name, reason: `the same rows as ${name}` });
  return {
    files,
    trades,
    skipped: [...skipped, ...unusedTrades],
    overlaps: findOverlaps(originals, aliasResolver(allBooks, nameOf)),
  };
}
