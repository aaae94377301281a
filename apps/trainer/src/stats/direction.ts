import { snapshotsOf } from '../config/horizon.ts';
import type { Config } from '../config/schema.ts';
import { hasDirection } from './auc.ts';
import { addByBlock, type Blocks, cutBlocks } from './blocks.ts';
import type { BookRows } from './book-rows.ts';
import { type AucBlocks, emptyBlocks, type RowScores, scoreRows } from './signal.ts';

/** A forecast's AUC by block, at each horizon: for all books together, and for each book on blocks of its own. */
export interface DirectionBlocks {
  readonly together: AucBlocks[];
  /** By book, then by horizon. */
  readonly books: AucBlocks[][];
}

function addRows(totals: AucBlocks, ends: Blocks['ends'][number], rows: RowScores): void {
  addByBlock(totals.counts, ends, rows.counts);
  addByBlock(totals.scores, ends, rows.scores);
  addByBlock(totals.bets, ends, rows.bets);
}

/** The share of a book's rows that count in its AUC at one horizon. */
function movedShare({ times, moves }: BookRows, horizons: number, column: number): number {
  let moved = 0;
  for (let at = column; at < moves.length; at += horizons) if (hasDirection(moves[at])) moved++;
  return moved / Math.max(1, times.length);
}

/** Ranks each book's forecasts against its moves, one book and horizon at a time. */
export function measureDirection(
  books: readonly BookRows[],
  probabilities: readonly Float32Array[],
  { horizons, evidence }: Pick<Config, 'horizons' | 'evidence'>,
): DirectionBlocks {
  const result: DirectionBlocks = { together: [], books: books.map(() => []) };
  const allTimes = books.map((book) => book.times);
  for (const [column, horizon] of horizons.entries()) {
    const size = Math.max(evidence.blockRows, evidence.blockHorizons * snapshotsOf(horizon));
    const weights = books.map((book) => movedShare(book, horizons.length, column));
    const lookahead = { horizon, multiple: evidence.blockHorizons };
    const common = cutBlocks(allTimes, size, { ...lookahead, weights });
    const together = emptyBlocks(common);
    for (const [book, { times, moves }] of books.entries()) {
      const rows = scoreRows({ probabilities: probabilities[book], moves }, horizons.length, column);
      const own = cutBlocks([times], size, { ...lookahead, weights: [1] });
      const alone = emptyBlocks(own);
      addRows(alone, own.ends[0], rows);
      addRows(together, common.ends[book], rows);
      result.books[book].push(alone);
    }
    result.together.push(together);
  }
  return result;
}
