import { LIMITS, survey } from '@warpline/order-book';
import { describe, expect, test } from 'vitest';
import {
  binanceUpdates,
  bybitUpdates,
  market,
  messages,
  nanoseconds,
  START,
  tardisUpdates,
  text,
} from './support/market.ts';
import { fileOf, folderOf, load, refusal } from './support/read.ts';

const states = market(5, 21);
const all = messages(states);
const timesOf = (list) => list.map(({ time }) => nanoseconds(time));
const WRITERS = {
  Tardis: (list) => text(tardisUpdates(list)),
  Binance: (list) => text(binanceUpdates(list)),
  Bybit: bybitUpdates,
};
const booksOf = ({ snapshots }) =>
  snapshots.map(({ time, bidSizes, askSizes }) => ({ time, bidSizes, askSizes }));

const rowsIn = (vendor, list) =>
  vendor === 'Bybit' ? list.length : list.flatMap(({ levels }) => levels).length;

test.each(Object.entries(WRITERS))(
  '%s gives nothing before the first full snapshot',
  async (vendor, write) => {
    const { data, snapshots } = await load(fileOf(write(all.slice(2))));
    expect(snapshots.map(({ time }) => time)).toEqual(timesOf(all.slice(7)));
    expect(data).toMatchObject({
      rows: rowsIn(vendor, all.slice(2)),
      dropped: { noSnapshot: rowsIn(vendor, all.slice(2, 7)) },
    });
    expect(await refusal(fileOf(write(all.slice(1, 7))))).toMatch(/no full snapshot/);
  },
);

test.each([
  ['Binance', 1],
  ['Binance', 3],
  ['Bybit', 1],
  ['Bybit', 3],
])('%s gives nothing from lost message %i to the next full snapshot', async (vendor, lost) => {
  const write = WRITERS[vendor];
  const [whole, cut] = [await load(fileOf(write(all))), await load(fileOf(write(all.toSpliced(lost, 1))))];
  expect(booksOf(cut)).toEqual(booksOf(whole).toSpliced(lost, 7 - lost));
  expect(cut.data.series).toMatchObject([{ snapshots: lost, endedBy: 'gap' }, { snapshots: 14 }]);
  expect(cut.data.dropped.noSnapshot).toBe(rowsIn(vendor, all.slice(lost + 1, 7)));
});

test('interleaved books are built apart', async () => {
  const [header, ...onMilliseconds] = tardisUpdates(all);
  const rows = onMilliseconds.map((row) => row.with(3, row[3] + 1));
  const both = rows.flatMap((row) => [row, row.with(1, 'ABC').with(7, 2 * row[7])]);
  const [one, two] = [
    await load(fileOf(text([header, ...rows]))),
    await load(fileOf(text([header, ...both])), { symbols: ['XYZ'] }),
  ];
  expect(two.snapshots).toEqual(one.snapshots);
});

test('a symbol may change its spelling within a file', async () => {
  const respelled = [
    WRITERS.Binance(all).replace('XYZ', 'xyz'),
    bybitUpdates(all).replace('"XYZ"', '" xyz"'),
  ];
  const { fingerprint } = await survey([fileOf(bybitUpdates(all))]);
  for (const contents of respelled) expect((await survey([fileOf(contents)])).fingerprint).toBe(fingerprint);
});

test.each([
  ['with spaces', (lines) => lines.replace(/[:,]/g, '$& ')],
  ['with another field', (lines) => lines.replaceAll('{"s"', '{"note":1,"s"')],
  ['with long decimals', (lines) => lines.replace(/(\.\d+)"/g, '$1000000000000000000"')],
])('Bybit %s gives the same books', async (_, change) => {
  const { fingerprint } = await survey([fileOf(bybitUpdates(all))]);
  expect((await survey([fileOf(change(bybitUpdates(all)))])).fingerprint).toBe(fingerprint);
});

test.each(['1.2.3', '.', ''])('Bybit with the price "%s" is refused', async (price) => {
  const lines = bybitUpdates(all).replace(/(?<="b":\[\[")[^"]+/, price);
  expect(await refusal(fileOf(lines))).toMatch(/line 1: "b" is not a list of prices and sizes/);
});

test('Bybit starts again from the update id 1', async () => {
  const restarted = all.map((message, index) =>
    index < 7 ? message : { ...message, id: index - 6, isSnapshot: index === 14 },
  );
  expect((await load(fileOf(bybitUpdates(restarted)))).snapshots).toEqual(
    (await load(fileOf(bybitUpdates(all)))).snapshots,
  );
});

describe('Binance', () => {
  const updates = messages(states.slice(0, 7));
  const snapshotAt = (index, time) => ({ ...messages([states[index]])[0], id: updates[index].id, time });

  test.each([
    ['before', -1],
    ['after', 9000],
  ])('a snapshot that is stamped %s its neighbours is placed by its id', async (_, shift) => {
    const files = {
      'a_depth_snap.csv': text(binanceUpdates([updates[0], snapshotAt(3, states[3].time + shift)])),
      'a_depth_update.csv': text(binanceUpdates(updates.slice(1))),
    };
    expect((await load(`${folderOf(files)}/a_depth_update.csv`)).snapshots).toEqual(
      (await load(fileOf(WRITERS.Binance(updates)))).snapshots,
    );
  });

  test('updates that the snapshot includes are not applied again', async () => {
    const late = await load(fileOf(WRITERS.Binance([snapshotAt(3, states[3].time), ...updates.slice(1)])));
    expect(booksOf(late)).toEqual(booksOf(await load(fileOf(WRITERS.Binance(updates)))).slice(3));
  });

  test.each([
    ['is a gap after consecutive ids', 1, 25],
    ['is normal otherwise', 3, 29],
  ])('without pu, a jump in the ids %s', async (_, step, snapshots) => {
    const row = (id, side, price) => [
      'XYZ',
      START + id,
      id * step,
      id * step,
      side,
      id === 1 ? 'snap' : 'set',
      price,
      id,
    ];
    const rows = Array.from({ length: 30 }, (_, index) => index + 1)
      .filter((id) => id !== 26)
      .flatMap((id) => [row(id, 'b', 1), row(id, 'a', 2)]);
    expect((await survey([fileOf(text([binanceUpdates([])[0].slice(0, 8), ...rows]))])).snapshots).toBe(
      snapshots,
    );
  });
});

test.each([
  ['a side that is not known', WRITERS.Tardis(all).replace(',ask,', ',buy,'), /side "buy" is not bid or ask/],
  [
    'a negative size',
    WRITERS.Tardis(all).replace(/,(\d+)\n/, ',-$1\n'),
    /line 2: amount "-\d+" is not a size/,
  ],
  [
    'two streams of one book',
    bybitUpdates(all).replace('.500.', '.50.'),
    /line 2: one book comes from two streams/,
  ],
  [
    'a line that is cut short',
    bybitUpdates(all).slice(0, -9),
    /line 21: the line is not a whole JSON record/,
  ],
])('%s is refused', async (_, contents, cause) => expect(await refusal(fileOf(contents))).toMatch(cause));

test('a book with too many levels is refused', async () => {
  const levels = Array.from(
    { length: LIMITS.bookLevels + 1 },
    (_, price) => `v,X,${START}000,1,b,${price},1\n`,
  );
  const header = 'exchange,symbol,local_timestamp,is_snapshot,side,price,amount\n';
  expect(await refusal(fileOf(header + levels.join('')))).toMatch(
    /line 250002: one side of the book has more than 250,000 levels/,
  );
});
