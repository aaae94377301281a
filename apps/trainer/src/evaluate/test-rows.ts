import { Resource, type Tensor } from '@warpline/cuda-core';
import type { Config } from '../config/schema.ts';
import { Outcomes } from '../dataset/outcomes.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { byBook, findSpans } from '../dataset/spans.ts';
import type { TimeRange } from '../dataset/splits.ts';
import type { WeightedAuc } from '../stats/auc.ts';
import { type CalibrationBin, calibrate } from '../stats/calibration.ts';
import { sum } from '../stats/describe.ts';
import { type DirectionBlocks, DirectionScorer } from '../stats/direction.ts';
import { describeHorizon, type HorizonStats, sumMoves } from '../stats/horizon.ts';

/** One book's rows in a range. */
interface TestBook {
  readonly rows: number;
  readonly horizons: readonly HorizonStats[];
}

/** The rows that a fold's models are all scored on. Lists of books hold only those that have rows in the range. */
export class TestRows extends Resource {
  readonly outcomes: Outcomes;
  books: readonly TestBook[] = [];
  #scorer!: DirectionScorer;

  private constructor(snapshots: Snapshots, range: TimeRange) {
    super();
    this.outcomes = this.own(new Outcomes(snapshots, findSpans(snapshots, range)));
  }

  /** Finds what happened in a range of time, and cuts it into blocks. */
  static async open(
    snapshots: Snapshots,
    settings: Pick<Config, 'horizons' | 'evidence' | 'fee'>,
    range: TimeRange,
  ): Promise<TestRows> {
    const test = new TestRows(snapshots, range);
    const { outcomes } = test;
    using roundTrips = outcomes.roundTrips(settings.fee);
    const sums = await sumMoves(outcomes.moves, roundTrips, outcomes.spanEnds);
    const spansOf = sums.map((spans) => test.present(byBook(snapshots.survey, outcomes.spans, spans)));
    const books = test.present(outcomes.times()).map((times, book) => ({
      times,
      movedRows: spansOf.map((each) =>
        sum(each[book].map(({ labelled, unchanged }) => labelled - unchanged)),
      ),
    }));
    test.books = books.map(({ times }, book) => ({
      rows: times.length,
      horizons: settings.horizons.map((horizon, column) =>
        describeHorizon(times, spansOf[column][book], horizon),
      ),
    }));
    test.#scorer = test.own(new DirectionScorer(outcomes.moves, books, settings));
    return test;
  }

  /** From a list with an entry for each of the survey's books, drops those of books that have no rows here. */
  present<T>(perBook: readonly T[]): T[] {
    const { bookEnds } = this.outcomes;
    return perBook.filter((_, book) => bookEnds[book] > (bookEnds[book - 1] ?? 0));
  }

  /** A forecast's AUC by block. */
  measure(probabilities: Tensor<'f32'>): Promise<DirectionBlocks> {
    return this.#scorer.measure(probabilities);
  }

  /** A forecast's AUC on the moves that an order could catch: by book, then by horizon. */
  async fillAucs(probabilities: Tensor<'f32'>): Promise<WeightedAuc[][]> {
    using moves = this.outcomes.fillMoves();
    return await this.#scorer.aucsOn(probabilities, moves);
  }

  /** A forecast's calibration: by horizon, then by book. */
  calibrate(probabilities: Tensor<'f32'>): Promise<CalibrationBin[][][]> {
    const { moves, bookEnds } = this.outcomes;
    return calibrate(probabilities, moves, this.present(bookEnds));
  }
}
