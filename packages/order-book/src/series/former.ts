import { formatCount, InputError } from '../errors.ts';
import { checkBookCount } from '../limits.ts';
import { type Book, bookKey, EVENT, type RowBatch, type RowSource } from '../rows.ts';
import { formatTime, Instant } from '../time.ts';
import { Levels, readyLevels, SHAPE } from './levels.ts';
import type { Selection } from './selection.ts';
import type { Snapshot } from './snapshot.ts';
import { type OpenSeries, Track } from './track.ts';

/** A book's symbol, with its venue if it has one. */
export function describeBook({ symbol, venue }: Book): string {
  return venue === '' ? symbol : `${symbol} on ${venue}`;
}

/** Forms series from the rows of one source after another. Every pass over the data goes through this. */
export class SeriesFormer {
  /** Every book met, selected or not, by its key. */
  readonly tracks = new Map<string, Track>();
  /** Rows taken from the current source. */
  sourceRows = 0;
  private readonly sourceNames: string[] = [];
  /** The track of each of the current source's books. */
  private sourceTracks: Track[] = [];
  private readonly time = new Instant();
  private readyLevels: WeakMap<RowBatch, Levels> | undefined;
  private ownLevels = new Levels(0);

  constructor(
    private readonly selection: Selection,
    private readonly openSeries: OpenSeries,
  ) {}

  startSource({ name, batches }: RowSource): void {
    this.readyLevels = readyLevels.get(batches);
    this.sourceNames.push(name);
    this.sourceTracks = [];
    this.sourceRows = 0;
  }

  take(batch: RowBatch): void {
    const { time, selection } = this;
    const source = this.sourceNames.length - 1;
    const levels = this.readyLevels?.get(batch) ?? this.findLevels(batch);
    const borrowers: Snapshot[] = [];
    for (let row = 0; row < batch.count; row++) {
      this.sourceRows++;
      const index = batch.book[row];
      const track = this.sourceTracks[index] ?? this.findTrack(batch, index);
      track.rows++;
      time.set(batch.timeHalves[2 * row + 1], batch.timeHalves[2 * row]);
      if (time.high > 0x7fffffff) throw this.fault('the time is before 1970. Mend or remove the row.');
      const day = track.selected ? track.dayAt(time) : 0;
      if (!track.selected || !selection.hasTime(time, day)) {
        track.dropped.unselected++;
        continue;
      }
      if (track.source >= 0 && time.since(track.pending.time) <= 0) this.checkOrder(track, batch, row);
      track.advance(time, day);
      track.note(batch.event[row], batch.tradeVolume[row], batch.books[index].contract);
      track.source = source;
      const { pending } = track;
      if (!pending.isBorrowing) borrowers.push(pending);
      pending.borrow(levels, row);
      if (levels.shape[row] === SHAPE.invalid || !Number.isFinite(pending.tradeVolume)) {
        throw this.fault('a price or size is not finite, or a size is negative. Mend or remove the row.');
      }
    }
    for (const snapshot of borrowers) snapshot.keep();
  }

  /** Settles every book's last snapshot, and closes its series. */
  finish(): void {
    for (const track of this.tracks.values()) track.finish();
  }

  private get sourceName(): string {
    return this.sourceNames[this.sourceNames.length - 1];
  }

  private fault(reason: string): InputError {
    return new InputError(reason, { file: this.sourceName, place: `row ${formatCount(this.sourceRows)}` });
  }

  private findLevels(batch: RowBatch): Levels {
    if (this.ownLevels.capacity < batch.count) this.ownLevels = new Levels(batch.capacity);
    this.ownLevels.fill(batch);
    return this.ownLevels;
  }

  private findTrack(batch: RowBatch, index: number): Track {
    const book = batch.books[index];
    if (!book) throw this.fault(`the row is in book ${index}, but the batch lists ${batch.books.length}.`);
    let track = this.tracks.get(bookKey(book));
    if (!track) {
      track = new Track(book, this.selection.hasSymbol(book.symbol), this.selection.pause, this.openSeries);
      this.tracks.set(bookKey(book), track);
      checkBookCount(this.tracks.size, this.sourceName);
    }
    this.sourceTracks[index] = track;
    return track;
  }

  /** Looks into a row that is no later than its book's last. */
  private checkOrder(track: Track, batch: RowBatch, row: number): void {
    const sameSource = track.source === this.sourceNames.length - 1;
    if (this.time.since(track.pending.time) === 0) {
      // Files may part in the middle of one time, but a trade on both sides of the cut would count twice.
      const repeatsTrade = batch.event[row] === EVENT.trade && batch.tradeVolume[row] === track.lastTrade;
      if (sameSource || !repeatsTrade) return;
    }
    const book = describeBook(track.book);
    const now = formatTime(this.time.toBigInt());
    const last = formatTime(track.pending.time.toBigInt());
    if (sameSource) {
      throw this.fault(
        `time runs backwards for ${book}, from ${last} to ${now}. Keep rows in the vendor's order.`,
      );
    }
    throw new InputError(
      `it overlaps ${this.sourceNames[track.source]}, which has ${book} up to ${last}, while this file has it ` +
        `from ${now}. Leave one of the two out.`,
      { file: this.sourceName },
    );
  }
}
