import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { inspect, survey, syntheticMarket } from '@warpline/order-book';
import { describe, expect, test } from 'vitest';
import { expectSameData, fileOf, load, refusal } from './support/read.ts';
import {
  cents,
  csv,
  dbn,
  dbnHeader,
  dbnRecord,
  OPEN,
  otherRecord,
  record,
  records,
  zstdFrame,
} from './support/records.ts';

const rows = records(12);
const DAY = 86_400_000_000_000n;
const namesIn = async (bytes: Buffer) => (await load(fileOf(bytes))).data.books.map((book) => book.name);

test.each([1, 2, 3])('version %i gives exact times, ticks, sizes and trades', async (version) => {
  const { data, snapshots } = await load(fileOf(dbn(rows, { version })));
  expect(data.books).toMatchObject([{ symbol: 'AAPL', venue: 'XNAS', tick: 0.01, rows: 12 }]);
  expect(data.series).toMatchObject([{ referencePrice: 234, firstDay: 20240703 }]);
  expect(snapshots.map(({ time }) => time)).toEqual(rows.map(({ time }) => time));
  expect(snapshots[7]).toEqual({
    series: 0,
    time: rows[7].time,
    exchangeTime: rows[7].time - 170_003n,
    exchangeUntil: rows[8].time - 170_003n,
    until: rows[8].time,
    day: 20240703,
    bids: [1, 0, -1, -2, -3, -4, -5, -5, -5, -5],
    asks: [3, 4, 5, 6, 7, 8, 9, 10, 11, 12],
    bidSizes: [1007, 1008, 1009, 1010, 1011, 1012, 1013, 0, 0, 0],
    askSizes: [1007, 1008, 1009, 1010, 1011, 1012, 1013, 1014, 1015, 1016],
    trade: -12,
    isTrade: true,
  });
});

test('the side of a trade is its aggressor, and may be unknown', async () => {
  const trades = [...'BAN'].map((side, index) => record(index, { action: 'T', side, size: 9 }));
  const { snapshots } = await load(fileOf(dbn([...trades, record(3, { action: 'C', side: 'B' })])));
  expect(snapshots.map(({ trade }) => trade)).toEqual([9, -9, 0, 0]);
  expect(snapshots.map(({ isTrade }) => isTrade)).toEqual([true, true, true, false]);
});

test('records may carry ts_out', async () => {
  await expectSameData(fileOf(dbn(rows, { tsOut: true })), fileOf(dbn(rows)));
});

test('error and system records are stepped over', async () => {
  const records = rows.flatMap((row) => [otherRecord(0x15, 320), dbnRecord(row), otherRecord(0x17, 80)]);
  await expectSameData(fileOf(Buffer.concat([dbnHeader({ schema: 0xffff }), ...records])), fileOf(dbn(rows)));
});

test('action R ends the series', async () => {
  const cleared = rows.with(5, record(5, { action: 'R', bids: [], asks: [] }));
  const { data } = await load(fileOf(dbn(cleared)));
  expect(data.series).toMatchObject([{ snapshots: 5, endedBy: 'clear' }, { snapshots: 6 }]);
});

describe('books', () => {
  test.each([
    [1, 88, 38],
    [3, 176, 89],
  ])('a live capture of version %i names them in mapping records', async (version, length, symbolAt) => {
    const mapping = otherRecord(0x16, length);
    mapping.writeUInt32LE(38, 4);
    mapping.write('MSFT', symbolAt);
    const header = dbnHeader({ version, schema: 0xffff });
    expect(await namesIn(Buffer.concat([header, mapping, dbnRecord(rows[0])]))).toEqual(['MSFT']);
  });

  test('an id with no symbol goes by its number', async () => {
    expect(await namesIn(dbn(rows, { mappings: [] }))).toEqual(['38']);
  });

  test('each publisher of a symbol is a book', async () => {
    const bytes = dbn(rows.map((row, index) => ({ ...row, publisher: [39, 41, 700][index % 3] })));
    expect(await namesIn(bytes)).toEqual(['AAPL on DBEQ.XCHI', 'AAPL on DBEQ.IEXG', 'AAPL on publisher 700']);
  });

  test('days are joined by symbol, though ids are swapped overnight', async () => {
    const today = [record(0, { instrument: 1 }), record(1, { instrument: 2 })];
    const tomorrow = records(3, { instrument: 2 }).map((row) => ({ ...row, time: row.time + DAY }));
    const bytes = dbn([...today, ...tomorrow], {
      mappings: [
        ['A', 20240703, 20240704, 1],
        ['B', 20240703, 20240704, 2],
        ['A', 20240704, 20240705, 2],
      ],
    });
    const { data } = await load(fileOf(bytes));
    expect(data.books).toMatchObject([
      { symbol: 'A', rows: 4 },
      { symbol: 'B', rows: 1 },
    ]);
  });

  test('instruments under one parent symbol stay apart', async () => {
    const bytes = dbn(rows.map((row, index) => ({ ...row, symbol: 'ES.FUT', instrument: 1 + (index % 2) })));
    expect(await namesIn(bytes)).toEqual(['ES.FUT', 'ES.FUT #2']);
  });

  test('a continuous symbol starts a new series when it rolls', async () => {
    const midnight = (OPEN / DAY + 1n) * DAY;
    const rolled = [-2n, -1n, 0n, 1n].map((seconds, index) =>
      record(index, {
        symbol: 'ES.c.0',
        publisher: 1,
        instrument: index >> 1,
        time: midnight + seconds * 10n ** 9n,
      }),
    );
    const { data } = await load(fileOf(dbn(rolled)));
    expect(data.books).toHaveLength(1);
    expect(data.series).toMatchObject([{ snapshots: 2, endedBy: 'roll' }, { snapshots: 2 }]);
  });
});

describe('compression', () => {
  const whole = dbn(rows);
  const fixture = readFileSync(new URL('fixtures/planted-seed-7.dbn.zst', import.meta.url));

  test("libzstd's own output is read", async () => {
    await expectSameData(fileOf(fixture), syntheticMarket({ seed: 7, rows: 40 }));
  });

  test('every frame is read, wherever frames part', async () => {
    const skippable = Buffer.from([0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 7, 7]);
    const cuts = [0, 2, whole.length - 12 * 368, 1000, whole.length];
    const frames = cuts
      .slice(1)
      .flatMap((end, index) => [skippable, zstdFrame(whole.subarray(cuts[index], end))]);
    await expectSameData(fileOf(Buffer.concat(frames)), fileOf(whole));
  });

  test('two .zst files joined are read as one', async () => {
    const parts = [dbn(rows.slice(0, 5), { version: 1 }), dbn(rows.slice(5))];
    await expectSameData(fileOf(Buffer.concat(parts.map(zstdFrame))), fileOf(whole));
  });

  test('records may straddle the chunks that a file is read in', async () => {
    const bytes = dbn(records(13_000));
    const { fingerprint } = await survey([fileOf(csv(records(13_000)))]);
    for (const stored of [bytes, zstdFrame(bytes), gzipSync(bytes, { level: 1 })]) {
      expect((await survey([fileOf(stored)])).fingerprint).toBe(fingerprint);
      const { files } = await inspect([fileOf(stored)]);
      expect(files).toMatchObject([
        { rows: 13_000, snapshots: 13_000, lastTime: String(record(12_999).time) },
      ]);
    }
  });

  test('a bad checksum is refused', async () => {
    const bad = Buffer.from(fixture);
    bad[bad.length - 1] ^= 1;
    expect(await refusal(fileOf(bad, 'day.dbn.zst'))).toMatch(/day\.dbn\.zst, byte \d+: .*checksum/);
  });

  test.each([1, 4, 300])('zstd data that lacks its last %i bytes is refused', async (missing) => {
    expect(await refusal(fileOf(fixture.subarray(0, -missing)))).toMatch(
      /byte \d+: the zstd data is cut short/,
    );
  });
});

describe('refusals', () => {
  const header = dbn(rows).length - 12 * 368;
  const changed = (offset: number, ...bytes: number[]) => {
    const file = dbn(rows);
    file.set(bytes, offset);
    return file;
  };

  test.each([
    ['a cut record', dbn(rows).subarray(0, -1), /record 12 \(byte \d+\): the file is cut short/],
    ['a cut header', dbn(rows).subarray(0, 150), /cut short in the middle of its header/],
    ['only the magic', Buffer.from('DBN'), /cut short/],
    ['a later version', dbn(rows, { version: 4 }), /DBN version 4/],
    ['another schema', dbn([], { schema: 3 }), /schema TBBO, which is not supported/],
    [
      'a capture of another schema',
      Buffer.concat([dbnHeader({ schema: 0xffff }), otherRecord(0xa0, 56)]),
      /none of/,
    ],
    ['a header past the limit', changed(4, 0, 0, 0, 0x7f), /limit is 67,108,864/],
    ['a symbol count past the header', changed(112, 0xff, 0xff, 0xff, 0xff), /symbols run past its end/],
    ['a record of no length', changed(header + 368, 0), /record 2 .*cannot have 0 bytes/],
    ['a row whose type is damaged', changed(header + 369, 11), /record 2 .*type 11 cannot have 368/],
    ['an undefined time', changed(header + 39, 0xff), /record 1 .*no valid ts_recv/],
    ['time running backwards', dbn([record(1), record(0)]), /row 2: time runs backwards for AAPL on XNAS/],
    ['the format before DBN', Buffer.from('P*M\x18\x10\0\0\0DBZ\x01', 'latin1'), /this is DBZ/],
  ])('%s', async (_, bytes, cause) => {
    const message = await refusal(fileOf(bytes, 'day.dbn'));
    expect(message).toMatch(cause);
    expect(message).toContain('day.dbn');
  });
});

test('a file with no usable row is inspected, with no tick', async () => {
  const path = fileOf(dbn(records(3, { asks: [], bids: [[cents(5), 1]] })));
  expect((await inspect([path])).files).toMatchObject([
    { rows: 3, oneSidedRows: 3, books: [{ tick: null }] },
  ]);
  expect(await refusal(path)).toMatch(/3 one or both sides of the book empty/);
});
