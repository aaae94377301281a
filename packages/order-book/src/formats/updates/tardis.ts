import type { RowSource } from '../../rows.ts';
import type { BookColumns } from '../../table/book-columns.ts';
import { booleanColumn, type ChoiceColumn } from '../../table/choice-column.ts';
import type { RowReader } from '../../table/row-reader.ts';
import { positionsOf, readTable, requireColumn, type Table } from '../../table/table.ts';
import { findTardisColumns, startTardisFile, type TardisColumns } from '../tardis.ts';
import { BookBuilder } from './book-builder.ts';
import { buildBooks, readPrice, sideColumn, type UpdateDecoder } from './update-table.ts';

type Columns = TardisColumns & Record<'isSnapshot' | 'side' | 'price' | 'amount', number>;

/** The rows of one message share their `local_timestamp`. There are no sequence numbers. */
class TardisUpdates implements UpdateDecoder {
  readonly builder: BookBuilder;
  private readonly books: BookColumns;
  private readonly isSnapshot: ChoiceColumn<boolean>;
  private readonly isBid: ChoiceColumn<boolean>;
  /** For each book whose last row was part of a snapshot, that row's time. */
  private readonly snapshotTimes: (bigint | undefined)[] = [];
  /** The open message's two times. A typed array holds them without allocating. */
  private readonly times = new BigInt64Array(2);
  /** The last of the columns in which the rows of a message agree. */
  private readonly lastMessageColumn: number;
  private book = -1;
  private wasSnapshot = false;

  constructor(
    reader: RowReader,
    private readonly columns: Columns,
  ) {
    this.books = startTardisFile(reader, columns);
    this.builder = new BookBuilder(this.books.books, () => reader);
    this.isSnapshot = booleanColumn(reader, columns.isSnapshot);
    const { side, price, amount, ...message } = columns;
    this.lastMessageColumn = Math.max(...positionsOf(message));
    this.isBid = sideColumn(reader, side);
  }

  apply(reader: RowReader): void {
    const { columns } = this;
    if (!reader.repeats(this.lastMessageColumn)) this.findMessage(reader);
    this.builder.setLevel(this.isBid.read(), readPrice(reader, columns.price), reader.amount(columns.amount));
  }

  /** Starts a new message, unless the row continues the open one. */
  private findMessage(reader: RowReader): void {
    const { columns, builder, times } = this;
    const book = this.books.index();
    const time = reader.time(columns.time, 'microseconds');
    const exchangeTime = reader.optionalTime(columns.exchangeTime, 'microseconds');
    const isSnapshot = this.isSnapshot.read();
    // Rows that differ only in exchange time are joined later, after the check for rounded times has seen them.
    if (
      time !== times[0] ||
      exchangeTime !== times[1] ||
      book !== this.book ||
      isSnapshot !== this.wasSnapshot
    ) {
      times[0] = time;
      times[1] = exchangeTime;
      this.book = book;
      this.wasSnapshot = isSnapshot;
      const levels = builder.startMessage(book, time, exchangeTime);
      // Some exchanges send nothing but snapshots, and each replaces the one before.
      if (isSnapshot && this.snapshotTimes[book] !== time) levels.startSnapshot();
      this.snapshotTimes[book] = isSnapshot ? time : undefined;
    }
  }

  finish(): void {
    this.builder.endMessage();
  }
}

/** A Tardis `incremental_book_L2` file. */
export function tardisUpdateSource(table: Table): RowSource {
  const [isSnapshot, side, price, amount] = ['is_snapshot', 'side', 'price', 'amount'].map((name) =>
    requireColumn(table, name),
  );
  const columns = { ...findTardisColumns(table), isSnapshot, side, price, amount };
  return {
    name: table.file.name,
    format: 'tardis-updates',
    bytes: table.file.size,
    batches: (signal) =>
      buildBooks(readTable(table, columns, signal), (reader) => new TardisUpdates(reader, columns)),
  };
}
