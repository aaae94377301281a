import { appendFileSync, writeFileSync } from 'node:fs';
import { Xorshift128 } from '@warpline/order-book';
import { type ColumnSource, parquetWriteFile } from 'hyparquet-writer';

/** 2024-07-01, in milliseconds. */
const START = 1_719_792_000_000;
const DAY = 86_400_000;
/** Levels on each side of a book that is sent as updates. */
const DEPTH = 1000;

function wholeNumbers(seed: number): (limit: number) => number {
  const random = new Xorshift128(seed);
  return (limit) => Math.floor(random.uniform() * limit);
}

/** One day of a user's table as pandas saves it: nullable columns, dictionaries and Snappy. */
export function writeParquet(path: string, rows: number, day: number, levels: number): void {
  const below = wholeNumbers(day + 1);
  let [time, mid] = [(START + day * DAY) * 1000, 10_000];
  const times = Array.from({ length: rows }, () => {
    time += 1 + below(20_000);
    return BigInt(time);
  });
  const mids = times.map(() => {
    if (below(10) < 3) mid += 2 * below(2) - 1;
    return mid;
  });
  const sizes = Array.from({ length: 500 }, (_, size) => BigInt(size + 1));
  const columnData: ColumnSource[] = [{ name: 'time', type: 'INT64', data: times }];
  for (let level = 1; level <= levels; level++) {
    for (const [side, offset] of [
      ['bid', 1 - level],
      ['ask', level],
    ] as const) {
      columnData.push(
        { name: `${side}${level}`, type: 'DOUBLE', data: mids.map((ticks) => (ticks + offset) / 100) },
        {
          name: `${side}_size${level}`,
          type: 'INT64',
          data: mids.map(() => sizes[below(sizes.length)]),
        },
      );
    }
  }
  parquetWriteFile({ filename: path, columnData, rowGroupSize: 1 << 20, statistics: false });
}

interface Message {
  id: number;
  time: number;
  updates: { isBid: boolean; price: string; size: number }[];
}

const UPDATE_FORMATS = {
  tardis: {
    header: 'exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount\n',
    format: ({ id, time, updates }: Message): string[] =>
      updates.map(
        ({ isBid, price, size }) =>
          `binance-futures,BTCUSDT,${time}000,${time + 2}${100 + (id % 899)},${id === 1},${isBid ? 'bid' : 'ask'},${price},${size}\n`,
      ),
  },
  binance: {
    header: 'symbol,timestamp,first_update_id,last_update_id,side,update_type,price,qty,pu\n',
    format: ({ id, time, updates }: Message): string[] =>
      updates.map(
        ({ isBid, price, size }) =>
          `BTCUSDT,${time},${2e12 + 9 * id - 5},${2e12 + 9 * id},${isBid ? 'b' : 'a'},${id === 1 ? 'snap' : 'set'},${price},${size},${2e12 + 9 * id - 9}\n`,
      ),
  },
  bybit: {
    header: '',
    format({ id, time, updates }: Message): string[] {
      const [b, a] = [true, false].map((side) =>
        updates.filter(({ isBid }) => isBid === side).map(({ price, size }) => [price, `${size}`]),
      );
      const type = id === 1 ? 'snapshot' : 'delta';
      const data = { s: 'BTCUSDT', b, a, u: id, seq: id };
      return [
        `${JSON.stringify({ topic: 'orderbook.1000.BTCUSDT', type, ts: time, data, cts: time - 2 })}\n`,
      ];
    },
  },
};

/** A snapshot, and then messages of one to seven updates, most of them near the best prices. */
export function writeUpdates(path: string, rows: number, vendor: keyof typeof UPDATE_FORMATS): void {
  const below = wholeNumbers(1);
  const prices = Array.from({ length: 2 * DEPTH }, (_, index) => ((600_000 - DEPTH + index) / 10).toFixed(1));
  const update = (isBid: boolean, level: number, size: number): Message['updates'][number] => ({
    isBid,
    price: prices[isBid ? DEPTH - 1 - level : DEPTH + level],
    size,
  });
  const { header, format } = UPDATE_FORMATS[vendor];
  writeFileSync(path, header);
  let lines: string[] = [];
  for (let id = 1, time = START, left = rows; left > 0; id++, time += 1 + below(20)) {
    const updates = Array.from({ length: Math.min(left, id === 1 ? 2 * DEPTH : 1 + below(7)) }, (_, index) =>
      id === 1
        ? update(index % 2 === 0, index >> 1, 1)
        : update(
            below(2) === 0,
            below(below(4) === 0 ? DEPTH : 30),
            below(4) === 0 ? 0 : (1 + below(9000)) / 1000,
          ),
    );
    lines.push(...format({ id, time, updates }));
    left -= updates.length;
    if (lines.length < 10_000 && left > 0) continue;
    appendFileSync(path, lines.join(''));
    lines = [];
  }
}
