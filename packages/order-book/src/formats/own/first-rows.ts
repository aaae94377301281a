import { quote } from '../../errors.ts';
import { LEVELS } from '../../rows.ts';
import type { RowReader } from '../../table/row-reader.ts';
import { headerError, type Table } from '../../table/table.ts';
import { isNumber } from '../../text/numbers.ts';
import type { LevelRoles } from './level-names.ts';
import { howToMap } from './options.ts';

/** Real books have a few bad rows. Columns that are not levels are out of order far more often than this. */
const MAX_SHARE_OUT_OF_ORDER = 0.2;
/** How much smaller prices' moves must be within a column's groups of rows, for it to count as naming instruments. */
const MIN_MOVE_RATIO = 10;
const MIN_GROUP_CHANGES = 5;
/** Smaller jumps, in spreads, may be one instrument's price bouncing back and forth. */
const MIN_JUMP_SPREADS = 3;
const ID_NAME = /(^|[_ ])(id|code)$|I[dD]$|Code$/;
const MIN_RAW_PRICE = 1e9;

/** A level's price in each of the first rows, or NaN where the level is empty. */
function samplePrices(reader: RowReader, price: number, size: number): number[] {
  return reader.mapSample(() => (reader.number(size) > 0 ? reader.number(price) : Number.NaN));
}

/** Refuses numbered columns whose prices do not get worse from level to level, such as lags or several venues. */
export function checkLevelOrder(table: Table, reader: RowReader, roles: LevelRoles): void {
  for (const [side, outward] of [
    ['bid', -1],
    ['ask', 1],
  ] as const) {
    const columns = roles[`${side}Price`].slice(0, LEVELS);
    const prices = columns.map((column, level) => samplePrices(reader, column, roles[`${side}Size`][level]));
    for (let level = 1; level < columns.length; level++) {
      const steps = prices[level]
        .map((price, row) => outward * (price - prices[level - 1][row]))
        .filter((step) => !Number.isNaN(step));
      const wrong = steps.filter((step) => step <= 0).length;
      if (wrong <= Math.max(1, MAX_SHARE_OUT_OF_ORDER * steps.length)) continue;
      const [better, worse] = [columns[level - 1], columns[level]].map((column) =>
        quote(table.names[column]),
      );
      throw headerError(
        table,
        `${worse} is not ${side === 'bid' ? 'below' : 'above'} ${better} in ${wrong} of the first ${steps.length} rows, so they do not ` +
          `look like levels. List the levels, best first, with ${howToMap(`${side}Price`, 'NAME,NAME')}, and their sizes likewise.`,
      );
    }
  }
}

/** Refuses Databento's levels in raw units, which only its other columns would identify. */
export function checkPriceUnit(table: Table, reader: RowReader, { bidPrice, bidSize }: LevelRoles): void {
  if (table.columns[bidPrice[0]] !== 'bid_px_00') return;
  if (!samplePrices(reader, bidPrice[0], bidSize[0]).some((price) => price >= MIN_RAW_PRICE)) return;
  throw headerError(
    table,
    "its prices look like Databento's units of 1e-9. Keep all the vendor's columns, or save the prices as decimals.",
  );
}

/** Whether prices jump whenever a label changes, and hardly move between rows that have the same label. */
function separatesPrices(labels: string[], prices: number[], asks: number[]): boolean {
  const latest = new Map<string, number>();
  let [changes, across, within, spreads] = [0, 0, 0, 0];
  for (const [row, label] of labels.entries()) {
    const move = Math.abs(prices[row] - (latest.get(label) ?? Number.NaN));
    const jump = Math.abs(prices[row] - prices[row - 1]);
    latest.set(label, prices[row]);
    if (label === labels[row - 1] || Number.isNaN(move + jump + asks[row])) continue;
    changes++;
    across += jump;
    within += move;
    spreads += asks[row] - prices[row];
  }
  return (
    changes >= MIN_GROUP_CHANGES && across > MIN_MOVE_RATIO * within && across > MIN_JUMP_SPREADS * spreads
  );
}

/** Refuses a table without a symbol column in which one of the `unused` columns tells several instruments apart. */
export function checkOneInstrument(
  table: Table,
  reader: RowReader,
  roles: LevelRoles,
  unused: number[],
): void {
  const prices = samplePrices(reader, roles.bidPrice[0], roles.bidSize[0]);
  const asks = samplePrices(reader, roles.askPrice[0], roles.askSize[0]);
  const column = unused.find((one) => {
    const labels = reader.sample.texts(one);
    return (
      (ID_NAME.test(table.names[one]) || !labels.some(isNumber)) && separatesPrices(labels, prices, asks)
    );
  });
  if (column === undefined) return;
  const name = table.names[column];
  throw headerError(
    table,
    `the prices jump whenever ${quote(name)} changes, so it seems to name several instruments. Say so with ${howToMap('symbol', name)}.`,
  );
}
