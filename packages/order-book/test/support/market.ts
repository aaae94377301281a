// One market in every format. The writers share no code with the package.
import { fromRows } from '@warpline/order-book';
import { seeded } from '@warpline/testing';
import { parquetWriteBuffer } from 'hyparquet-writer';
import { cents, joinTable } from './records.ts';

/** 2024-07-03T13:30:00Z, in milliseconds. */
export const START = 1_720_013_400_000;

/** States of one book, with times in milliseconds and prices in cents. Levels come and go at every depth. */
export function market(seed, count, maxDepth = 14) {
  const random = seeded(seed);
  let [time, mid] = [START, 20_000];
  const side = (best, step) => {
    let price = best - step;
    return Array.from({ length: 1 + random.below(maxDepth) }, () => {
      price += step * (1 + Number(random.below(4) === 0));
      return [price, 1 + (random.below(3) === 0 ? random.below(900) : price % 7)];
    });
  };
  return Array.from({ length: count }, (_, index) => {
    time += 2 + random.below(500);
    mid += random.below(5) - 2;
    const trade = index > 0 && random.below(3) === 0 ? (1 + random.below(50)) * (2 * random.below(2) - 1) : 0;
    return { time, bids: side(mid, -1), asks: side(mid + 1, 1), trade };
  });
}

export const nanoseconds = (milliseconds) => BigInt(milliseconds) * 1_000_000n;

export const topOf = (states) =>
  states.map((state) => ({ ...state, bids: [state.bids[0]], asks: [state.asks[0]] }));

/** What every format must give. */
export function reference(states, options = {}) {
  const inUnits = (levels) => levels.map(([price, size]) => [price / 100, size]);
  const rows = states.map(({ time, bids, asks, trade }) => ({
    symbol: 'XYZ',
    time: nanoseconds(time),
    bids: inUnits(bids),
    asks: inUnits(asks),
    trade: trade || undefined,
  }));
  return fromRows('reference', () => rows, options);
}

const LEVELS = [...Array(10).keys()];
const quoteCells = (level) => (level ? [level[0] / 100, level[1]] : ['', '']);

/** A table of books: the names and cells that come first, and how a level's column is named. */
export function wideTable(states, names, cells, nameOf, levels = LEVELS) {
  const fields = levels.flatMap((level) =>
    ['bid', 'ask'].flatMap((side) => [nameOf(side, true, level), nameOf(side, false, level)]),
  );
  const quotes = ({ bids, asks }) =>
    levels.flatMap((level) => [...quoteCells(bids[level]), ...quoteCells(asks[level])]);
  return [[...names, ...fields], ...states.map((state) => [...cells(state), ...quotes(state)])];
}

export const usualName = (side, isPrice, level) => `${side}${isPrice ? '' : '_size'}${level + 1}`;

export const ownTable = (states, nameOf = usualName) =>
  wideTable(states, ['time'], ({ time }) => [time], nameOf);

const TARDIS = ['exchange', 'symbol', 'timestamp', 'local_timestamp'];
const tardisCells = ({ time }) => ['venue', 'XYZ', time * 1000, time * 1000];

export const tardisSnapshots = (states) =>
  wideTable(
    states,
    TARDIS,
    tardisCells,
    (side, isPrice, level) => `${side}s[${level}].${isPrice ? 'price' : 'amount'}`,
  );

export const tardisQuotes = (states) =>
  wideTable(states, TARDIS, tardisCells, (side, isPrice) => `${side}_${isPrice ? 'price' : 'amount'}`, [0]);

/** Messages that lead through the states. Every seventh is a full snapshot, and the others list what changed. */
export function messages(states) {
  return states.map((state, index) => {
    const isSnapshot = index % 7 === 0;
    const changes = (side) => {
      const [before, after] = [new Map(isSnapshot ? [] : states[index - 1][side]), new Map(state[side])];
      // The best level is always listed, so that no message is empty.
      const changed = state[side].filter(([price, size], level) => level === 0 || before.get(price) !== size);
      const removed = [...before.keys()].filter((price) => !after.has(price)).map((price) => [price, 0]);
      return [...changed, ...removed].map(([price, size]) => ({
        isBid: side === 'bids',
        price: price / 100,
        size,
        change: size - (before.get(price) ?? 0),
      }));
    };
    return {
      id: 100 + index,
      time: state.time,
      isSnapshot,
      levels: [...changes('bids'), ...changes('asks')],
    };
  });
}

export const tardisUpdates = (list) => [
  [...TARDIS, 'is_snapshot', 'side', 'price', 'amount'],
  ...list.flatMap((message) =>
    message.levels.map(({ isBid, price, size }) => [
      ...tardisCells(message),
      message.isSnapshot,
      isBid ? 'bid' : 'ask',
      price,
      size,
    ]),
  ),
];

export const binanceUpdates = (list, type = 'set') => [
  'symbol timestamp first_update_id last_update_id side update_type price qty pu'.split(' '),
  ...list.flatMap(({ id, time, isSnapshot, levels }) =>
    levels.map(({ isBid, price, size, change }) => [
      ...[
        'XYZ',
        time,
        isSnapshot ? 10 * id : 10 * id - 4,
        10 * id,
        isBid ? 'b' : 'a',
        isSnapshot ? 'snap' : type,
      ],
      ...[price, type === 'delta' ? change : size, isSnapshot ? -1 : 10 * id - 10],
    ]),
  ),
];

export function bybitUpdates(list) {
  const lines = list.map(({ id, time, isSnapshot, levels }) => {
    const [b, a] = [true, false].map((side) =>
      levels.filter(({ isBid }) => isBid === side).map(({ price, size }) => [`${price}`, `${size}`]),
    );
    const data = { s: 'XYZ', b, a, u: id, seq: 3 * id };
    return JSON.stringify({
      topic: 'orderbook.500.XYZ',
      type: isSnapshot ? 'snapshot' : 'delta',
      ts: time,
      data,
      cts: time,
    });
  });
  return `${lines.join('\n')}\n`;
}

/** Each state's trade, at that state's time or a millisecond before. */
export const tradesOf = (states) =>
  states
    .filter(({ trade }) => trade)
    .map(({ time, trade }) => ({ time: time - (trade & 1), size: Math.abs(trade), isBuy: trade > 0 }));

export const TRADE_TABLES = {
  own: (trades) => [
    ['time', 'price', 'size', 'side'],
    ...trades.map(({ time, size, isBuy }) => [new Date(time).toISOString(), 1, size, isBuy ? 'B' : 'S']),
  ],
  tardis: (trades) => [
    [...TARDIS, 'id', 'side', 'price', 'amount'],
    ...trades.map((trade, id) => [...tardisCells(trade), id, trade.isBuy ? 'buy' : 'sell', 1, trade.size]),
  ],
  binance: (trades) => [
    ['id', 'price', 'qty', 'quote_qty', 'time', 'is_buyer_maker'],
    ...trades.map(({ time, size, isBuy }, id) => [id, 1, size, size, time, !isBuy]),
  ],
  bybit: (trades) => [
    ['timestamp', 'symbol', 'side', 'size', 'price', 'tickDirection', 'trdMatchID'],
    ...trades.map(({ time, size, isBuy }, id) => [
      (time / 1000).toFixed(4),
      'XYZ',
      isBuy ? 'Buy' : 'Sell',
      size,
      1,
      'PlusTick',
      `a-${id}`,
    ]),
  ],
};

/** The states as Databento's records. */
export const databentoRecords = (states) =>
  states.map(({ time, bids, asks, trade }) => ({
    time: nanoseconds(time),
    eventTime: nanoseconds(time),
    bids: bids.map(([price, size]) => [cents(price), size]),
    asks: asks.map(([price, size]) => [cents(price), size]),
    ...{ symbol: 'XYZ', instrument: 7, publisher: 2, flags: 128 },
    ...{ action: trade ? 'T' : 'A', side: trade < 0 ? 'A' : 'B', size: Math.abs(trade) },
  }));

/** A table as Parquet. A column's type follows from its cells, and a blank is null. */
export function parquet([names, ...rows], options = {}) {
  const columnData = names.map((name, column) => {
    const cells = rows.map((row) => (row[column] === '' ? null : row[column]));
    const all = (pattern) => cells.every((cell) => cell === null || pattern.test(`${cell}`));
    const convert = (type, to) => ({
      name,
      type,
      data: cells.map((cell) => (cell === null ? null : to(cell))),
    });
    if (all(/^-?\d+$/)) return convert('INT64', BigInt);
    if (all(/^-?[\d.]+$/)) return convert('DOUBLE', Number);
    return all(/^(true|false)$/)
      ? convert('BOOLEAN', (cell) => `${cell}` === 'true')
      : convert('STRING', String);
  });
  return Buffer.from(parquetWriteBuffer({ columnData, rowGroupSize: 17, ...options }));
}

export const text = joinTable;
