import { quote } from '../../errors.ts';
import { firstTimes } from '../../inputs/recipe.ts';
import { EVENT, LEVELS, type RowBatch, type RowSource } from '../../rows.ts';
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
import { formatTime } from '../../time.ts';
import {
  checkClocks,
  checkInstruments,
  checkLevelOrder,
  checkOneRowPerSnapshot,
  checkPriceUnit,
  checkSignedVolume,
  decodeFirstRows,
  type FirstRows,
} from './first-rows.ts';
import { findLevelRoles } from './level-names.ts';
import { findColumn, listColumns, type TableOptions } from './options.ts';
import { findKeyColumns, RowKeys } from './row-keys.ts';

function readTrade(reader: RowReader, column: number, batch: RowBatch, row: number): void {
  const volume = reader.number(column) || 0;
  batch.event[row] = volume === 0 ? EVENT.quote : EVENT.trade;
  batch.tradeVolume[row] = volume;
}

function describeRoles({ names }: Table, roles: Record<string, number | number[] | undefined>): string {
  const found = Object.entries(roles).flatMap(([role, columns = []]) => {
    const list = [columns]
      .flat()
      .slice(0, LEVELS)
      .map((column) => quote(names[column]));
    return list.length === 0 ? [] : `${role} ${list.length > 1 ? `${list[0]} to ${list.at(-1)}` : list[0]}`;
  });
  return `Columns: ${found.join(', ')}`;
}

function describeFirstRow({ batch, bids, asks }: FirstRows): string {
  const delay =
    batch.exchangeTime[0] > 0n
      ? `, received ${Number(batch.time[0] - batch.exchangeTime[0]) / 1e6} ms after the exchange's time`
      : '';
  const [bid, ask] = [bids[0], asks[0]].map((price) => (Number.isNaN(price) ? 'none' : price));
  return `First row: ${formatTime(batch.time[0])}, bid ${bid}, ask ${ask}${delay}`;
}

/** A user's own table, with one snapshot in each row. */
export async function bookTableSource(
  table: Table,
  options: TableOptions,
  isReopened = false,
): Promise<RowSource> {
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
  const first =
    sample && !isReopened && decodeFirstRows(table, sample, roles, new RowKeys(table, sample, keys, options));
  if (first) {
    checkPriceUnit(first, roles);
    checkLevelOrder(first, roles);
    checkOneRowPerSnapshot(first);
    checkClocks(first, keys);
    checkInstruments(
      first,
      all.filter((column) => !used.includes(column)),
      keys.symbol !== undefined,
    );
    if (trade !== undefined) checkSignedVolume(first, trade);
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
  const batches: RowSource['batches'] = (signal, chosen) =>
    decodeTable(table, used, createDecoder, signal, extra.positions(chosen));
  if (first) firstTimes.set(batches, first.batch.time[0]);
  return {
    name: table.file.name,
    format: 'table',
    bytes: table.file.size,
    notes: [
      describeRoles(table, { ...keys, ...roles, tradeVolume: trade }),
      ...(first ? [describeFirstRow(first)] : []),
    ],
    hasTrades: trade !== undefined,
    extraColumns: extra.names,
    batches,
  };
}
