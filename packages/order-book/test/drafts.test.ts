import { fromRows, LIMITS, survey } from '@warpline/order-book';
import { expect, test } from 'vitest';

const START = 1_719_980_600_000_000_000n;

/** Books that take turns. Each starts on whole prices, and meets a finer one later. */
const market = (books, rows) =>
  fromRows('rows', () =>
    Array.from({ length: books * rows }, (_, at) => {
      const [book, row] = [at % books, Math.floor(at / books)];
      const bid = 100 + book + (row % 3) + (row === rows - 2 ? 0.25 : 0);
      const bids = [[bid, 1 + at], ...(row === 1 ? [[-2e9, 1]] : [])];
      return { symbol: `S${book}`, time: START + BigInt(at), bids, asks: [[bid + 1, 2]] };
    }),
  );

const plainRows = (chunk, factor = 1) =>
  Array.from({ length: chunk.count }, (_, row) => {
    const bids = chunk.bidPrice.subarray(10 * row, 10 * row + 2);
    const scaled = Array.from(bids, (ticks) =>
      Math.max((ticks - (chunk.origin ?? 0)) * factor, -LIMITS.ticks),
    );
    return `${chunk.offset + row} ${scaled} ${chunk.bidSize[10 * row]} ${chunk.time[row]} ${chunk.until[row]}`;
  });

test.each([
  [2, 1200],
  [1100, 4],
])('the drafts of %i books of %i rows, in their final ticks, are the chunks', async (books, rows) => {
  const drafts = [];
  const data = await survey([market(books, rows)], {
    onDraft: (draft) => drafts.push(structuredClone(draft)),
  });
  const [drafted, read] = [0, 1].map(() => data.series.map(() => []));
  for (const draft of drafts) {
    const { id, tick } = data.seriesOfDrafts(draft.key);
    drafted[id].push(...plainRows(draft, draft.tick / tick));
  }
  for await (const chunk of data.chunks()) read[chunk.series].push(...plainRows(chunk));
  expect(drafted).toEqual(read);
  expect(new Set(drafts.map(({ tick }) => tick))).toEqual(new Set([1, 0.25]));
});

test('drafts stop when the caller has had enough, and the survey goes on', async () => {
  let calls = 0;
  const data = await survey([market(1, 3000)], { onDraft: () => ++calls < 2 });
  expect([calls, data.snapshots]).toEqual([2, 3000]);
});
