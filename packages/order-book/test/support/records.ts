// Writers of the vendors' formats that share no code with the package.

export const NO_PRICE = 2n ** 63n - 1n;
/** 2024-07-03T13:30:00Z, and some nanoseconds that a double would lose. */
export const OPEN = 1_720_013_400_000_000_123n;

export interface Mbp10 {
  time: bigint;
  /** By default, a little before `time`. */
  eventTime?: bigint;
  flags: number;
  /** Prices are in units of 1e-9. */
  bids: [bigint, number][];
  asks: [bigint, number][];
  symbol: string;
  instrument: number;
  publisher: number;
  action: string;
  side: string;
  size: number;
}

export const cents = (price: number) => BigInt(price) * 10_000_000n;

export function record(index: number, changes: Partial<Mbp10> = {}): Mbp10 {
  const bid = 23_400 + (index % 3);
  const levels = (best: number, step: number, depth: number) =>
    Array.from({ length: depth }, (_, level): [bigint, number] => [
      cents(best + step * level),
      1000 + index + level,
    ]);
  return {
    time: OPEN + BigInt(index * 1_000_003 + index * index * 7919),
    bids: levels(bid, -1, 10 - (index % 4)),
    asks: levels(bid + 2, 1, 10),
    symbol: 'AAPL',
    instrument: 38,
    publisher: 2,
    action: index % 5 === 2 ? 'T' : 'A',
    side: 'BAN'[index % 3],
    size: 5 + index,
    flags: 130,
    ...changes,
  };
}

export const records = (count: number, changes: Partial<Mbp10> = {}) =>
  Array.from({ length: count }, (_, index) => record(index, changes));

const eventTimeOf = (row: Pick<Mbp10, 'time' | 'eventTime'>) => row.eventTime ?? row.time - 170_003n;

function word(value: number) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32LE(value);
  return bytes;
}

interface HeaderOptions {
  version?: number;
  schema?: number;
  tsOut?: boolean;
  /** Symbol, first date, end date and instrument id. */
  mappings?: [string, number, number, number][];
}

export function dbnHeader({ version = 3, schema = 2, tsOut, mappings = [] }: HeaderOptions = {}) {
  const width = version === 1 ? 22 : 71;
  const symbol = (text: string) => Buffer.from(text.padEnd(width, '\0'));
  const fixed = Buffer.alloc(112);
  fixed.write('DBN');
  fixed[3] = version;
  fixed.writeUInt16LE(schema, 24);
  fixed[version === 1 ? 58 : 50] = 1;
  fixed[version === 1 ? 60 : 52] = tsOut ? 1 : 0;
  if (version > 1) fixed.writeUInt16LE(width, 53);
  const header = Buffer.concat([
    fixed,
    ...[word(mappings.length), ...mappings.map(([name]) => symbol(name)), word(0), word(0)],
    word(mappings.length),
    ...mappings.flatMap(([name, from, to, id]) => [
      symbol(name),
      word(1),
      word(from),
      word(to),
      symbol(`${id}`),
    ]),
  ]);
  header.writeUInt32LE(header.length - 8, 4);
  return header;
}

export function dbnRecord(row: Mbp10, tsOut = false) {
  const bytes = Buffer.alloc(tsOut ? 376 : 368, 0xee);
  bytes[0] = bytes.length / 4;
  bytes[1] = 10;
  bytes.writeUInt16LE(row.publisher, 2);
  bytes.writeUInt32LE(row.instrument, 4);
  // The event's price is off the tick, and must not be used.
  bytes.writeBigUInt64LE(eventTimeOf(row), 8);
  bytes.writeBigInt64LE(cents(23_400) + 5_000_000n, 16);
  bytes.writeUInt32LE(row.size, 24);
  bytes.write(`${row.action}${row.side}\0\0`, 28);
  bytes[30] = row.flags;
  bytes.writeBigUInt64LE(row.time, 32);
  for (let level = 0; level < 10; level++) {
    for (const [side, levels] of [row.bids, row.asks].entries()) {
      bytes.writeBigInt64LE(levels[level]?.[0] ?? NO_PRICE, 48 + 32 * level + 8 * side);
      bytes.writeUInt32LE(levels[level]?.[1] ?? 0, 64 + 32 * level + 4 * side);
    }
  }
  return bytes;
}

export function otherRecord(type: number, length: number) {
  const bytes = Buffer.alloc(length);
  bytes.set([length / 4, type]);
  return bytes;
}

export function dbn(rows: Mbp10[], options: HeaderOptions = {}) {
  const ids = new Map(rows.map((row) => [row.instrument, row.symbol]));
  const mappings = [...ids].map(([id, symbol]): [string, number, number, number] => [
    symbol,
    20240101,
    20250101,
    id,
  ]);
  return Buffer.concat([
    dbnHeader({ mappings, ...options }),
    ...rows.map((row) => dbnRecord(row, options.tsOut)),
  ]);
}

export function nineDecimals(units: bigint) {
  const digits = String(units < 0n ? -units : units).padStart(10, '0');
  return `${units < 0n ? '-' : ''}${digits.slice(0, -9)}.${digits.slice(-9)}`;
}

const iso = (time: bigint) =>
  `${new Date(Number(time / 1_000_000n)).toISOString().slice(0, 19)}.${String(time).slice(-9)}Z`;

export const PRICE_STYLES = {
  raw: (units?: bigint) => String(units ?? NO_PRICE),
  pretty: (units?: bigint) => (units === undefined ? '' : nineDecimals(units)),
  pandas: (units?: bigint) =>
    units === undefined ? '' : String(Number(nineDecimals(units))).replace(/^-?\d+$/, '$&.0'),
};

export const TIME_STYLES = {
  raw: (time: bigint) => String(time),
  pretty: iso,
  pandas: (time: bigint) =>
    iso(time)
      .replace('T', ' ')
      .replace(/(\.0{9}|000)?Z/, '+00:00'),
};

export type Style = keyof typeof PRICE_STYLES;

export function csvTable(rows: Mbp10[], prices: Style = 'pretty', times: Style = prices) {
  const price = PRICE_STYLES[prices];
  const time = TIME_STYLES[times];
  const levels = [...Array(10).keys()];
  const header = [
    ...'ts_recv ts_event rtype publisher_id instrument_id action side price size flags'.split(' '),
    ...levels.flatMap((level) => ['bid_px', 'ask_px', 'bid_sz', 'ask_sz'].map((name) => `${name}_0${level}`)),
    'symbol',
  ];
  const body = rows.map(({ bids, asks, ...row }) => [
    ...[
      time(row.time),
      time(eventTimeOf(row)),
      10,
      row.publisher,
      row.instrument,
      row.action,
      row.side,
      price(),
      row.size,
      row.flags,
    ],
    ...levels.flatMap((at) => [
      price(bids[at]?.[0]),
      price(asks[at]?.[0]),
      bids[at]?.[1] ?? 0,
      asks[at]?.[1] ?? 0,
    ]),
    row.symbol,
  ]);
  return [header, ...body].map((cells) => cells.map(String));
}

export const joinTable = (table: string[][], delimiter = ',') =>
  table.map((cells) => `${cells.join(delimiter)}\n`).join('');

export const csv = (...parameters: Parameters<typeof csvTable>) => joinTable(csvTable(...parameters));

export function jsonLines(rows: Mbp10[], style: 'raw' | 'pretty' = 'raw') {
  const price = (units?: bigint) => PRICE_STYLES[style](units) || null;
  const lines = rows.map(({ bids, asks, time, eventTime, publisher, instrument, ...rest }) => ({
    ts_recv: TIME_STYLES[style](time),
    hd: {
      ts_event: TIME_STYLES[style](eventTimeOf({ time, eventTime })),
      rtype: 10,
      publisher_id: publisher,
      instrument_id: instrument,
    },
    ...rest,
    levels: Array.from({ length: 10 }, (_, at) => ({
      bid_px: price(bids[at]?.[0]),
      ask_px: price(asks[at]?.[0]),
      bid_sz: bids[at]?.[1] ?? 0,
      ask_sz: asks[at]?.[1] ?? 0,
    })),
  }));
  return lines.map((line) => `${JSON.stringify(line)}\n`).join('');
}

/** One zstd frame of stored blocks. */
export function zstdFrame(data: Buffer | string) {
  const bytes = Buffer.from(data);
  const parts: Buffer[] = [Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x38])];
  for (let start = 0; start < bytes.length; start += 100_000) {
    const block = bytes.subarray(start, start + 100_000);
    const isLast = start + block.length === bytes.length;
    parts.push(word(block.length * 8 + Number(isLast)).subarray(0, 3), block);
  }
  return Buffer.concat(parts);
}

/** A Tardis book_snapshot file of the first five levels. */
export function tardis(rows: Mbp10[]) {
  const levels = [0, 1, 2, 3, 4];
  const header = levels.map((at) =>
    ['asks', 'bids'].map((side) => `${side}[${at}].price,${side}[${at}].amount`),
  );
  const lines = rows.map((row) => [
    ...['venue', row.symbol, eventTimeOf(row) / 1000n, row.time / 1000n],
    levels.map((at) =>
      [row.asks[at], row.bids[at]].map(([price, size]) => [Number(nineDecimals(price)), size]),
    ),
  ]);
  return `exchange,symbol,timestamp,local_timestamp,${header}\n${lines.join('\n')}\n`;
}
