// What happened after each of the rows that are scored. The rows of all spans are numbered on from 0.
import { Resource, type Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise, whole } from '@warpline/kernel';
import { type Fee, feeParts } from '../config/fee.ts';
import { cached } from '../kernel-cache.ts';
import type { Times } from '../stats/blocks.ts';
import { feeFor } from '../stats/costs.ts';
import { runningTotals } from '../stats/describe.ts';
import { rangeAt } from '../stats/search.ts';
import { lengthsOf, type Reach, rowAhead } from './labels.ts';
import { fillRow } from './market.ts';
import { midInSteps, midPrice, type Prices, slippageInSteps } from './prices.ts';
import { rowTimes } from './row-times.ts';
import type { Snapshots } from './snapshots.ts';
import { byBook, rowsIn, type Span } from './spans.ts';

interface Scored extends Prices {
  readonly index: number;
  /** For each span: where it ends among the scored rows, how far on its own rows are, its `end` and its series. */
  readonly spans: readonly (readonly number[])[];
}

const measureMoves = rowwise((scored: Scored & Reach) => {
  const { index, spans, fills } = scored;
  const [, shift, end] = spans[rangeAt(spans, index)];
  const row = index + shift;
  const later = rowAhead(scored, row, end);
  if (later === end) return { move: NaN, fillMove: NaN };
  const [opened, closed] = [fills[row], fillRow(fills[later])];
  const between = (from: number, to: number): number => midInSteps(scored, to) - midInSteps(scored, from);
  return { move: between(row, later), fillMove: opened >= 0 && closed < end ? between(opened, closed) : NaN };
}, cached('moves'));

const measureRoundTrips = rowwise((scored: Scored & { fixed: number; rate: number }) => {
  const { index, spans, scales } = scored;
  const [, shift, , series] = spans[rangeAt(spans, index)];
  const row = index + shift;
  const fees = feeFor(scored, 2, 2 * Math.abs(midPrice(scored, series, row))) / scales[series][1];
  return { cost: slippageInSteps(scored, series, row, 1) + slippageInSteps(scored, series, row, -1) + fees };
}, cached('roundTrips'));

/** The outcomes of some spans' rows, on the device. Matrices have a column for each horizon, and prices are in steps. */
export class Outcomes extends Resource {
  /** One past the last row of each of the survey's books. Spans come book by book, so a book's rows lie together. */
  readonly bookEnds: readonly number[];
  /** One past the last row of each span. */
  readonly spanEnds: readonly number[];
  /** The mid's change over the horizon; NaN where that leaves the series or the range. */
  readonly moves: Tensor<'f32'>;
  readonly #table: Tensor<'i32'>;

  constructor(
    private readonly snapshots: Snapshots,
    readonly spans: readonly Span[],
  ) {
    super();
    const { device, survey } = snapshots;
    this.spanEnds = runningTotals(spans.map(({ from, to }) => to - from));
    this.bookEnds = runningTotals(byBook(survey, spans, spans).map(rowsIn));
    const table = spans.flatMap(({ to, end, series }, at) => [
      this.spanEnds[at],
      to - this.spanEnds[at],
      end,
      series,
    ]);
    this.#table = this.own(device.from(Int32Array.from(table), [spans.length, 4]));
    this.moves = this.own(this.#measure('move'));
  }

  /** A new matrix with a row for each scored row, and a column for each horizon. */
  matrix(): Tensor<'f32'> {
    return this.snapshots.device.tensor('f32', [rowsIn(this.spans), this.snapshots.horizons.length]);
  }

  /** The moves between the fills of orders sent at each horizon's two ends; NaN also where the first meets no valid book. */
  fillMoves(): Tensor<'f32'> {
    return this.#measure('fillMove');
  }

  /** What it costs at each row to buy one lot and sell it again at once, per unit, with fees. */
  roundTrips(fee: Fee): Tensor<'f32'> {
    const { device, prices } = this.snapshots;
    const cost = device.tensor('f32', [rowsIn(this.spans)]);
    measureRoundTrips({ ...prices, ...feeParts(fee), index: rowIndex, spans: whole(this.#table) }, { cost });
    return cost;
  }

  /** The times of each book's rows. */
  times(): Times[] {
    return rowTimes(
      this.snapshots,
      this.spans.map((span) => ({ span, first: span.from, count: span.to - span.from })),
      1,
    );
  }

  #measure(output: 'move' | 'fillMove'): Tensor<'f32'> {
    const { prices, columns, horizons } = this.snapshots;
    const inputs = {
      ...prices,
      times: whole(columns.times),
      index: rowIndex,
      spans: whole(this.#table),
    } as const;
    const moves = this.matrix();
    for (const [column, horizon] of horizons.entries())
      measureMoves({ ...inputs, ...lengthsOf(horizon) }, { [output]: moves.columns(column, column + 1) });
    return moves;
  }
}
