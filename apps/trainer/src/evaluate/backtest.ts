import { rowwise, whole } from '@warpline/kernel';
import { joinField } from '../dataset/arrays.ts';
import { fillRow } from '../dataset/market.ts';
import { midInSteps, midPrice, type Prices, slippageInSteps } from '../dataset/prices.ts';
import type { SpacedRows } from '../dataset/row-times.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { byBook, type Span } from '../dataset/spans.ts';
import { cached } from '../kernel-cache.ts';
import type { PolicyActions, PolicyRunner } from '../model/policy-runner.ts';
import { isHeld, ORDERS, orderIndex } from '../stats/costs.ts';
import { runningTotals, sum } from '../stats/describe.ts';
import type { BookDecisions } from '../stats/pnl.ts';

/** Some of a span's entries, which are its decisions and then the order that closes the position. `to` is not included. */
export interface EntryRange extends SpacedRows {
  readonly from: number;
  readonly to: number;
}

/** What the market offers at each entry of a range, whatever is decided. */
interface BacktestSegment extends Pick<BookDecisions, 'times' | 'days' | 'prices' | 'moves'> {
  /** The rows at which the policy decides: all entries but the one that closes. */
  readonly rows: Int32Array;
  /** For each entry, the slippage of each of `ORDERS`; NaN where that order would not fill. */
  readonly offers: Float32Array;
}

type Trades = Pick<BookDecisions, 'positions' | 'slippage' | 'unfilled'>;

/** Every `interval`th row from `from` on, and before `to`. */
export function decisionRows(from: number, to: number, interval: number): Int32Array {
  const rows = new Int32Array(Math.max(0, Math.ceil((to - from) / interval)));
  for (let index = 0; index < rows.length; index++) rows[index] = from + index * interval;
  return rows;
}

/** `entry` has the row at which an order is sent, its series, and the end of its span if it closes the position. */
const quoteOrders = rowwise((market: Prices & { entry: readonly number[]; times: readonly number[] }) => {
  const [sent, series, end] = market.entry;
  const [fill, closes] = [market.fills[sent], end > 0];
  // A piece of a longer span closes where its last row's order would fill, however thin the book.
  const row = closes ? Math.min(fillRow(fill), end - 1) : fillRow(fill);
  const isFilled = (lots: number): boolean =>
    closes || (fill >= 0 && isHeld(market.slippage[row][orderIndex(lots)]));
  return {
    offers: ORDERS.map((lots) => (isFilled(lots) ? slippageInSteps(market, series, row, lots) : NaN)),
    time: market.times[sent],
    price: midPrice(market, series, row),
    mid: midInSteps(market, row),
  };
}, cached('quoteOrders'));

/** The rows at which a span's orders are sent. The last closes the position. */
export function entriesOf({ survey, warmupRows }: Snapshots, span: Span, interval: number): SpacedRows {
  // Decisions fall on the same rows as in `predict`, which counts from the end of the warm-up.
  const warm = survey.series[span.series].start + warmupRows;
  const first = warm + Math.ceil((span.from - warm) / interval) * interval;
  const decisions = Math.max(0, Math.ceil((Math.min(span.to, span.ordersEnd) - first) / interval));
  return { span, first, count: decisions + 1 };
}

async function readSegments(
  snapshots: Snapshots,
  ranges: readonly EntryRange[],
  interval: number,
): Promise<BacktestSegment[]> {
  const { device, columns, calendar } = snapshots;
  // The entry after a range is quoted too, for the move up to it.
  const entries = ranges.map(({ span, first, count, from, to }) => {
    const rows = decisionRows(first + from * interval, first + Math.min(to + 1, count) * interval, interval);
    return rows.fill(span.to - 1, count - 1 - from);
  });
  const ends = runningTotals(entries.map(({ length }) => length));
  const count = ends.at(-1) ?? 0;
  const table = new Int32Array(3 * count);
  let at = 0;
  for (const [range, { span, count, to }] of ranges.entries()) {
    const rows = entries[range];
    for (let entry = 0; entry < rows.length; entry++, at += 3) {
      table[at] = rows[entry];
      table[at + 1] = span.series;
    }
    if (to + 1 >= count) table[at - 1] = span.end;
  }
  using entry = device.from(table, [count, 3]);
  using offered = device.tensor('f32', [count, ORDERS.length]);
  using time = device.tensor('i64', [count]);
  using price = device.tensor('f64', [count]);
  using mid = device.tensor('f64', [count]);
  quoteOrders(
    { ...snapshots.prices, entry, times: whole(columns.times) },
    { offers: offered, time, price, mid },
  );
  const [offers, times, prices, mids] = await Promise.all([
    offered.read(),
    time.read(),
    price.read(),
    mid.read(),
  ]);
  return ranges.map((range, index) => {
    const [rows, length] = [entries[index], range.to - range.from];
    const from = ends[index] - rows.length;
    const to = from + length;
    const moves = new Float32Array(length);
    for (let each = from; each < ends[index] - 1; each++) moves[each - from] = mids[each + 1] - mids[each];
    return {
      rows: rows.subarray(0, -1),
      offers: offers.subarray(from * ORDERS.length, to * ORDERS.length),
      times: times.subarray(from, to),
      days: calendar.daysAt(range.span.series, rows.subarray(0, length)),
      prices: prices.subarray(from, to),
      moves,
    };
  });
}

/** Follows a policy through a segment, from a position. `first` is the index of its first decision among the policy's. */
function trade(
  { rows, offers, moves }: BacktestSegment,
  actions: PolicyActions,
  first: number,
  position: number,
): Trades {
  const positions = new Int8Array(moves.length);
  const slippage = new Float32Array(positions.length);
  let unfilled = 0;
  let held = position;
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

/** Some of the market on the host, ready for any number of policies to trade through. `LongBacktest` takes any length. */
export class Backtest {
  private constructor(
    private readonly snapshots: Snapshots,
    private readonly spans: readonly Span[],
    private readonly segments: readonly BacktestSegment[],
  ) {}

  /** Reads where a decision at every `interval`th row of the spans would fill. */
  static open(snapshots: Snapshots, spans: readonly Span[], interval: number): Promise<Backtest> {
    const entries = spans.map((span) => entriesOf(snapshots, span, interval));
    return Backtest.of(
      snapshots,
      entries.map((all) => ({ ...all, from: 0, to: all.count })),
      interval,
    );
  }

  /** The same for parts of spans. */
  static async of(snapshots: Snapshots, ranges: readonly EntryRange[], interval: number): Promise<Backtest> {
    return new Backtest(
      snapshots,
      ranges.map(({ span }) => span),
      await readSegments(snapshots, ranges, interval),
    );
  }

  /** The rows at which a policy decides. */
  get rows(): Int32Array {
    return joinField(Int32Array, this.segments, 'rows');
  }

  /** What a policy does in each of the survey's books. */
  async run(runner: Pick<PolicyRunner, 'decide'>): Promise<BookDecisions[]> {
    return this.follow(await runner.decide(this.rows));
  }

  /** The same, from its choices at `rows`. `held` has each book's position before, and is changed to that after. */
  follow(actions: PolicyActions, held = new Int8Array(this.snapshots.survey.books.length)): BookDecisions[] {
    const { survey, calendar } = this.snapshots;
    let decided = 0;
    const traded = this.segments.map((segment, index) => {
      const { book } = survey.series[this.spans[index].series];
      const trades = trade(segment, actions, decided, held[book]);
      held[book] = trades.positions[trades.positions.length - 1];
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
