import { readdirSync, readFileSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { fromRows, openInputs, type Row, survey, syntheticMarket, writeDbn } from '@warpline/order-book';
import { expect, test } from 'vitest';
import { expectSameData, fileOf, folderOf, refusal } from './support/read.ts';
import { csv, OPEN, record } from './support/records.ts';

const row = (changes: Partial<Row>): Row => ({
  symbol: 'X',
  time: OPEN,
  bids: [[1, 1]],
  asks: [[2, 1]],
  ...changes,
});

test('books, trades, clears and empty levels survive the round trip', async () => {
  const rows = Array.from({ length: 30 }, (_, index) =>
    record(index, {
      ...(index % 2 === 0 && { symbol: 'ESU4', instrument: 5, publisher: 1 }),
      ...(index === 9 && { action: 'R', bids: [], asks: [] }),
    }),
  );
  const original = fileOf(csv(rows));
  const path = fileOf('');
  await writeDbn(path, (await openInputs([original])).sources[0]);
  await expectSameData(path, original);
  expect((await survey([path])).books.map(({ symbol, venue }) => `${symbol} ${venue}`)).toEqual([
    'ESU4 GLBX',
    'AAPL XNAS',
  ]);
});

test('negative and huge prices survive, and unknown venues stay apart', async () => {
  const source = fromRows('rows', () => [
    row({ venue: 'here', bids: [[-0.25, 1]], asks: [[-0.000000001, 1]] }),
    row({ venue: 'there', bids: [[150_000_000.5, 1]], asks: [[150_000_001, 1]] }),
  ]);
  const path = fileOf('');
  await writeDbn(path, source);
  await expectSameData(path, source);
});

test.each([
  [{ bids: [[1, 0.5]] }, /size 0.5/],
  [{ bids: [[1e-10, 1]] }, /price 1e-10/],
  [{ asks: [[1e10, 1]] }, /price 10000000000/],
  [{ event: 'halt' }, /a halt/],
  [{ symbol: 'X'.repeat(71) }, /symbol/],
] as [Partial<Row>, RegExp][])(
  'what DBN cannot hold is refused, and the old file is kept: %o',
  async (changes, cause) => {
    const folder = folderOf({ 'out.dbn': 'old' });
    await expect(
      writeDbn(
        join(folder, 'out.dbn'),
        fromRows('rows', () => [row(changes)]),
      ),
    ).rejects.toThrow(cause);
    expect(readdirSync(folder)).toEqual(['out.dbn']);
    expect(readFileSync(join(folder, 'out.dbn'), 'utf8')).toBe('old');
  },
);

test('a file large enough for a decoding thread gives the same data, and the same faults', async () => {
  const market = syntheticMarket({ rows: 370_000 });
  const path = fileOf('', 'large.dbn');
  await writeDbn(path, market);
  const data = await survey([path]);
  expect(data.fingerprint).toBe((await survey([market])).fingerprint);
  expect(data.books).toMatchObject([{ symbol: 'SYNTH' }]);

  let snapshots = 0;
  for await (const chunk of data.chunks()) snapshots += chunk.count;
  expect(snapshots).toBe(370_000);

  const stop = new AbortController();
  const stopped = survey([path], { signal: stop.signal, onProgress: () => stop.abort('enough') });
  await expect(stopped).rejects.toBe('enough');

  truncateSync(path, statSync(path).size - 1);
  expect(await refusal(path)).toMatch(/large\.dbn, record 370001 .*cut short/);
});
