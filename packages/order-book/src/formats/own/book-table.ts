import { EVENT, type RowBatch, type RowSource } from '../../rows.ts';
import { ExtraColumns } from '../../table/extra-columns.ts';
import { levelPositions, levelsOf, readLevels } from '../../table/level-columns.ts';
import type { RowReader } from '../../table/row-reader.ts';
import {
  decodeTable,
  headerError,
  positionsOf,
  type RowDecoder,
  readFirstRows,
  type Table,
} from '../../table/table.ts';
import { checkLevelOrder, checkOneInstrument, checkPriceUnit } from './first-rows.ts';
import { findLevelRoles } from './level-names.ts';
import { findColumn, listColumns, type TableOptions } from './options.ts';
import { findKeyColumns, RowKeys } from './row-keys.ts';

function readTrade(reader: RowReader, column: number, batch: RowBatch, row: number): void {
  const volume = reader.number(column) || 0;
  batch.event[row] = volume === 0 ? EVENT.quote : EVENT.trade;
  batch.tradeVolume[row] = volume;
}

/** A user's own table, with one book in each row. */
export async function bookTableSource(table: Table, options: TableOptions): Promise<RowSource> {
  const { columns: mapping = {} } = options;
  const all = [...table.columns.keys()];
  const sample = await readFirstRows(table, all);
  const roles = findLevelRoles(table, mapping, sample);
  const keys = findKeyColumns(table, mapping, 'time');
  const trade = findColumn(table, mapping, 'tradeVolume');
  const levels = levelsOf([
    { prices: roles.bidPrice, sizes: roles.bidSize },
    { prices: roles.askPrice, sizes: roles.askSize },
  ]);
  const used = [...levelPositions(levels), ...positionsOf(keys), ...positionsOf(trade)];
  const twice = used.find((column, index) => used.indexOf(column) !== index);
  if (twice !== undefined)
    throw headerError(
      table,
      `the column ${listColumns(table, [twice])} is given two roles. Correct the mapping of columns.`,
    );
  if (sample) {
    checkPriceUnit(table, sample, roles);
    checkLevelOrder(table, sample, roles);
    const unused = all.filter((column) => !used.includes(column));
    if (keys.symbol === undefined) checkOneInstrument(table, sample, roles, unused);
  }
  const extra = await ExtraColumns.of(table, used);

  function createDecoder(reader: RowReader): RowDecoder {
    const rowKeys = new RowKeys(table, reader, keys, options);
    return {
      books: rowKeys.bookColumns.books,
      decode(batch, row) {
        rowKeys.decode(batch, row);
        if (trade !== undefined) readTrade(reader, trade, batch, row);
      },
      decodeColumns: (block, batch) => readLevels(reader, block, levels, batch, true),
    };
  }
  return {
    name: table.file.name,
    format: 'table',
    bytes: table.file.size,
    hasTrades: trade !== undefined,
    extraColumns: extra.names,
    batches: (signal, chosen) => decodeTable(table, used, createDecoder, signal, extra.positions(chosen)),
  };
}
