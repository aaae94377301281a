import { BookList } from '../../book-list.ts';
import type { RowSource } from '../../rows.ts';
import { BookColumns } from '../../table/book-columns.ts';
import { ChoiceColumn } from '../../table/choice-column.ts';
import type { RowReader } from '../../table/row-reader.ts';
import { hasColumns, optionalColumn, readTable, requireColumn, type Table } from '../../table/table.ts';
import { BookBuilder, type DepthBook } from './book-builder.ts';
import { mergeById } from './merge-by-id.ts';
import { buildBooks, readPrice, sideColumn, type UpdateDecoder } from './update-table.ts';

type Columns = Record<
  'symbol' | 'time' | 'firstId' | 'lastId' | 'side' | 'type' | 'price' | 'size',
  number
> & {
  previousId: number | undefined;
};

/** A level of a full snapshot, a level's new size, or a change to its size. */
type UpdateType = 'snap' | 'set' | 'delta';

/** One of the files that are being read. */
interface FileColumns {
  reader: RowReader;
  columns: Columns;
  books: BookColumns;
  type: ChoiceColumn<UpdateType>;
  isBid: ChoiceColumn<boolean>;
}

/** What a book's earlier messages showed. */
interface History {
  /** The time of its latest row in a batch. */
  time: bigint;
  isAfterSnapshot: boolean;
  /** How many messages have continued their predecessor's ids exactly, or -1 once one has not. */
  consecutive: number;
}

/** Futures share their ids among all symbols, so without `pu` a jump is a gap only after this many without one. */
const MIN_CONSECUTIVE = 16;
const NAME = /(depth_)(snap|update)(?=[^/]*$)/i;

function findColumns(table: Table): Columns {
  const column = (name: string): number => requireColumn(table, name);
  return {
    symbol: column('symbol'),
    time: column(hasColumns(table, 'time') ? 'time' : 'timestamp'),
    firstId: column('first_update_id'),
    lastId: column('last_update_id'),
    previousId: optionalColumn(table, 'pu'),
    side: column('side'),
    type: column('update_type'),
    price: column('price'),
    size: column('qty'),
  };
}

/** Whether an update continues a book. The first one after a snapshot may start before it. */
function continues({ sequence }: DepthBook, history: History, firstId: number, previousId: number): boolean {
  if (history.isAfterSnapshot) return !(previousId > sequence) || firstId <= sequence + 1;
  if (previousId > 0) return previousId === sequence;
  const isNext = firstId === sequence + 1;
  if (history.consecutive >= MIN_CONSECUTIVE) return isNext;
  history.consecutive = isNext && history.consecutive >= 0 ? history.consecutive + 1 : -1;
  return true;
}

/** The rows of one message share their time and their ids. */
class BinanceUpdates implements UpdateDecoder {
  readonly builder: BookBuilder;
  private readonly list: BookList;
  private readonly files: FileColumns[] = [];
  private readonly histories: History[] = [];
  private file!: FileColumns;
  /** What the rows of the current message have in common. A typed array holds the time without allocating. */
  private readonly time = new BigInt64Array(1);
  private index = 0;
  private id = Number.NaN;
  private isSnapshot = false;
  /** Whether the book already includes the current message. */
  private isStale = false;
  /** The builder's open message. */
  private open: { index: number; time: bigint; isSnapshot: boolean } | undefined;

  constructor(
    file: string,
    private readonly columnsByFile: Map<string, Columns>,
  ) {
    this.list = new BookList(file);
    this.builder = new BookBuilder(this.list.books, () => this.file.reader);
  }

  apply(reader: RowReader): void {
    if (this.file?.reader !== reader) this.file = this.fileOf(reader);
    const { columns, books, type: types, isBid: sides } = this.file;
    const type = types.read();
    const index = books.index();
    const time = reader.time(columns.time, 'milliseconds');
    const id = reader.integer(columns.lastId);
    const isSnapshot = type === 'snap';
    if (id !== this.id || time !== this.time[0] || index !== this.index || isSnapshot !== this.isSnapshot) {
      this.time[0] = time;
      this.id = id;
      this.index = index;
      this.isSnapshot = isSnapshot;
      this.startMessage(time);
    }
    const isBid = sides.read();
    const price = readPrice(reader, columns.price);
    const size = type === 'delta' ? this.changedSize(isBid, price) : reader.amount(columns.size);
    if (!this.isStale) this.builder.setLevel(isBid, price, size);
  }

  finish(): void {
    const { open, builder } = this;
    // A last snapshot that is stamped before its book's latest row has no later message to join.
    if (open?.isSnapshot && open.time < this.histories[open.index].time)
      builder.book(open.index).invalidate();
    builder.endMessage();
  }

  private fileOf(reader: RowReader): FileColumns {
    const known = this.files.find((file) => file.reader === reader);
    if (known) return known;
    const columns = this.columnsByFile.get(reader.file) as Columns;
    const types = { snap: 'snap', set: 'set', delta: 'delta' } as const;
    const type = new ChoiceColumn<UpdateType>(reader, columns.type, types, 'snap, set or delta');
    const books = new BookColumns(
      reader,
      { symbol: columns.symbol },
      { symbol: '', venue: 'binance-futures' },
      this.list,
    );
    this.files.push({ reader, columns, books, type, isBid: sideColumn(reader, columns.side) });
    return this.files[this.files.length - 1];
  }

  private startMessage(time: bigint): void {
    const { builder, id, index, isSnapshot, open } = this;
    const { reader, columns } = this.file;
    const book = builder.book(index);
    this.histories[index] ??= { time: 0n, isAfterSnapshot: false, consecutive: 0 };
    const history = this.histories[index];
    this.isStale = book.isKnown && (isSnapshot ? id < book.sequence && id > 0 : id <= book.sequence);
    if (this.isStale) return;

    // Snapshots are fetched apart from the stream, so their times need not fit between those of the updates.
    if (
      open?.isSnapshot &&
      (open.time < this.histories[open.index].time || (open.index === index && time < open.time))
    )
      builder.joinNextMessage();
    else if (open) this.histories[open.index].time = open.time;
    builder.startMessage(index, time, 0n);
    this.open = { index, time, isSnapshot };

    if (isSnapshot) book.startSnapshot();
    else if (book.isKnown) {
      const previousId = columns.previousId === undefined ? Number.NaN : reader.number(columns.previousId);
      if (!continues(book, history, reader.integer(columns.firstId), previousId)) book.invalidate();
    }
    book.sequence = id;
    history.isAfterSnapshot = isSnapshot;
  }

  private changedSize(isBid: boolean, price: number): number {
    const { reader, columns } = this.file;
    const change = reader.number(columns.size);
    const { bids, asks } = this.builder.book(this.index);
    // Binance's sizes have at most eight decimals, and rounding to them lets a level come back to exactly 0.
    const size = Math.round(((isBid ? bids : asks).sizeAt(price) + change) * 1e8) / 1e8;
    if (Number.isNaN(size)) throw reader.inputError(columns.size, 'is not a number. Fix or remove the line.');
    // A level deeper than the snapshot went can lose more than it is known to have.
    return Math.max(0, size);
  }
}

/** Whether a table has the columns of Binance's depth files. */
export function isBinanceDepth(table: Table): boolean {
  return (
    hasColumns(table, 'last_update_id') &&
    (hasColumns(table, 'update_type') || hasColumns(table, 'side', 'qty'))
  );
}

/** If a file is named like one of a download's pair, tells which it is, and gives the path of the other. */
export function parseBinanceName(path: string): { isSnapshots: boolean; partner: string } | undefined {
  const kind = NAME.exec(path)?.[2].toLowerCase();
  if (!kind) return undefined;
  return {
    isSnapshots: kind === 'snap',
    partner: path.replace(NAME, kind === 'snap' ? '$1update' : '$1snap'),
  };
}

/** Binance's depth data: one table, or the updates and the snapshots as a download has them. */
export function binanceSource(updates: Table, snapshots?: Table): RowSource {
  const { name, size } = updates.file;
  const tables = snapshots ? [updates, snapshots] : [updates];
  const columns = new Map(tables.map((table) => [table.file.name, findColumns(table)]));
  return {
    name,
    format: 'binance-updates',
    bytes: size,
    batches(signal) {
      const [first, second] = tables.map((table) => {
        const own = columns.get(table.file.name) as Columns;
        return { blocks: readTable(table, own, signal), id: own.lastId };
      });
      return buildBooks(
        second ? mergeById(first, second) : first.blocks,
        () => new BinanceUpdates(name, columns),
      );
    },
  };
}
