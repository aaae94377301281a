import { LEVELS, type RowSource } from '../rows.ts';
import { BookColumns, type NameColumns } from '../table/book-columns.ts';
import { ExtraColumns } from '../table/extra-columns.ts';
import { type LevelColumn, levelPositions, levelsOf, readLevels } from '../table/level-columns.ts';
import type { RowReader } from '../table/row-reader.ts';
import { decodeTable, optionalColumn, type RowDecoder, requireColumn, type Table } from '../table/table.ts';

/** The columns that every Tardis file has. */
export type TardisColumns = NameColumns & { time: number; exchangeTime: number | undefined };

const LEVEL_COLUMN = /^(?:ask|bid)s\[(\d+)\]/;

/** Finds the columns that every Tardis file has. */
export function findTardisColumns(table: Table): TardisColumns {
  return {
    venue: requireColumn(table, 'exchange'),
    symbol: requireColumn(table, 'symbol'),
    time: requireColumn(table, 'local_timestamp'),
    exchangeTime: optionalColumn(table, 'timestamp'),
  };
}

/** Checks the times of a Tardis file's first rows, and starts the list of its books. */
export function startTardisFile(reader: RowReader, columns: TardisColumns): BookColumns {
  reader.checkTimePrecision(columns.time, 'microseconds');
  return new BookColumns(reader, columns, { symbol: '', venue: '' });
}

function findLevels(table: Table): LevelColumn[] {
  const depths = table.columns.flatMap((name) => LEVEL_COLUMN.exec(name)?.slice(1).map(Number) ?? []);
  const depth = Math.min(LEVELS, 1 + depths.reduce((deepest, level) => Math.max(deepest, level), 0));
  const field = (side: string, name: string): number[] =>
    Array.from({ length: depth }, (_, level) =>
      requireColumn(table, depths.length > 0 ? `${side}s[${level}].${name}` : `${side}_${name}`),
    );
  return levelsOf(
    ['bid', 'ask'].map((side) => ({ prices: field(side, 'price'), sizes: field(side, 'amount') })),
  );
}

/** A Tardis `book_snapshot` file of any depth, or a `quotes` or `book_ticker` file. */
export async function tardisSource(table: Table): Promise<RowSource> {
  const levels = findLevels(table);
  const columns = findTardisColumns(table);
  const used = [columns, levelPositions(levels)];
  const allLevels = [...table.columns.keys()].filter((column) => LEVEL_COLUMN.test(table.columns[column]));
  const extra = await ExtraColumns.of(table, [used, allLevels]);

  function createDecoder(reader: RowReader): RowDecoder {
    const books = startTardisFile(reader, columns);
    return {
      books: books.books,
      decode(batch, row) {
        batch.book[row] = books.index();
        batch.time[row] = reader.time(columns.time, 'microseconds');
        batch.exchangeTime[row] = reader.optionalTime(columns.exchangeTime, 'microseconds');
      },
      decodeColumns: (block, batch) => readLevels(reader, block, levels, batch, false),
    };
  }
  return {
    name: table.file.name,
    format: allLevels.length > 0 ? 'tardis' : 'tardis-quotes',
    bytes: table.file.size,
    extraColumns: extra.names,
    batches: (signal, chosen) => decodeTable(table, used, createDecoder, signal, extra.positions(chosen)),
  };
}
