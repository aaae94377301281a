import { joinField } from '../dataset/arrays.ts';
import { readQuotes } from '../dataset/book-rows.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { byBook, type Span } from '../dataset/spans.ts';
import type { PolicyActions, PolicyRunner } from '../model/policy-runner.ts';
import type { BookDecisions } from '../stats/pnl.ts';

/** One span's decisions as the market saw them, whatever is decided. The last entry closes the position. */
interface BacktestSegment extends Omit<BookDecisions, 'book' | 'tick' | 'positions'> {
  /** The rows at which the policy decides: all entries but the last. */
  readonly rows: Int32Array;
  /** 1 where the order would meet a one-sided or crossed book. */
  readonly blocked: Uint8Array;
}

/** Every `interval`th row from `from` on, and before `to`. */
export function decisionRows(from: number, to: number, interval: number): Int32Array {
  const length = Math.max(0, Math.ceil((to - from) / interval));
  return Int32Array.from({ length }, (_, index) => from + index * interval);
}

async function readSegment(snapshots: Snapshots, span: Span): Promise<BacktestSegment> {
  const { columns, config } = snapshots;
  const { from, to, end, ordersEnd } = span;
  const [fills, times, days] = await Promise.all([
    columns.fills.rows(from, to).read(),
    columns.times.rows(from, to).read(),
    columns.days.rows(from, to).read(),
  ]);
  const rows = decisionRows(from, Math.min(to, ordersEnd), config.policy.interval);
  const filledAt = (row: number): number => (fills[row - from] < 0 ? ~fills[row - from] : fills[row - from]);
  // A piece of a longer span closes where its last row's order would fill.
  const close = Math.min(filledAt(to - 1), end - 1);
  const quotes = await readQuotes(snapshots, from, close + 1);
  const entries = [...rows, to - 1];
  const marks = [...rows.map(filledAt), close];
  return {
    rows,
    blocked: Uint8Array.from(rows, (row) => (fills[row - from] < 0 ? 1 : 0)),
    times: BigInt64Array.from(entries, (row) => times[row - from]),
    days: Int32Array.from(entries, (row) => days[row - from]),
    moves: Float32Array.from(marks, (mark, index) => quotes.mid(marks[index + 1] ?? mark) - quotes.mid(mark)),
    spreads: Float32Array.from(marks, quotes.spread),
  };
}

/** Some spans of the market, ready for any number of policies to trade through. */
export class Backtest {
  private constructor(
    private readonly snapshots: Snapshots,
    private readonly spans: readonly Span[],
    private readonly segments: readonly BacktestSegment[],
  ) {}

  /** Reads where each decision in the spans would fill. */
  static async open(snapshots: Snapshots, spans: readonly Span[]): Promise<Backtest> {
    const segments: BacktestSegment[] = [];
    for (const span of spans) segments.push(await readSegment(snapshots, span));
    return new Backtest(snapshots, spans, segments);
  }

  /** What a policy does in each of the survey's books. It starts each span flat. */
  async run(runner: Pick<PolicyRunner, 'decide'>): Promise<BookDecisions[]> {
    const { survey } = this.snapshots;
    const choose = await runner.decide(joinField(Int32Array, this.segments, 'rows'));
    const traded = this.#trade(choose);
    return byBook(survey, this.spans, traded).map((own, book) => ({
      book,
      tick: survey.books[book].tick,
      times: joinField(BigInt64Array, own, 'times'),
      days: joinField(Int32Array, own, 'days'),
      positions: joinField(Int8Array, own, 'positions'),
      moves: joinField(Float32Array, own, 'moves'),
      spreads: joinField(Float32Array, own, 'spreads'),
    }));
  }

  #trade(choose: PolicyActions): (BacktestSegment & { positions: Int8Array })[] {
    let decision = 0;
    return this.segments.map((segment) => {
      const positions = new Int8Array(segment.times.length);
      let held = 0;
      for (let index = 0; index < segment.rows.length; index++, decision++) {
        if (!segment.blocked[index]) held = choose(decision, held);
        positions[index] = held;
      }
      return { ...segment, positions };
    });
  }
}
