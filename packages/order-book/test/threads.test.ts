import { appendFileSync } from 'node:fs';
import { openInputs, type RowSource, survey } from '@warpline/order-book';
import { expect, test } from 'vitest';
import { expectSameData, fileOf, load } from './support/read.ts';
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
