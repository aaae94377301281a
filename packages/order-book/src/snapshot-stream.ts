import { check, checkOptions, isListOf } from './arguments.ts';
import { BookList } from './book-list.ts';
import { formatList, InputError, quote } from './errors.ts';
import { append, findProblem, type Row, type RowOptions } from './from-rows.ts';
import { bookKey, LEVELS, RowBatch, SLOTS } from './rows.ts';
import type { BookState } from './series/book-state.ts';
import { SeriesBuilder } from './series/builder.ts';
import type { NormalizedLevels } from './series/levels.ts';
import { StepHistogram } from './series/opening-tick.ts';
import { ScanStats } from './series/scan-stats.ts';
import { Selection, type SeriesOptions } from './series/selection.ts';
import type { SeriesSink, SnapshotRun } from './series/snapshot-run.ts';
import { TickFinder } from './series/tick.ts';

/** Options for {@link SnapshotStream}. They mean what they do for `survey` and `fromRows`. */
export type StreamOptions = Pick<SeriesOptions, 'pauseMinutes' | 'minSeriesSnapshots' | 'openingSnapshots'> &
  Pick<RowOptions, 'calendar' | 'extraColumns'>;

/** Why a row gave no snapshot. */
export type SkipReason = 'halted' | 'oneSided' | 'crossed';

/** A book's latest snapshot. You may keep it. */
export interface StreamedSnapshot {
  /** Books are numbered from 0 as they first appear. */
  readonly book: number;
  /** Its position in its series. One with the same index as the book's last takes that one's place. */
  readonly index: number;
  readonly time: bigint;
  /** Ten levels, in price units. A missing level has size 0 and repeats the price before it. */
  readonly bidPrice: readonly number[];
  readonly askPrice: readonly number[];
  readonly bidSize: readonly number[];
  readonly askSize: readonly number[];
  readonly tradeVolume: number;
  readonly isTrade: boolean;
  /** The values of the `extraColumns`, in their order. */
  readonly extra: readonly number[];
  /** The series' first best bid. */
  readonly referencePrice: number;
  /** The series' opening tick. Before the last of the `openingSnapshots`, it is an estimate from the first. */
  readonly openingTick: number;
}

const NAME = 'the stream';
const FIELDS = ['symbol', 'venue', 'time', 'exchangeTime', 'bids', 'asks', 'trade', 'event', 'extra'];

/** The largest step that divides all of a row's prices. */
function stepOf(levels: NormalizedLevels, row: number): bigint {
  const priceStart = levels.priceIndex[row] * SLOTS;
  const ticks = new TickFinder();
  ticks.add(levels.price, priceStart);
  return ticks.stepOf(levels.price, priceStart);
}

function slice(values: ArrayLike<number>, from: number, length: number): number[] {
  const copy: number[] = [];
  for (let at = from; at < from + length; at++) copy.push(values[at]);
  return copy;
}

/** What is known of one book's series from its finished snapshots, which the pending one follows. */
class StreamedBook implements SeriesSink {
  referencePrice = 0;
  openingTick = 0;
  private snapshots = 0;
  private earlierSteps = new StepHistogram();
  private steps = new StepHistogram();

  constructor(
    readonly state: BookState,
    private readonly limits: Pick<ScanStats, 'minSeriesSnapshots' | 'openingSnapshots'>,
  ) {}

  add({ count, levels, rows }: SnapshotRun): void {
    for (let index = 0; index < count; index++)
      if (this.snapshots++ < this.limits.openingSnapshots) this.steps.add(stepOf(levels, rows[index]));
  }

  close(): void {
    if (this.snapshots >= this.limits.minSeriesSnapshots) this.earlierSteps.merge(this.steps);
    this.steps = new StepHistogram();
    this.snapshots = 0;
  }

  /** Takes the pending snapshot into account, and gives its index. */
  placePending(): number {
    const { pending, endsBeforePending } = this.state;
    if (endsBeforePending && this.snapshots > 0) this.close();
    const index = this.snapshots;
    if (index === 0) this.referencePrice = pending.levels.price[pending.priceStart];
    if (index === 0 || index === this.limits.openingSnapshots - 1) {
      const steps = new StepHistogram();
      steps.merge(this.earlierSteps);
      steps.merge(this.steps);
      steps.add(stepOf(pending.levels, pending.row));
      // Prices that are all 0 have no step.
      this.openingTick = steps.commonStep() || 1;
    }
    return index;
  }
}

/** Forms snapshots and series from rows as they arrive, by the same rules as `survey`, and without waiting for later rows. */
export class SnapshotStream {
  readonly #options: StreamOptions;
  readonly #extraColumns: readonly string[];
  readonly #limits: ScanStats;
  readonly #list = new BookList(NAME);
  readonly #books = new Map<string, StreamedBook>();
  readonly #batch: RowBatch;
  readonly #builder: SeriesBuilder;
  #latest: BookState | undefined;

  constructor(options: StreamOptions = {}) {
    checkOptions(options);
    const { pauseMinutes, extraColumns = [] } = options;
    const areNames = isListOf(extraColumns, (column) => typeof column === 'string');
    check(areNames, 'extraColumns', 'an array of names', extraColumns);
    this.#options = options;
    this.#extraColumns = extraColumns;
    this.#limits = new ScanStats(options);
    this.#batch = new RowBatch(this.#list.books, 1).withExtraColumns(extraColumns.length);
    const openSeries = ({ book }: BookState): SeriesSink => this.#bookOf(bookKey(book));
    this.#builder = new SeriesBuilder(new Selection({ pauseMinutes }), openSeries, extraColumns.length);
    this.#builder.startSource({ name: NAME, format: 'rows', batches: () => [] });
  }

  /**
   * Takes a book's next row, and gives its snapshot. A row with the same time as the last is merged with it.
   * @throws InputError if the row is malformed or out of order. The stream is then as it was.
   */
  add(row: Row): StreamedSnapshot | SkipReason {
    const problem = this.#findProblem(row);
    if (problem) throw new InputError(`The row cannot be used: ${problem}.`);
    const identity = { symbol: row.symbol, venue: row.venue ?? '', calendar: this.#options.calendar };
    const key = bookKey(identity);
    const id = this.#list.indexOf(identity, key);
    this.#batch.count = 0;
    append(this.#batch, row, id, this.#extraColumns);
    this.#builder.addBatch(this.#batch);

    const book = this.#bookOf(key);
    const { pending, pendingDropReason } = book.state;
    this.#latest = book.state;
    if (pendingDropReason) return pendingDropReason as SkipReason;
    const index = book.placePending();
    const { price, bidSize, askSize } = pending.levels;
    return {
      book: id,
      index,
      time: row.time,
      bidPrice: slice(price, pending.priceStart, LEVELS),
      askPrice: slice(price, pending.priceStart + LEVELS, LEVELS),
      bidSize: slice(bidSize, LEVELS * pending.row, LEVELS),
      askSize: slice(askSize, LEVELS * pending.row, LEVELS),
      tradeVolume: Math.fround(pending.tradeVolume),
      isTrade: pending.isTrade,
      extra: slice(pending.extra, 0, this.#extraColumns.length),
      referencePrice: book.referencePrice,
      openingTick: book.openingTick,
    };
  }

  /** Drops the snapshot that `add` has just given, so that its book's next one takes its index. */
  dropLatest(): void {
    if (this.#latest) this.#latest.pending.isBadBook = true;
  }

  #bookOf(key: string): StreamedBook {
    let book = this.#books.get(key);
    if (!book) {
      book = new StreamedBook(this.#builder.states.get(key) as BookState, this.#limits);
      this.#books.set(key, book);
    }
    return book;
  }

  // A misspelt field or column would otherwise read as a row without a trade, or as an empty cell.
  #findProblem(row: Row): string | undefined {
    const problem = findProblem(row, Object.keys(row?.extra ?? {}));
    if (problem) return problem;
    for (const field in row) {
      if (!FIELDS.includes(field)) return `it has ${quote(field)}, and the fields are ${FIELDS.join(', ')}`;
    }
    const missing = this.#extraColumns.filter((name) => row.extra?.[name] === undefined);
    if (missing.length > 0) return `extra lacks ${formatList(missing.map(quote))}. Give null for a blank`;
    const huge = this.#extraColumns.find(
      (name) => Math.abs(Math.fround(row.extra?.[name] ?? 0)) === Infinity,
    );
    return huge && `extra's ${quote(huge)} is infinite, or too large for float32`;
  }
}
