import { BookList } from '../book-list.ts';
import type { DataFile } from '../io/file.ts';
import { type Book, LEVELS, type RowBatch, type RowSource, SLOTS } from '../rows.ts';
import { type CsvLayout, optionalColumn, readCsv, requireColumn } from '../text/csv.ts';
import type { RowReader } from '../text/row-reader.ts';
import { decodeTable, type RowDecoder } from '../text/table.ts';

interface Columns {
  exchange: number;
  symbol: number;
  time: number;
  exchangeTime: number | undefined;
  levels: { slot: number; price: number; amount: number }[];
}

function findColumns(layout: CsvLayout, file: string): Columns {
  const column = (name: string): number => requireColumn(layout, name, file);
  const depths = layout.columns.map((name) => Number(/^(?:ask|bid)s\[(\d+)\]/.exec(name)?.[1] ?? 0));
  const depth = Math.min(LEVELS, 1 + depths.reduce((deepest, level) => Math.max(deepest, level)));
  const levels = ['bids', 'asks'].flatMap((side, sideIndex) =>
    Array.from({ length: depth }, (_, level) => ({
      slot: sideIndex * LEVELS + level,
      price: column(`${side}[${level}].price`),
      amount: column(`${side}[${level}].amount`),
    })),
  );
  return {
    exchange: column('exchange'),
    symbol: column('symbol'),
    time: column('local_timestamp'),
    exchangeTime: optionalColumn(layout, 'timestamp', file),
    levels,
  };
}

class TardisDecoder implements RowDecoder {
  readonly books: Book[];
  private readonly list: BookList;

  constructor(
    file: string,
    private readonly columns: Columns,
    private readonly reader: RowReader,
  ) {
    this.list = new BookList(file);
    this.books = this.list.books;
    reader.checkTimePrecision(columns.time, 'microseconds');
  }

  decode(batch: RowBatch, row: number): void {
    const { columns, reader } = this;
    batch.book[row] = this.bookIndex();
    batch.time[row] = reader.time(columns.time, 'microseconds');
    batch.exchangeTime[row] = reader.optionalTime(columns.exchangeTime, 'microseconds');
    batch.price.fill(Number.NaN, row * SLOTS, (row + 1) * SLOTS);
    for (const level of columns.levels) {
      const price = reader.number(level.price);
      if (Number.isNaN(price) && reader.number(level.amount) > 0) {
        throw reader.inputError(
          level.price,
          'is missing, though the level has an amount. Fix or remove the line.',
        );
      }
      batch.price[row * SLOTS + level.slot] = price;
      batch.size[row * SLOTS + level.slot] = Number.isNaN(price) ? 0 : reader.amount(level.amount);
    }
  }

  private bookIndex(): number {
    // Restore the vendor's letter case, which a saved copy may have lost.
    const symbol = this.name(this.columns.symbol).toUpperCase();
    return this.list.indexOf({ symbol, venue: this.name(this.columns.exchange).toLowerCase() });
  }

  private name(column: number): string {
    const name = this.reader.text(column);
    if (name === '') throw this.reader.inputError(column, 'is empty. Fix or remove the line.');
    return name;
  }
}

/** A Tardis `book_snapshot` file of any depth. */
export function tardisSource(file: DataFile, layout: CsvLayout): RowSource {
  const { name, size } = file;
  const columns = findColumns(layout, name);
  return {
    name,
    format: 'tardis',
    bytes: size,
    batches: (signal) =>
      decodeTable(
        name,
        layout,
        readCsv({ ...file, signal }, layout),
        (reader) => new TardisDecoder(name, columns, reader),
      ),
  };
}
