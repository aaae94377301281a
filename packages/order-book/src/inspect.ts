import { openInputs } from './inputs/open.ts';
import { orderSources } from './inputs/order.ts';
import { checkPassOptions, Pass } from './inputs/pass.ts';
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
import { type Dropped, sumDropped } from './series/dropped.ts';
import { SeriesFormer } from './series/former.ts';
import { chooseLeftOut, type LeftOutReason } from './series/left-out.ts';
import { Selection } from './series/selection.ts';
import { type BookTally, Tally } from './series/tally.ts';
import type { SurveyOptions } from './survey.ts';
import { compareTimes } from './time.ts';

/** One book in one file. */
export interface InspectedBook extends BookCounts {
  series: number;
  /** In price units. Null if no row can be used. */
  tick: number | null;
  /** Of its first and last selected rows, as decimal nanoseconds since the Unix epoch. */
  firstTime: string | null;
  lastTime: string | null;
  /** Why it would be left out, judged over all the files together. */
  leftOut: LeftOutReason | null;
}

/** One file, or one LOBSTER pair. */
export interface InspectedFile {
  name: string;
  /** `lobster`, `dbn`, `databento-csv`, `databento-json` or `tardis`, or a row source's own. */
  format: string;
  /** Rows as in the file. */
  rows: number;
  /** Rows with either side empty, or both, counted before any are merged. */
  oneSidedRows: number;
  /** Of the first and last rows in file order, as decimal nanoseconds since the Unix epoch. */
  firstTime: string | null;
  lastTime: string | null;
  snapshots: number;
  dropped: Dropped;
  /** By symbol, then venue. */
  books: InspectedBook[];
  /** Another file with the very same rows, which would be read in its place. */
  copyOf: string | null;
}

/** Two files that both have a book over some time, and so cannot be surveyed together. */
export interface Overlap {
  files: [string, string];
  book: string;
  /** The time that they share, as decimal nanoseconds since the Unix epoch. */
  from: string;
  to: string;
}

/** What is in some files. It is plain JSON. */
export interface Inspection {
  files: InspectedFile[];
  skipped: SkippedFile[];
  overlaps: Overlap[];
}

interface Reading {
  source: RowSource;
  counts: Pick<InspectedFile, 'rows' | 'oneSidedRows' | 'firstTime' | 'lastTime'>;
  books: BookTally[];
}

function countRows(counts: Reading['counts'], { count, time, price }: RowBatch): void {
  if (count === 0) return;
  counts.rows += count;
  counts.firstTime ??= String(time[0]);
  counts.lastTime = String(time[count - 1]);
  for (let best = 0; best < count * SLOTS; best += SLOTS) {
    if (Number.isNaN(price[best]) || Number.isNaN(price[best + LEVELS])) counts.oneSidedRows++;
  }
}

async function readAlone(
  source: RowSource,
  pass: Pass,
  selection: Selection,
  tally: Tally,
): Promise<Reading> {
  const counts = { rows: 0, oneSidedRows: 0, firstTime: null, lastTime: null };
  const former = new SeriesFormer(selection, tally.openSeries);
  former.startSource(source);
  for await (const batch of pass.read(source)) {
    countRows(counts, batch);
    former.take(batch);
  }
  former.finish();
  return { source, counts, books: [...former.tracks.values()].map((track) => tally.of(track)) };
}

function inspectBook(book: BookTally, name: string, reason: LeftOutReason | undefined): InspectedBook {
  const { track, series, ticks } = book;
  const selected = track.source >= 0;
  return {
    ...countBook(book, name, reason !== undefined),
    series: series.length,
    tick: ticks.tick || null,
    firstTime: selected ? String(track.firstTime.toBigInt()) : null,
    lastTime: selected ? String(track.lastTime.toBigInt()) : null,
    leftOut: selected ? (reason ?? null) : null,
  };
}

/** A function that gives an unnamed or rolling book the name that its instrument has elsewhere, if it has one. */
function seeThroughAliases(books: Book[], nameOf: (book: Book) => string): (book: Book) => string {
  // Of two books with one instrument, the map keeps the later.
  const ranked = [...books.filter(isAlias), ...books.filter((book) => !isAlias(book))];
  const owners = new Map(ranked.map((book) => [book.instrument, book]));
  return (book) => nameOf((isAlias(book) && book.instrument && owners.get(book.instrument)) || book);
}

function findOverlaps(readings: Reading[], nameOf: (book: Book) => string): Overlap[] {
  const spans = readings.flatMap(({ source, books }) =>
    books
      .filter(({ track }) => track.source >= 0)
      .map(({ track }) => ({
        file: source.name,
        book: nameOf(track.book),
        from: track.firstTime.toBigInt(),
        to: track.lastTime.toBigInt(),
        firstTrade: track.firstTrade,
        lastTrade: track.lastTrade,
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
  const tally = new Tally(options);
  const { sources, skipped } = await openInputs(inputs, options);
  const { copies } = await orderSources(sources, options.signal);
  const pass = new Pass('inspect', sources, options);
  const readings: Reading[] = [];
  for (const source of sources) readings.push(await readAlone(source, pass, selection, tally));

  const originals = readings.filter(({ source }) => !copies.has(source));
  const tallies = originals.flatMap(({ books }) => books);
  selection.checkSymbols(tallies.map(({ track }) => track.book.symbol));
  const reasons = chooseLeftOut(tallies, selection, options.keepAllBooks);
  const allBooks = tallies.map(({ track }) => track.book);
  const nameOf = bookNamer(allBooks);

  const files = readings.map(({ source, counts, books: own }): InspectedFile => {
    const books = own
      .map((book) => inspectBook(book, nameOf(book.track.book), reasons.get(bookKey(book.track.book))))
      .sort((a, b) => compareText(a.symbol, b.symbol) || compareText(a.venue, b.venue));
    return {
      name: source.name,
      format: source.format,
      ...counts,
      snapshots: books.reduce((sum, book) => sum + book.snapshots, 0),
      dropped: sumDropped(books.map((book) => book.dropped)),
      books,
      copyOf: copies.get(source)?.name ?? null,
    };
  });
  return { files, skipped, overlaps: findOverlaps(originals, seeThroughAliases(allBooks, nameOf)) };
}
