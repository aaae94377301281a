import { Resource, type Tensor } from '@warpline/cuda-core';
import { snapshotsOf } from '../config/horizon.ts';
import type { Config } from '../config/schema.ts';
import { bookAuc, type WeightedAuc } from './auc.ts';
import { type Blocks, blockSize, cutBlocks, type Times } from './blocks.ts';
import { runningTotals } from './describe.ts';
import { Ranking } from './ranking.ts';
import { type AucBlocks, addToBlocks, emptyBlocks } from './signal.ts';

/** A forecast's AUC by block, at each horizon: for all books together, and for each book on blocks of its own. */
export interface DirectionBlocks {
  readonly together: AucBlocks[];
  /** By book, then by horizon. */
  readonly books: AucBlocks[][];
}

/** What the blocks of one book depend on. */
export interface BookTimes {
  readonly times: Times;
  /** For each horizon, the rows after which the mid rose or fell. */
  readonly movedRows: readonly number[];
}

/** Measures any number of forecasts of the same rows, in the same blocks of time. */
export class DirectionScorer extends Resource {
  /** By horizon. */
  readonly #blocks: { common: Blocks; own: Blocks[] }[];
  readonly #ranking: Ranking;

  /** `moves` has the rows of one book after another, and a column for each horizon. */
  constructor(
    private readonly moves: Tensor<'f32'>,
    books: readonly BookTimes[],
    { horizons, evidence }: Pick<Config, 'horizons' | 'evidence'>,
  ) {
    super();
    const allTimes = books.map((book) => book.times);
    this.#blocks = horizons.map((horizon, column) => {
      const size = Math.max(evidence.blockRows, evidence.blockHorizons * snapshotsOf(horizon));
      const weights = books.map(({ times, movedRows }) => movedRows[column] / Math.max(1, times.length));
      const lookahead = { horizon, multiple: evidence.blockHorizons };
      const cut = (some: Times[], shares: number[]): Blocks =>
        cutBlocks(some, blockSize(some, size, evidence), { ...lookahead, weights: shares });
      const own = allTimes.map((times) => cut([times], [1]));
      return { common: own.length === 1 ? own[0] : cut(allTimes, weights), own };
    });
    const bookEnds = runningTotals(allTimes.map(({ length }) => length));
    const cuts = (column: number, book: number): number[] => {
      const { common, own } = this.#blocks[column];
      return [...common.ends[book], ...own[book].ends[0]].sort((a, b) => a - b);
    };
    this.#ranking = this.own(new Ranking(moves, bookEnds, cuts));
  }

  /** Ranks a forecast against the moves. Its work is enqueued before this returns. */
  async measure(probabilities: Tensor<'f32'>): Promise<DirectionBlocks> {
    this.#ranking.rank(probabilities, this.moves);
    const ranked = await this.#ranking.read();
    const result: DirectionBlocks = { together: [], books: ranked[0].map(() => []) };
    for (const [column, { common, own }] of this.#blocks.entries()) {
      const together = emptyBlocks(common);
      for (const [book, pieces] of ranked[column].entries()) {
        const alone = emptyBlocks(own[book]);
        addToBlocks(alone, own[book].ends[0], pieces);
        addToBlocks(together, common.ends[book], pieces);
        result.books[book].push(alone);
      }
      result.together.push(together);
    }
    return result;
  }

  /** A forecast's AUC on other moves of the same rows: by book, then by horizon. */
  async aucsOn(probabilities: Tensor<'f32'>, moves: Tensor<'f32'>): Promise<WeightedAuc[][]> {
    this.#ranking.rank(probabilities, moves);
    const ranked = await this.#ranking.read();
    return ranked[0].map((_, book) =>
      ranked.map((books) => {
        const { auc, movedRows } = bookAuc(books[book]);
        return { auc, movedRows };
      }),
    );
  }
}
