import { survey } from '@warpline/order-book';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  binanceUpdates,
  bybitUpdates,
  databentoRecords,
  market,
  messages,
  ownTable,
  parquet,
  reference,
  TRADE_TABLES,
  tardisQuotes,
  tardisSnapshots,
  tardisUpdates,
  text,
  topOf,
  tradesOf,
} from './support/market.ts';
import { folderOf, load } from './support/read.ts';
import { csvTable, dbn, dbnHeader, dbnRecord, jsonLines } from './support/records.ts';

const without = (table, pattern) =>
  table.map((row) => row.filter((_, column) => !pattern.test(table[0][column])));

/** The first bytes of an MBP-10 record are a record of each shallower schema. */
function shallowDbn(records, schema, type, length) {
  const cut = (record) =>
    Buffer.concat([Buffer.from([length / 4, type]), dbnRecord(record).subarray(2, length)]);
  return Buffer.concat([
    dbnHeader({ schema, mappings: [['XYZ', 20240101, 20250101, 7]] }),
    ...records.map(cut),
  ]);
}

function shallowJson(records, type) {
  const cut = ({ hd, levels, ...rest }) => ({
    ...rest,
    hd: { ...hd, rtype: type },
    levels: type === 0 ? undefined : [levels[0]],
  });
  return jsonLines(records).replace(/.+/g, (line) => JSON.stringify(cut(JSON.parse(line))));
}

/** Each format's files, with whether it has only the best level and whether it has every event. */
function formats(states) {
  const [updates, records] = [messages(states), databentoRecords(states)];
  const trades = (vendor, write = text) => ({
    'XYZ-trades-2024-07-03.csv': write(TRADE_TABLES[vendor](tradesOf(states))),
  });
  const tradeRecords = records.filter(({ action }) => action === 'T');
  // A sample repeats the last trade and its time, which must not be used.
  const samples = records.map((record) => ({
    ...record,
    side: 'B',
    size: 9,
    flags: 0,
    eventTime: records[0].time,
  }));
  const [snapshots, changes] = [true, false].map((kind) =>
    binanceUpdates(updates.filter(({ isSnapshot }) => isSnapshot === kind)),
  );
  const top = { isTop: true };
  const every = { hasEveryEvent: true };
  return {
    'own CSV': [{ 'XYZ.csv': text(ownTable(states)), ...trades('own') }],
    'own Parquet': [{ 'XYZ.parquet': parquet(ownTable(states)), ...trades('own', parquet) }],
    'Tardis snapshots': [{ 'a.csv': text(tardisSnapshots(states)), ...trades('tardis') }],
    'Tardis Parquet': [{ 'a.parquet': parquet(tardisSnapshots(states)), ...trades('tardis', parquet) }],
    'Tardis quotes': [{ 'a.csv': text(tardisQuotes(states)), ...trades('tardis') }, top],
    'Tardis updates': [{ 'a.csv': text(tardisUpdates(updates)), ...trades('tardis') }],
    'Tardis updates in Parquet': [
      { 'a.parquet': parquet(tardisUpdates(updates), { rowGroupSize: 300 }), ...trades('tardis') },
    ],
    Bybit: [{ 'XYZ_ob500.data': bybitUpdates(updates), ...trades('bybit') }],
    Binance: [{ 'a.csv': text(binanceUpdates(updates)), ...trades('binance') }],
    "Binance's changes of size": [{ 'a.csv': text(binanceUpdates(updates, 'delta')), ...trades('binance') }],
    "Binance's pair": [
      { 'a_depth_snap.csv': text(snapshots), 'a_depth_update.csv': text(changes), ...trades('binance') },
    ],
    'MBP-10': [{ 'a.dbn': dbn(records) }, every],
    'MBP-10 Parquet': [{ 'a.parquet': parquet(csvTable(records, 'raw')) }, every],
    'MBP-1': [{ 'a.dbn': shallowDbn(records, 1, 1, 80) }, { ...top, ...every }],
    'MBP-1 CSV': [{ 'a.csv': text(without(csvTable(records), /_0[1-9]/)) }, { ...top, ...every }],
    'MBP-1 JSON': [{ 'a.json': shallowJson(records, 1) }, { ...top, ...every }],
    BBO: [{ 'a.dbn': shallowDbn(samples, 18, 195, 80), 'b.dbn': shallowDbn(tradeRecords, 4, 0, 48) }, top],
    'BBO CSV': [
      {
        'a.csv': text(without(csvTable(samples), /_0[1-9]|action/)),
        'b.csv': text(without(csvTable(tradeRecords), /_0\d/)),
      },
      top,
    ],
    'BBO JSON': [{ 'a.json': shallowJson(samples, 196), 'b.json': shallowJson(tradeRecords, 0) }, top],
  };
}

test('the same market gives the same snapshots in every format', () =>
  fc.assert(
    fc.asyncProperty(
      fc.nat(),
      fc.integer({ min: 15, max: 50 }),
      fc.integer({ min: 1, max: 25 }),
      async (seed, count, depth) => {
        const states = market(seed, count, depth);
        for (const [name, [files, { isTop, hasEveryEvent } = {}]] of Object.entries(formats(states))) {
          const expected = await survey([reference(isTop ? topOf(states) : states, { hasEveryEvent })]);
          const { data } = await load(folderOf(files));
          expect([name, data.snapshots, data.fingerprint]).toEqual([name, count, expected.fingerprint]);
        }
      },
    ),
    { seed: 1, numRuns: 3 },
  ));

test.each(['\n', '\r\n'])(
  'a long file reads the same with and without quotes, in lines that end in %j',
  async (end) => {
    const states = market(3, 400).map((state) => ({ ...state, trade: 0 }));
    const { fingerprint } = await survey([reference(states)]);
    const table = tardisUpdates(messages(states));
    // Late in the file: what only the parser of text can read.
    table.splice(3000, 0, table[0], Array(8).fill(''));
    table[5000] = table[5000].map((cell) => ` ${cell} `);
    table[6000] = table[6000].with(7, Number(table[6000][7]).toExponential());
    for (const mark of ['', '"']) {
      const lines = table.map((cells) => `${mark}${cells.join(`${mark},${mark}`)}${mark}${end}`);
      expect((await survey([folderOf({ 'a.csv': lines.join('') })])).fingerprint).toBe(fingerprint);
    }
    table[5500] = table[5500].with(6, '1.2.3');
    await expect(survey([folderOf({ 'a.csv': text(table) })])).rejects.toThrow(
      'line 5501: price "1.2.3" is not a number',
    );
  },
);
