import { type Fee, feeParts } from '../config/fee.ts';
import type { BookRows } from '../stats/book-rows.ts';
import { feeFor } from '../stats/costs.ts';
import { joinField } from './arrays.ts';
import { readRowsAhead } from './labels.ts';
import { fillRow } from './market.ts';
import { readPrices } from './prices.ts';
import type { Snapshots } from './snapshots.ts';
import { byBook, type Span } from './spans.ts';

async function readSpan(snapshots: Snapshots, { series, from, to, end }: Span, fee: Fee): Promise<BookRows> {
  const { survey, columns, horizons } = snapshots;
  const ahead = await readRowsAhead(snapshots, from, to, end);
  const lastAhead = Math.max(...ahead.map((rows) => rows[rows.length - 1]));
  const fills = await columns.fills.rows(from, Math.min(lastAhead + 1, end)).read();
  const filledAt = (row: number): number => fillRow(fills[row - from]);
  const prices = await readPrices(
    snapshots,
    series,
    from,
    Math.min(filledAt(from + fills.length - 1) + 1, end),
  );
  const move = (start: number, stop: number): number =>
    stop < end ? prices.mid(stop) - prices.mid(start) : Number.NaN;

  const charges = feeParts(fee);
  const moves = new Float32Array((to - from) * horizons.length);
  const fillMoves = new Float32Array(moves.length);
  const roundTrips = new Float32Array(to - from);
  for (let row = from, at = 0; row < to; row++) {
    const fees = feeFor(charges, 2, 2 * Math.abs(prices.price(row))) / survey.series[series].tick;
    roundTrips[row - from] = prices.slippage(row, 1) + prices.slippage(row, -1) + fees;
    for (const rows of ahead) {
      const later = rows[row - from];
      const isTraded = fills[row - from] >= 0 && later < end;
      moves[at] = move(row, later);
      fillMoves[at++] = isTraded ? move(filledAt(row), filledAt(later)) : Number.NaN;
    }
  }
  return { times: await columns.times.rows(from, to).read(), moves, fillMoves, roundTrips };
}

/** What happened in some spans, for each of the survey's books. */
export async function readBookRows(
  snapshots: Snapshots,
  spans: readonly Span[],
  fee: Fee,
): Promise<BookRows[]> {
  const parts: BookRows[] = [];
  for (const span of spans) parts.push(await readSpan(snapshots, span, fee));
  return byBook(snapshots.survey, spans, parts).map((own) => ({
    times: joinField(BigInt64Array, own, 'times'),
    moves: joinField(Float32Array, own, 'moves'),
    fillMoves: joinField(Float32Array, own, 'fillMoves'),
    roundTrips: joinField(Float32Array, own, 'roundTrips'),
  }));
}
