import { fromRows, InputError, SnapshotStream, survey, Xorshift128 } from '@warpline/order-book';
import { expect, test } from 'vitest';

const OPTIONS = { pauseMinutes: 1, openingSnapshots: 8, minSeriesSnapshots: 5 };
const START = 1_700_000_000_000_000_000n;

/** Two books with repeated times, pauses, halts, crossed and one-sided rows, and a tick that gets finer. */
function roughRows(seed) {
  const random = new Xorshift128(seed);
  const chance = (share) => random.uniform() < share;
  let time = START;
  return Array.from({ length: 1500 }, (_, row) => {
    time += chance(0.02) ? 61_000_000_000n : chance(0.3) ? 0n : 1000n;
    const tick = row < 100 ? 0.5 : 0.25;
    const bid = 100 + tick * Math.floor(8 * random.uniform());
    return {
      symbol: chance(0.5) ? 'A' : 'B',
      time,
      bids: chance(0.03) ? [] : [[bid, 1 + row]],
      asks: [[bid + (chance(0.03) ? -1 : 2 * tick), 2]],
      trade: chance(0.2) ? 0.1 * row : undefined,
      event: chance(0.02) ? ['halt', 'resume', 'clear'][row % 3] : undefined,
    };
  });
}

test.each([1, 2, 3])('gives the snapshots and series of a survey, with seed %i', async (seed) => {
  const rows = roughRows(seed);
  const stream = new SnapshotStream(OPTIONS);
  const latest = new Map(rows.map((row) => [`${row.symbol} ${row.time}`, stream.add(row)]));

  const found = await survey([fromRows('rows', () => rows)], OPTIONS);
  expect(new Set(found.series.map(({ openingTick }) => openingTick)).size).toBeGreaterThan(1);
  for await (const chunk of found.chunks()) {
    const { book, referencePrice, tick, openingTick } = found.series[chunk.series];
    for (let row = 0; row < chunk.count; row++) {
      const index = chunk.offset + row;
      const snapshot = latest.get(`${found.books[book].symbol} ${chunk.time[row]}`);
      expect(snapshot).toMatchObject({
        index,
        referencePrice,
        bidPrice: Array(10).fill(referencePrice + tick * chunk.bidPrice[10 * row]),
        bidSize: [...chunk.bidSize.subarray(10 * row, 10 * row + 10)],
        tradeVolume: chunk.tradeVolume[row],
        isTrade: chunk.isTrade[row] === 1,
        ...(index >= OPTIONS.openingSnapshots - 1 && { openingTick }),
      });
    }
  }
  const outcomes = [...latest.values()];
  for (const reason of ['halted', 'oneSided', 'crossed'])
    expect(outcomes.filter((outcome) => outcome === reason)).toHaveLength(found.dropped[reason]);
});

const good = (step) => ({
  symbol: 'A',
  time: START + BigInt(step),
  bids: [[1, 1]],
  asks: [[2, 1]],
  extra: { rate: null, unused: 1 },
});

test.each([
  [{ time: START }, /time runs backwards for A/],
  [{ time: 5 }, /time must be a bigint/],
  [{ bids: [['1', '1']] }, /lists of \[price, size\]/],
  [{ asks: [[2, 1e39]] }, /not finite/],
  [{ tradeVolume: 3 }, /it has "tradeVolume"/],
  [{ extra: { Rate: 1 } }, /extra lacks "rate"/],
  [{ extra: { rate: 1e39 } }, /"rate" is infinite/],
])('refuses %o, and goes on as if it had not come', (change, message) => {
  const stream = new SnapshotStream({ extraColumns: ['rate'] });
  stream.add(good(1));
  expect(() => stream.add({ ...good(2), ...change })).toThrow(InputError);
  expect(() => stream.add({ ...good(2), ...change })).toThrow(message);
  expect(stream.add(good(3))).toMatchObject({ index: 1, extra: [Number.NaN] });
});

test('a dropped snapshot leaves its index to the next', () => {
  const stream = new SnapshotStream();
  stream.add(good(1));
  stream.add(good(2));
  stream.dropLatest();
  expect(stream.add(good(3)).index).toBe(1);
});
