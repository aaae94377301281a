// Ranks forecasts on the device. Two stable sorts put the forecasts in groups, one for each horizon, book and direction
// of the move. A binary search then places each row among those that moved the other way.
import { Resource, type Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise, whole } from '@warpline/kernel';
import { topk } from '@warpline/topk';
import { cached } from '../kernel-cache.ts';
import type { Ranked, RankedRows } from './auc.ts';
import { cutPieces, type Piece, pieceLength } from './pieces.ts';
import { firstNearby, firstWhere } from './search.ts';

type Numbers = readonly number[];

/** The bytes of working memory for each row and horizon. */
export const RANKING_BYTES = 20;

/** Elements are numbered row by row through the matrices, which have a column for each horizon. */
interface Grouping {
  readonly moves: Numbers;
  readonly bookEnds: Numbers;
  readonly horizons: number;
}

/** An element's group. It is odd for a rise and even for a fall, and -1 if the mid did neither. */
function groupOf({ moves, bookEnds, horizons }: Grouping, element: number): number {
  const move = moves[element];
  if (!(move > 0 || move < 0)) return -1;
  const book = firstWhere(0, bookEnds.length - 1, (each) => bookEnds[each] * horizons > element);
  return 2 * (book * horizons + (element % horizons)) + Number(move > 0);
}

const findGroups = rowwise((sorted: Grouping & { element: number }) => {
  return { group: groupOf(sorted, sorted.element) };
}, cached('findGroups'));

const pick = rowwise(({ values, at }: { values: Numbers; at: number }) => {
  return { value: values[at] };
}, cached('pick'));

/** The sort puts the highest group first, so a group's elements run from the next group's end to its own. */
const findGroupEnds = rowwise(({ groups, group }: { groups: Numbers; group: number }) => {
  return { end: firstWhere(0, groups.length, (at) => groups[at] < group) };
}, cached('findGroupEnds'));

/** Wins are doubled, so that a tie is a whole number. */
const countWins = rowwise(
  (row: Grouping & { element: number; forecast: number; sorted: Numbers; groupEnds: Numbers }) => {
    const { forecast, sorted, groupEnds } = row;
    const group = groupOf(row, row.element);
    if (group < 0) return { wins: 0 };
    const [from, to] = [groupEnds[(group ^ 1) + 1], groupEnds[group ^ 1]];
    const tied = firstWhere(from, to, (at) => sorted[at] <= forecast);
    const lower = firstNearby(tied, to, (at) => sorted[at] < forecast);
    return { wins: 2 * (group % 2 === 1 ? to - lower : tied - from) + lower - tied };
  },
  cached('countWins'),
);

/** The columns of a piece's sums. */
const SUMS = 7;

// Each move is bet on, by how far its forecast is from the mean of the book's forecasts so far. An AUC also ranks a row
// against later rows, whose forecasts have seen its move, so on a short random walk "what rose will fall" scores well
// over 0.5. A bet knows only the past, so on a random walk it wins nothing on average, however short the book.
//
// A piece cannot know the total of the forecasts before it. So it also gives its bets' `slope` against that total.
// Forecasts are measured from the book's first, so that a constant one bets exactly nothing.
const addUp = rowwise(
  (all: { piece: Numbers; forecasts: Numbers; moves: Numbers; wins: Numbers; horizons: number }) => {
    const { forecasts, moves, wins, horizons } = all;
    const [from, to, first, column] = all.piece;
    const origin = forecasts[first * horizons + column];
    let [ups, downs, upWins, downWins, total, bets, slope] = [0, 0, 0, 0, 0, 0, 0];
    for (let row = from; row < to; row++) {
      const at = row * horizons + column;
      const [rose, fell] = [Number(moves[at] > 0), Number(moves[at] < 0)];
      const [forecast, share] = [forecasts[at] - origin, 1 / (row - first + 1)];
      ups += rose;
      downs += fell;
      upWins += (rose * wins[at]) / 2;
      downWins += (fell * wins[at]) / 2;
      total += forecast;
      bets += (rose - fell) * (forecast - total * share);
      slope -= (rose - fell) * share;
    }
    return { sums: [ups, downs, upWins, downWins, total, bets, slope] };
  },
  { ...cached('addUpRanks'), precision: 'f64' },
);

const flat = <Values extends Tensor>(matrix: Values): Values => matrix.reshape([matrix.size]) as Values;

/** Ranks any number of forecasts of the same rows, one after another. A forecast that is NaN makes its book's bets NaN. */
export class Ranking extends Resource {
  /** By horizon, then by book. */
  readonly #pieces: Piece[][][];
  readonly #table: Tensor<'i32'>;
  readonly #sums: Tensor<'f64'>;
  readonly #ends: Tensor<'i32'>;
  readonly #groupEnds: Tensor<'i32'>;
  readonly #floats: Tensor<'f32'>[];
  readonly #integers: Tensor<'i32'>[];

  /**
   * @param matrix One of the shape of those that will be ranked.
   * @param bookEnds One past each book's last row.
   * @param cuts For a horizon and a book, the ascending rows of that book at which a result must end.
   */
  constructor(
    matrix: Tensor,
    private readonly bookEnds: readonly number[],
    cuts: (column: number, book: number) => readonly number[] = () => [],
  ) {
    super();
    const { device, size } = matrix;
    const [rows, horizons] = matrix.shape;
    const table: number[] = [];
    this.#pieces = Array.from({ length: horizons }, (_, column) =>
      bookEnds.map((end, book) => {
        const first = bookEnds[book - 1] ?? 0;
        const ends = [...cuts(column, book).map((row) => first + row), end];
        const pieces = cutPieces(first, ends, pieceLength(rows));
        for (const { from, to } of pieces) table.push(from, to, first, column);
        return pieces;
      }),
    );
    this.#table = this.own(device.from(Int32Array.from(table), [table.length / 4, 4]));
    this.#sums = this.own(device.tensor('f64', [table.length / 4, SUMS]));
    this.#ends = this.own(device.from(Int32Array.from(bookEnds)));
    this.#groupEnds = this.own(device.tensor('i32', [2 * horizons * bookEnds.length + 1]));
    this.#floats = [0, 1, 2].map(() => this.own(device.tensor('f32', [size])));
    this.#integers = [0, 1].map(() => this.own(device.tensor('i32', [size])));
  }

  /** Enqueues the ranking of a matrix of forecasts against one of moves. */
  rank(probabilities: Tensor<'f32'>, moves: Tensor<'f32'>): void {
    const { size, shape } = moves;
    if (size === 0) return;
    const forecasts = flat(probabilities);
    const grouping = { moves: whole(flat(moves)), bookEnds: whole(this.#ends), horizons: shape[1] };
    const [byValue, groups, sortedGroups] = this.#floats;
    const [elements, order] = this.#integers;
    topk(forecasts, size, { values: byValue, indices: elements, sorted: true });
    findGroups({ ...grouping, element: elements }, { group: groups });
    topk(groups, size, { values: sortedGroups, indices: order, sorted: true });
    findGroupEnds({ groups: whole(sortedGroups), group: rowIndex }, { end: this.#groupEnds });

    // The first sort's results are of no more use, and their memory takes the next.
    const [sorted, wins] = [groups, elements];
    pick({ values: whole(byValue), at: order }, { value: sorted });
    const groupEnds = whole(this.#groupEnds);
    countWins(
      { ...grouping, element: rowIndex, forecast: forecasts, sorted: whole(sorted), groupEnds },
      { wins },
    );
    const { moves: allMoves, horizons } = grouping;
    addUp(
      { piece: this.#table, forecasts: whole(forecasts), moves: allMoves, wins: whole(wins), horizons },
      { sums: this.#sums },
    );
  }

  /** The result of the ranking that was last enqueued. The next may be enqueued at once. */
  async read(): Promise<Ranked> {
    const sums = await this.#sums.read();
    let at = -SUMS;
    const resultsOf = (pieces: readonly Piece[], book: number): RankedRows[] => {
      let before = 0;
      return pieces.map(({ to }) => {
        at += SUMS;
        const bets = sums[at + 5] + before * sums[at + 6];
        before += sums[at + 4];
        const end = to - (this.bookEnds[book - 1] ?? 0);
        return {
          end,
          ups: sums[at],
          downs: sums[at + 1],
          upWins: sums[at + 2],
          downWins: sums[at + 3],
          bets,
        };
      });
    };
    return this.#pieces.map((books) => books.map(resultsOf));
  }
}
