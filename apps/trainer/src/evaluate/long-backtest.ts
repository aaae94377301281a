import { rowTimes, type SpacedRows } from '../dataset/row-times.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { byBook, type Span } from '../dataset/spans.ts';
import type { PolicyRunner } from '../model/policy-runner.ts';
import { cutTogether, type Times } from '../stats/blocks.ts';
import { runningTotals } from '../stats/describe.ts';
import type { BookDecisions } from '../stats/pnl.ts';
import { firstWhere } from '../stats/search.ts';
import { Backtest, type EntryRange, entriesOf } from './backtest.ts';

/** About how many decisions are on the host at a time. Each takes about 100 bytes. */
const WINDOW_DECISIONS = 2 ** 15;

/** Whether a window has all books over some time, or some books over all of it. */
export type WindowOrder = 'by time' | 'by book';

/** For each window, how many of each book's entries are done after it. */
function cutByBook(books: readonly Times[], size: number): number[][] {
  const ends = runningTotals(books.map(({ length }) => length));
  return Array.from({ length: Math.ceil(ends[ends.length - 1] / size) }, (_, window) =>
    books.map(({ length }, book) => Math.max(0, length + Math.min(0, (window + 1) * size - ends[book]))),
  );
}

/** A backtest of any length, which goes through the market a window at a time. */
export class LongBacktest {
  /** The times of each of the survey's books' entries. */
  readonly times: readonly Times[];
  /** Each book's spans, and where they end among its entries. */
  readonly #books: { parts: SpacedRows[]; ends: number[] }[];
  readonly #windows: readonly (readonly number[])[];
  /** The window that was last read. If it is the only one, it serves every policy. */
  #latest: { window: number; backtest: Backtest } | undefined;

  constructor(
    private readonly snapshots: Snapshots,
    spans: readonly Span[],
    private readonly interval: number,
    order: WindowOrder = 'by time',
    size = WINDOW_DECISIONS,
  ) {
    const all = spans.map((span) => entriesOf(snapshots, span, interval));
    this.times = rowTimes(snapshots, all, interval);
    this.#books = byBook(snapshots.survey, spans, all).map((parts) => ({
      parts,
      ends: runningTotals(parts.map(({ count }) => count)),
    }));
    this.#windows = (order === 'by time' ? cutTogether : cutByBook)(this.times, size);
  }

  /** What a policy does in each of the survey's books, window by window. */
  async *run(runner: Pick<PolicyRunner, 'decide'>): AsyncGenerator<BookDecisions[]> {
    const held = new Int8Array(this.#books.length);
    for (const window of this.#windows.keys()) {
      if (this.#latest?.window !== window)
        this.#latest = {
          window,
          backtest: await Backtest.of(this.snapshots, this.#rangesIn(window), this.interval),
        };
      const { backtest } = this.#latest;
      yield backtest.follow(await runner.decide(backtest.rows), held);
    }
  }

  #rangesIn(window: number): EntryRange[] {
    return this.#books.flatMap(({ parts, ends }, book) => {
      const [from, to] = [this.#windows[window - 1]?.[book] ?? 0, this.#windows[window][book]];
      const ranges: EntryRange[] = [];
      for (
        let at = firstWhere(0, ends.length, (part) => ends[part] > from);
        from < to && (ends[at - 1] ?? 0) < to;
        at++
      ) {
        const start = ends[at] - parts[at].count;
        ranges.push({ ...parts[at], from: Math.max(from - start, 0), to: Math.min(to, ends[at]) - start });
      }
      return ranges;
    });
  }
}
