// Scoring holds a bounded part of its rows on the host, and gives what it would give with all of them.
import { Tensor } from '@warpline/cuda-core';
import { fromRows, survey } from '@warpline/order-book';
import { describeDevices, seeded } from '@warpline/testing';
import { expect, test, vi } from 'vitest';
import { loadSnapshots } from '../src/dataset/load.ts';
import { rowTimes } from '../src/dataset/row-times.ts';
import { findSpans } from '../src/dataset/spans.ts';
import { LongBacktest } from '../src/evaluate/long-backtest.ts';
import { PolicyScorer } from '../src/evaluate/policy-scorer.ts';
import { blockSize, cutBlocks } from '../src/stats/blocks.ts';
import { TradeFinder } from '../src/stats/trades.ts';
import { OPENING, smallSettings, untidyRows } from './support/markets.ts';

const settings = smallSettings({ fee: '2bp', evidence: { minDays: 2 } });
const DAY = 86_400n * 10n ** 9n;

/** Matches a value whose numbers differ only by the order in which they were added. */
const nearly = (value) =>
  JSON.parse(JSON.stringify(value), (_, each) => (typeof each === 'number' ? expect.closeTo(each, 6) : each));

describeDevices('host memory', (device) => {
  test('two million times are cut into a bounded number of blocks, from a few pages', () => {
    const all = BigInt64Array.from({ length: 2_100_000 }, (_, row) => BigInt(3 * row + (row % 2)));
    using times = device.from(all);
    const snapshots = { device, columns: { times }, survey: { books: [{}], series: [{ book: 0 }] } };
    const parts = [
      [0, 70_000],
      [70_000, all.length],
    ].map(([first, to]) => ({ span: { series: 0, to }, first, count: to - first }));
    const cut = (books) =>
      cutBlocks(books, blockSize(books, 100, settings.evidence), {
        horizon: '0.001ms',
        multiple: 2,
        weights: [1],
      });
    using reads = vi.spyOn(Tensor.prototype, 'readSync');
    const blocks = cut(rowTimes(snapshots, parts, 1));
    expect(blocks).toEqual(cut([all]));
    expect(blocks.count).toBeLessThanOrEqual(2048);
    const held = [...new Set(reads.mock.results.map(({ value }) => value))];
    expect(held.reduce((length, page) => length + page.length, 0)).toBeLessThan(2 ** 20);
  });

  test('a backtest in short windows gives the figures and the trades of a whole one', async () => {
    const rows = [0n, DAY].flatMap((later) =>
      ['A', 'B'].flatMap((symbol, book) =>
        untidyRows({
          seed: book + Number(later / DAY) * 2,
          rows: 600 + 300 * book,
          symbol,
          start: OPENING + later,
        }),
      ),
    );
    using snapshots = await loadSnapshots(device, await survey([fromRows('rows', () => rows)]), settings);
    const spans = findSpans(snapshots, { from: 0n, to: 2n * OPENING });
    const { uniform } = seeded(1);
    const wanted = rows.map(() => (uniform() < 0.7 ? undefined : Math.floor(3 * uniform()) - 1));
    const runner = { decide: vi.fn(async (at) => (index, held) => wanted[at[index]] ?? held) };
    const backtest = (order, size) => new LongBacktest(snapshots, spans, 5, order, size);
    const tradesIn = async (windows) => {
      const [finders, trades] = [[0, 1].map(() => new TradeFinder(settings)), []];
      for await (const books of windows.run(runner))
        trades.push(...books.flatMap((decisions, book) => [...finders[book].add(decisions)]));
      return trades;
    };
    const score = await new PolicyScorer(backtest('by time', 1e6), settings).score(runner);
    const trades = await tradesIn(backtest('by book', 1e6));
    expect([trades.length, score.together.trades > 50]).toEqual([score.together.trades, true]);

    runner.decide.mockClear();
    expect(await new PolicyScorer(backtest('by time', 30), settings).score(runner)).toEqual(nearly(score));
    expect(await tradesIn(backtest('by book', 7))).toEqual(trades);
    expect(Math.max(...runner.decide.mock.calls.map(([at]) => at.length))).toBeLessThanOrEqual(128);
  });
});
