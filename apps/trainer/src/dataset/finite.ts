import { formatTime, printable } from '@warpline/order-book';
import { UsageError } from '../errors.ts';
import { measureMoments, PIECE_ROWS } from './moments.ts';
import type { Snapshots } from './snapshots.ts';

/** Throws a `UsageError` that names the first user feature that is not finite. Built-in ones always are. */
export async function requireFiniteFeatures({
  featureSet,
  features,
  survey,
  columns,
}: Snapshots): Promise<void> {
  const { blocks, names } = featureSet;
  const { first, mirrors } = blocks[blocks.length - 1];
  if (!featureSet.isUsers(first)) return;
  const values = features[blocks.length - 1];
  const pieces = Array.from({ length: Math.ceil(survey.snapshots / PIECE_ROWS) }, (_, piece) => ({
    from: piece * PIECE_ROWS,
    to: Math.min((piece + 1) * PIECE_ROWS, survey.snapshots),
  }));
  const flawed = (await measureMoments(values, pieces)).findIndex(
    ({ means }) => !means.every(Number.isFinite),
  );
  if (flawed < 0) return;

  const found = (await values.rows(pieces[flawed].from, pieces[flawed].to).read()) as Float32Array;
  const at = found.findIndex((value) => !Number.isFinite(value));
  const [row, column] = [pieces[flawed].from + Math.floor(at / values.shape[1]), at % values.shape[1]];
  const [time] = await columns.times.rows(row, row + 1).read();
  const { book } = survey.series.findLast(({ start }) => start <= row) ?? survey.series[0];
  const where = `${column < mirrors.length ? '' : 'the mirror image of '}${printable(survey.books[book].name)}`;
  throw new UsageError(
    `The feature ${names[first + (column % mirrors.length)].name} is not finite: it is ${found[at]} in ${where} at ${formatTime(time)}.\n` +
      'Guard its divisions and logarithms against 0, and any blank cells with Number.isNaN. It is also NaN if it passes such a value to `past`, or does not make the same calls of `past` at every snapshot.',
  );
}
