import { fromRows } from '@warpline/order-book';
import { describe, expect, test } from 'vitest';
import { expectSameData, fileOf, load, refusal } from './support/read.ts';
import {
  csv,
  csvTable,
  dbn,
  joinTable,
  jsonLines,
  type Mbp10,
  OPEN,
  record,
  records,
  tardis,
} from './support/records.ts';

const SECOND = 1_000_000_000n;
const rows = records(150);
const databento = {
  DBN: (from: Mbp10[]) => dbn(from),
  CSV: (from: Mbp10[]) => csv(from, 'raw'),
  JSON: jsonLines,
};
const formats = Object.entries({ ...databento, Tardis: tardis });

function mapPrices(from: Mbp10[], change: (units: bigint) => bigint) {
  const side = (levels: Mbp10['bids']) =>
    levels.map(([price, size]): [bigint, number] => [change(price), size]);
  return from.map((row) => ({ ...row, bids: side(row.bids), asks: side(row.asks) }));
}

describe('quoted decimal commas', () => {
  const withDecimals = (decimals: number) =>
    joinTable(
      csvTable(rows, 'pretty', 'raw').map((cells) =>
        cells.map((cell) =>
          /^\d+\.\d+$/.test(cell) ? `"${Number(cell).toFixed(decimals).replace('.', ',')}"` : cell,
        ),
      ),
    );

  test('with two decimals are read', () => expectSameData(fileOf(withDecimals(2)), fileOf(dbn(rows))));

  test('with three decimals have two readings', async () => {
    expect(await refusal(fileOf(withDecimals(3)))).toMatch(
      /line 2: bid_px_00 "234,000" is ambiguous: it may hold a decimal mark/,
    );
  });

  test('are not taken for thousands after a long run of whole prices', async () => {
    const whole = tardis(mapPrices(records(900), (units) => units * 100n));
    const withLast = (price: string) => fileOf(whole.replace(/,23404,(?=[^\n]*\n$)/, `,${price},`));
    expect(await refusal(withLast('"234,040"'))).toMatch(/line 901: .*may hold a decimal mark/);
    expect((await load(withLast('234.040'))).data.rows).toBe(900);
  });
});

describe.each(formats)('%s', (_, write) => {
  test.each([
    ['as decimals', (units: bigint) => BigInt(Math.round(Math.fround(Number(units) / 1e9) * 1e9))],
    ['as whole units', (units: bigint) => BigInt(Math.fround(Number(units)))],
  ])('prices rounded to float32 %s are refused', async (_, round) => {
    expect(await refusal(fileOf(write(mapPrices(rows, round))))).toMatch(/float32 rounding/);
  });

  test('prices on a binary tick are not taken for float32', async () => {
    const binary = mapPrices(rows, (units) => (units / 10_000_000n) * 3_906_250n);
    expect((await load(fileOf(write(binary)))).data.books[0].tick).toBe(1 / 256);
  });

  const onSecond = (index: number, second: number, changes: Partial<Mbp10> = {}) =>
    record(index, { time: (OPEN / SECOND + BigInt(second)) * SECOND, action: 'A', ...changes });

  test('times cut to seconds are refused', async () => {
    const cut = rows.map((_, index) => onSecond(index, index >> 2));
    expect(await refusal(fileOf(write(cut)))).toMatch(/times were rounded.*13:30:00\.0{9}Z/);
  });

  test('samples of several books on whole seconds are read', async () => {
    const samples = rows.map((_, index) =>
      onSecond(index, index >> 1, index % 2 ? { symbol: 'B', instrument: 7 } : {}),
    );
    expect((await load(fileOf(write(samples)))).data.snapshots).toBe(150);
  });
});

test.each([233.67, 60_000.12, 150_000.01, 0.1234])(
  'your own float32 prices near %f are refused',
  async (price) => {
    const step = price < 1 ? 0.0001 : 0.01;
    const level = (ticks: number) => [[Math.fround(price + ticks * step), 1]] as const;
    const own = rows.map(({ time }, index) => ({
      symbol: 'X',
      time,
      bids: level(index % 9),
      asks: level(10),
    }));
    expect(await refusal(fromRows('rows', () => own))).toMatch(/float32 rounding/);
  },
);

describe.each(Object.entries(databento))('repeated rows in %s', (_, write) => {
  test.each([9, 150])('are refused if all %i are doubled', async (count) => {
    const doubled = records(count).flatMap((row) => [row, row]);
    expect(await refusal(fileOf(write(doubled)))).toMatch(/every row appears twice/);
  });

  test('are refused when sorting has left the copies apart', async () => {
    const pairs = rows.map((row, index) => ({ ...row, time: rows[index & ~1].time }));
    const merged = [...pairs, ...pairs].sort((a, b) => Number(a.time - b.time));
    expect(await refusal(fileOf(write(merged)))).toMatch(/every row appears twice/);
  });

  test('are kept if only some are', async () => {
    const trade = record(12, { side: 'B' });
    const { snapshots } = await load(fileOf(write([record(0), record(0), trade, trade, record(13)])));
    expect(snapshots[1].trade).toBe(2 * trade.size);
  });
});

test('doubled rows without trades read like the original', () =>
  expectSameData(fileOf(tardis(rows.flatMap((row) => [row, row]))), fileOf(tardis(rows))));
