import { joinField } from '../dataset/arrays.ts';
import { fillRow } from '../dataset/market.ts';
import { readPrices } from '../dataset/prices.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { byBook, type Span } from '../dataset/spans.ts';
import type { PolicyActions, PolicyRunner } from '../model/policy-runner.ts';
import { ORDERS, orderIndex } from '../stats/costs.ts';
import { sum } from '../stats/describe.ts';
import type { BookDecisions } from '../stats/pnl.ts';

/** What the market offers at each of one span's decisions, whatever is decided. The last entry closes the position. */
interface BacktestSegment extends Pick<BookDecisions, 'times' | 'days' | 'prices' | 'moves'> {
  /** The rows at which the policy decides: all entries but the last. */
  readonly rows: Int32Array;
  /** For each entry, the slippage of each of `ORDERS`; NaN where that order would not fill. */
  readonly offers: Float32Array;
}

type Trades = Pick<BookDecisions, 'positions' | 'slippage' | 'unfilled'>;

/** Every `interval`th row from `from` on, and before `to`. */
export function decisionRows(from: number, to: number, interval: number): Int32Array {
  const length = Math.max(0, Math.ceil((to - from) / interval));
  return Int32Array.from({ length }, (_, index) => from + index * interval);
}

async function readSegment(snapshots: Snapshots, span: Span, interval: number): Promise<BacktestSegment> {
  const { survey, columns, calendar, warmupRows } = snapshots;
  const { series, from, to, end, ordersEnd } = span;
  const [fills, times] = await Promise.all([
    columns.fills.rows(from, to).read(),
    columns.times.rows(from, to).read(),
  ]);
  // Decisions fall on the same rows as in `predict`, which counts from the end of the warm-up.
  const warm = survey.series[series].start + warmupRows;
  const first = warm + Math.ceil((from - warm) / interval) * interval;
  const rows = decisionRows(first, Math.min(to, ordersEnd), interval);
  // A piece of a longer span closes where its last row's order would fill.
  const close = Math.min(fillRow(fills[to - 1 - from]), end - 1);
  const prices = await readPrices(snapshots, series, from, close + 1);
  const entries = Int32Array.from([...rows, to - 1]);
  const filled = [...rows.map((row) => fillRow(fills[row - from])), close];

  const offers = new Float32Array(entries.length * ORDERS.length);
  for (const [entry, row] of filled.entries()) {
    for (const [column, lots] of ORDERS.entries()) {
      // The closing order must fill, however thin the book.
      const isFilled = entry === rows.length || (fills[rows[entry] - from] >= 0 && prices.holds(row, lots));
      offers[entry * ORDERS.length + column] = isFilled ? prices.slippage(row, lots) : Number.NaN;
    }
  }
  return {
    rows,
    offers,
    times: BigInt64Array.from(entries, (row) => times[row - from]),
    days: calendar.daysAt(series, entries),
    prices: Float64Array.from(filled, prices.price),
    moves: Float32Array.from(filled, (row, entry) => prices.mid(filled[entry + 1] ?? row) - prices.mid(row)),
  };
}

/** Follows a policy through a segment, from flat. `first` is the index of its first decision among the policy's. */
function trade({ rows, offers }: BacktestSegment, actions: PolicyActions, first: number): Trades {
  const positions = new Int8Array(rows.length + 1);
  const slippage = new Float32Array(positions.length);
  let unfilled = 0;
  let held = 0;
  for (let entry = 0; entry < positions.length; entry++) {
    const wanted = entry < rows.length ? actions(first + entry, held) : 0;
    const offer = wanted === held ? 0 : offers[entry * ORDERS.length + orderIndex(wanted - held)];
    if (Number.isNaN(offer)) {
      unfilled++;
    } else {
      held = wanted;
      slippage[entry] = offer;
    }
    positions[entry] = held;
  }
  return { positions, slippage, unfilled };
}

/** Some spans of the market, ready for any number of policies to trade through. */
export class Backtest {
  private constructor(
    private readonly snapshots: Snapshots,
    private readonly spans: readonly Span[],
    private readonly segments: readonly BacktestSegment[],
  ) {}

  /** Reads where a decision at every `interval`th row of the spans would fill. */
  static async open(snapshots: Snapshots, spans: readonly Span[], interval: number): Promise<Backtest> {
    const segments: BacktestSegment[] = [];
    for (const span of spans) segments.push(await readSegment(snapshots, span, interval));
    return new Backtest(snapshots, spans, segments);
  }

  /** What a policy does in each of the survey's books. */
  async run(runner: Pick<PolicyRunner, 'decide'>): Promise<BookDecisions[]> {
    const { survey, calendar } = this.snapshots;
    const actions = await runner.decide(joinField(Int32Array, this.segments, 'rows'));
    let decided = 0;
    const traded = this.segments.map((segment) => {
      const trades = trade(segment, actions, decided);
      decided += segment.rows.length;
      return { ...segment, ...trades };
    });
    return byBook(survey, this.spans, traded).map((own, book) => ({
      tick: survey.books[book].tick,
      daysPerYear: calendar.daysPerYear(book),
      times: joinField(BigInt64Array, own, 'times'),
      days: joinField(Int32Array, own, 'days'),
      positions: joinField(Int8Array, own, 'positions'),
      prices: joinField(Float64Array, own, 'prices'),
      moves: joinField(Float32Array, own, 'moves'),
      slippage: joinField(Float32Array, own, 'slippage'),
      unfilled: sum(own.map((segment) => segment.unfilled)),
    }));
  }
}
