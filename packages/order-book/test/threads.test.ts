import { appendFileSync } from 'node:fs';
import { openInputs, type RowSource, survey } from '@warpline/order-book';
import { describe, expect, test } from 'vitest';
import { expectSameData, fileOf, folderOf, load, refusal } from './support/read.ts';
import { dbn, dbnRecord, otherRecord, records } from './support/records.ts';

// Three books with trades, missing levels and shared times. Other records between them make the file large
// enough for threads, and so spread the rows over many more batches than the ring holds.
const rows = records(3000).map((row, index, all) => ({
  ...row,
  time: all[index - (index % 7 === 3 ? 3 : 0)].time,
  instrument: 38 + (index % 3),
  symbol: 'ABC'[index % 3],
  flags: index % 11 === 5 ? 0 : 128 + (index % 97 === 50 ? 4 : 0),
}));

function largeFile() {
  const path = fileOf(dbn(rows).subarray(0, -368 * rows.length));
  const filler = Buffer.concat(Array(45).fill(otherRecord(0x17, 1000)));
  for (const row of rows) appendFileSync(path, Buffer.concat([dbnRecord(row), filler]));
  return path;
}

test('threads give the snapshots that one thread gives', () =>
  expectSameData(largeFile(), fileOf(dbn(rows))));

function manyDays() {
  const day = (index) => {
    const lines = Array.from(
      { length: 400 },
      (_, row) =>
        `x,A,${1_598_918_403_696_001 + 86_400e6 * index + 1001 * row},${1 + row},${101 + (row % 5)},99.5,2\n`,
    );
    return `exchange,symbol,local_timestamp,ask_amount,ask_price,bid_price,bid_amount\n${lines.join('')}`;
  };
  return folderOf(Object.fromEntries(Array.from({ length: 70 }, (_, index) => [`${index}.csv`, day(index)])));
}

test.each([
  ['books that take turns', largeFile],
  // Its drafts are views of the threads' memory.
  ['one book', manyDays],
])('the drafts of %s are the chunks', async (_, write) => {
  const drafts = [];
  const rowsOf = (
    { offset, count, origin = 0, bidPrice, askPrice, askSize, until, tradeVolume },
    factor = 1,
  ) =>
    Array.from({ length: count }, (_, row) => {
      const prices = [bidPrice[10 * row], askPrice[10 * row + 9]].map((price) => (price - origin) * factor);
      return [offset + row, ...prices, askSize[10 * row], until[row], tradeVolume[row]].join();
    });
  const data = await survey([write()], {
    // A draft's memory may be shared, so it must be copied array by array.
    onDraft: (draft) =>
      drafts.push(
        Object.fromEntries(Object.entries(draft).map(([name, value]) => [name, value.slice?.() ?? value])),
      ),
  });
  const [drafted, read] = [0, 1].map(() => data.series.map(() => []));
  for (const draft of drafts) {
    const { id, tick } = data.seriesOfDrafts(draft.key);
    drafted[id].push(...rowsOf(draft, Math.round(draft.tick / tick)));
  }
  for await (const chunk of data.chunks()) read[chunk.series].push(...rowsOf(chunk));
  expect(drafted).toEqual(read);
});

test('a source that wraps a threaded reader may change its rows', async () => {
  const [reader] = (await openInputs([largeFile()])).sources;
  const doubled: RowSource = {
    ...reader,
    async *batches() {
      for await (const batch of reader.batches()) {
        for (let slot = 0; slot < 20 * batch.count; slot++) batch.price[slot] *= 2;
        yield batch;
      }
    },
  };
  const { data } = await load(fileOf(dbn(rows)));
  expect((await survey([doubled])).books.map(({ tick }) => tick)).toEqual(
    data.books.map(({ tick }) => 2 * tick),
  );
});

describe('a large CSV file', () => {
  // A long column that is never read makes the file large enough for threads. Quoted rows leave some blocks to Papa.
  const header = 'exchange,symbol,timestamp,local_timestamp,ask_amount,ask_price,bid_price,bid_amount,note';
  const lines = (note) =>
    Array.from({ length: 12_000 }, (_, row) => {
      const [time, symbol] = [1_598_918_403_696_001 + 1001 * row, row % 2500 === 7 ? '"A"' : 'AB'[row % 2]];
      return `x,${symbol},${time},${time + 3},${1 + (row % 17) / 8},${101 + (row % 5)},${100 - (row % 3)}.5,${row % 9}e0,${note}`;
    });
  const csv = (rows) => `${header}\n${rows.join('\n')}\n`;
  const long = lines('x'.repeat(4000));

  test('gives the snapshots that one thread gives', async () => {
    const [large, small] = [await survey([fileOf(csv(long))]), await survey([fileOf(csv(lines('x')))])];
    expect([large.snapshots, large.fingerprint]).toEqual([12_000, small.fingerprint]);
  });

  test('may be one of several, with extra columns, that the same threads read', async () => {
    const halves = (rows) => {
      const [early, late] = [rows.slice(0, 7000), rows.slice(7000)].map((part) =>
        part.map((line, row) => `${line},${row}\n`),
      );
      return folderOf({
        'b.csv': `${header},n\n${early.join('')}`,
        'a.csv': `${header},n\n${late.join('')}`,
      });
    };
    const options = { extraColumns: ['n'] };
    const [large, small] = [
      await survey([halves(long)], options),
      await survey([halves(lines('x'))], options),
    ];
    expect([large.snapshots, large.fingerprint]).toEqual([12_000, small.fingerprint]);
  });

  test('is refused at its first bad line', async () => {
    const damaged = long.with(11_000, long[11_000].replace('e0', 'q')).with(11_100, 'x,A');
    expect(await refusal(fileOf(csv(damaged)))).toMatch(/line 11002: bid_amount "2q" is not a number/);
  });
});

describe('many small files', () => {
  const day = (index, rows = 30) =>
    Array.from({ length: rows }, (_, row) => {
      const time = 1_598_918_403_696_001 + 86_400e6 * index + 1001 * row;
      return `x,${'AB'[row % 2]},${time},${time + 3},${1 + row},${101 + (index % 5)},99.5,2,${row / 4}\n`;
    }).join('');
  const header =
    'exchange,symbol,timestamp,local_timestamp,ask_amount,ask_price,bid_price,bid_amount,funding\n';
  // Their names are not in the order of their times.
  const days = Array.from({ length: 70 }, (_, index) => day(index));
  const files = Object.fromEntries(days.map((rows, index) => [`${index}.csv`, header + rows]));

  test('give the snapshots that one file gives, in both passes', async () => {
    const options = { extraColumns: ['funding'] };
    const [many, one] = [
      await load(folderOf(files), options),
      await load(fileOf(header + days.join('')), options),
    ];
    expect(many.snapshots).toEqual(one.snapshots);
    expect(many.data.fingerprint).toBe(one.data.fingerprint);
  });

  test('are checked as a lone file is', async () => {
    const rounded = day(9).replace(/,(\d{10})\d{6}/g, ',$1000000');
    const message = /the times were rounded/;
    expect(await refusal(fileOf(header + rounded))).toMatch(message);
    expect(await refusal(folderOf({ ...files, '9.csv': header + rounded }))).toMatch(message);
  });

  test('are refused at the earliest bad one', async () => {
    const damage = (index) => ({ [`${index}.csv`]: `${header}${day(index, 2000)}x,A\n` });
    expect(await refusal(folderOf({ ...files, ...damage(10), ...damage(9) }))).toMatch(
      /9.csv, line 2002: the row has 2/,
    );
  });
});
