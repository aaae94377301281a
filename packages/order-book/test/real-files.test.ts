import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect, openInputs, survey } from '@warpline/order-book';
import { describe, expect, test } from 'vitest';
import { refusal } from './support/read.ts';

// WARPLINE_DATA names a folder of vendors' files, whose expected.json comes from an independent reader.
const folder = process.env.WARPLINE_DATA ?? '';
const expected = folder ? JSON.parse(readFileSync(join(folder, 'expected.json'), 'utf8')) : {};
const names = Object.keys(expected).filter((name) => !name.startsWith('_'));
const ascending = (counts: number[]) => counts.toSorted((a, b) => a - b);

async function sumLevels(path: string) {
  const sums = { prices: [0n, 0n], sizes: [0, 0], trades: 0 };
  for await (const { count, price, size, event } of (await openInputs([path])).sources[0].batches()) {
    for (let slot = 0; slot < 20 * count; slot++) {
      if (Number.isNaN(price[slot])) continue;
      const side = slot % 20 < 10 ? 0 : 1;
      sums.prices[side] += BigInt(Math.round(price[slot] * 1e9));
      sums.sizes[side] += size[slot];
    }
    sums.trades += event.subarray(0, count).filter((kind) => kind === 1).length;
  }
  return sums;
}

describe.skipIf(!folder)('real files (set WARPLINE_DATA)', () => {
  test.each(names.filter((name) => !expected[name].refuse))('%s', async (name) => {
    const facts = expected[name];
    const { files } = await inspect([join(folder, name)]);
    expect(files).toMatchObject([
      {
        rows: facts.rows,
        oneSidedRows: facts.rows_empty_side,
        firstTime: facts.first_ts,
        lastTime: facts.last_ts,
      },
    ]);
    expect(ascending(files[0].books.map(({ rows }) => rows))).toEqual(
      ascending(Object.values(facts.rows_per_book)),
    );
    expect(files[0].dropped.crossed).toBe(0);
    if (facts.metadata) {
      expect(new Set(files[0].books.map(({ symbol }) => symbol))).toEqual(new Set(facts.metadata.symbols));
    }

    const { prices, sizes, trades } = await sumLevels(join(folder, name));
    const actions = facts.action_counts ?? {};
    expect(prices.map(String)).toEqual([facts.sum_bid_px_top10_defined, facts.sum_ask_px_top10_defined]);
    expect(sizes[0]).toBeCloseTo(Number(facts.sum_bid_sz_top10), 3);
    expect(sizes[1]).toBeCloseTo(Number(facts.sum_ask_sz_top10), 3);
    expect(trades).toBe((actions.T ?? 0) + (actions[4] ?? 0) + (actions[5] ?? 0));
  });

  test.each(names.filter((name) => expected[name].refuse))('%s is refused as what it is', async (name) => {
    expect(await refusal(join(folder, name))).toMatch(name.endsWith('.dbz') ? /this is DBZ/ : /schema MBO/);
  });

  test('the GOOG day is one series of 139,379 snapshots', async () => {
    const { series } = await survey([join(folder, 'lobster')]);
    expect(series).toMatchObject([
      { snapshots: 139_379, tick: 0.01, referencePrice: 579.4, lastDay: 20120621 },
    ]);
  });
});
