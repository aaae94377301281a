import { formatCount, limitError } from '../../errors.ts';
import { LIMITS } from '../../limits.ts';
import { type Book, EVENT, LEVELS, ROW_FLAG, RowBatch, SLOTS } from '../../rows.ts';
import { BookSide } from './book-side.ts';

/** All the levels of one book. */
export class DepthBook {
  readonly bids = new BookSide(-1);
  readonly asks = new BookSide(1);
  /** False before the first full snapshot, and from a gap until the next. */
  isKnown = false;
  /** The number of the last message that was applied, in a format that numbers them. */
  sequence = Number.NaN;

  /** Empties the book, for the levels of a full snapshot to follow. */
  startSnapshot(): void {
    this.bids.clear();
    this.asks.clear();
    this.isKnown = true;
  }

  /** Forgets the levels, because a message was lost. */
  invalidate(): void {
    this.startSnapshot();
    this.isKnown = false;
  }
}

/** Builds books from the level updates of any format. Each message becomes one row, with its book's best levels. */
export class BookBuilder {
  private readonly depthBooks: DepthBook[] = [];
  private batch: RowBatch;
  private fileRows = new Uint32Array(0);
  /** The book of the message that is being applied. Its times are already in the batch's next row. */
  private open: DepthBook | undefined;
  private openRows = 0;

  constructor(
    books: readonly Book[],
    /** Where the update that is being applied comes from. */
    private readonly locate: () => { file: string; place: string },
  ) {
    this.batch = new RowBatch(books, 1);
  }

  /** The levels of the book with this index. */
  book(index: number): DepthBook {
    this.depthBooks[index] ??= new DepthBook();
    return this.depthBooks[index];
  }

  /** Prepares a batch for up to this many new messages. */
  startBatch(messages: number): void {
    const old = this.batch;
    const { count } = old;
    if (old.capacity < messages + 2) {
      this.batch = new RowBatch(old.books, 2 * messages + 2);
      this.fileRows = new Uint32Array(this.batch.capacity);
      this.batch.fileRows = this.fileRows;
    }
    this.batch.book[0] = old.book[count];
    this.batch.time[0] = old.time[count];
    this.batch.exchangeTime[0] = old.exchangeTime[count];
    this.batch.count = 0;
  }

  /** Ends the open message, and starts one for a book. `exchangeTime` is 0 if it is not known. */
  startMessage(index: number, time: bigint, exchangeTime: bigint): DepthBook {
    this.endMessage();
    const { batch } = this;
    batch.book[batch.count] = index;
    batch.time[batch.count] = time;
    batch.exchangeTime[batch.count] = exchangeTime;
    this.open = this.book(index);
    return this.open;
  }

  /** Counts one of the file's rows as part of the open message. */
  countRow(): void {
    this.openRows++;
  }

  /** Sets the size of a level in the open message's book. A size of 0 removes the level. */
  setLevel(isBid: boolean, price: number, size: number): void {
    const { open } = this;
    if (!open?.isKnown) return;
    const side = isBid ? open.bids : open.asks;
    side.set(price, size);
    if (side.depth > LIMITS.bookLevels) {
      throw limitError(
        `one side of the book has more than ${formatCount(LIMITS.bookLevels)} levels`,
        'Keep the rows with a size of 0, which remove levels.',
        this.locate(),
      );
    }
  }

  /** Lets the open message join the next one, instead of becoming a row. */
  joinNextMessage(): void {
    this.open = undefined;
  }

  /** Ends the open message, if there is one. */
  endMessage(): void {
    const { batch, open } = this;
    if (!open) return;
    const row = batch.count++;
    open.bids.copyBest(batch, row * SLOTS);
    open.asks.copyBest(batch, row * SLOTS + LEVELS);
    batch.flags[row] = open.isKnown ? 0 : ROW_FLAG.noSnapshot;
    batch.event[row] = open.isKnown ? EVENT.quote : EVENT.clear;
    this.fileRows[row] = this.openRows;
    this.open = undefined;
    this.openRows = 0;
  }

  /** The messages that ended since `startBatch`. */
  takeBatch(progress: number): RowBatch {
    this.batch.progress = progress;
    return this.batch;
  }
}
