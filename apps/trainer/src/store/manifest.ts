import { compareFingerprint, formatTime, type Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import { labelOf } from '../evaluate/results.ts';
import type { DataDescription } from './formats.ts';

/** What a run with some settings read. */
export function describeData(config: Config, survey: Survey): DataDescription {
  const { fingerprint, rows, snapshots, dropped, files, trades, leftOut, skipped } = survey;
  const books = survey.books.map((book) => ({
    ...labelOf(book),
    rows: book.rows,
    snapshots: book.snapshots,
    dropped: book.dropped,
  }));
  const [firstTime, lastTime] = [survey.firstTime, survey.lastTime].map((time) => formatTime(time));
  const synthetic = config.data.synthetic ?? null;
  return {
    synthetic,
    fingerprint,
    firstTime,
    lastTime,
    rows,
    snapshots,
    dropped,
    files,
    ...(trades.length > 0 && { trades }),
    books,
    leftOut,
    skipped,
  };
}

/** Whether a survey found the data that a run was trained on. */
export function isSameData(saved: DataDescription, survey: Survey): boolean {
  const comparison = compareFingerprint(survey, saved.fingerprint);
  if (comparison !== 'unknown') return comparison === 'same';
  // Format 1 formed other snapshots from these rows, so their hash cannot be compared. The rows' counts can.
  const countsOf = (
    books: readonly Pick<DataDescription['books'][number], 'name' | 'rows' | 'dropped'>[],
  ): string =>
    JSON.stringify(books.map(({ name, rows, dropped }) => [name, rows - dropped.unselected]).sort());
  return countsOf(saved.books) === countsOf(survey.books);
}
