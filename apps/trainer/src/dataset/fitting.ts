import { Moments, measureMoments, PIECE_ROWS } from './moments.ts';
import { groupOf, type Snapshots } from './snapshots.ts';
import { cutSpans, type Span } from './spans.ts';

/** A feature that varies by less than this share of its size varies by rounding alone. */
const CONSTANT_BELOW = 1e-6;

/** What standardises the features of the training rows: `(x - shift) × scale`. A constant feature becomes 0. */
export async function fitScaling(
  { features, featureSet }: Snapshots,
  training: readonly Span[],
): Promise<{ shift: Float32Array; scale: Float32Array }> {
  const [shift, scale] = [0, 1].map(() => new Float32Array(featureSet.names.length));
  for (const [block, { first, mirrors }] of featureSet.blocks.entries()) {
    const pieces = await measureMoments(
      features[block].columns(0, mirrors.length),
      cutSpans(training, PIECE_ROWS),
    );
    const { means, squares, rows } = pieces.reduce((all, piece) => all.include(piece));
    for (const [column, mean] of means.entries()) {
      const deviation = Math.sqrt(squares[column] / rows);
      // Built-in features are about 1 in size, but a user's may be as small as a return.
      const size = Math.max(Math.abs(mean), featureSet.isUsers(first + column) ? 1e-6 : 1);
      shift[first + column] = mean;
      scale[first + column] = deviation > CONSTANT_BELOW * size ? 1 / deviation : 0;
    }
  }
  return { shift, scale };
}

/**
 * For each series and each label of a profit: `(1 - r) / r`, capped, from its base rate r in the training rows. If the
 * mirrored book is trained on too, long and short have one rate.
 */
export async function fitPositiveWeights(
  { columns, survey, horizons }: Snapshots,
  training: readonly Span[],
  maxWeight: number,
  isMirrored = false,
): Promise<Float32Array> {
  const labels = 2 * horizons.length;
  const pieces = cutSpans(
    training.map((span) => ({ ...span, to: span.labelsEnd })),
    PIECE_ROWS,
  );
  const rates = survey.series.map(() => new Moments(labels));
  const measured = await measureMoments(groupOf(columns.labels, 'profitable', horizons.length), pieces);
  for (const [piece, { series }] of pieces.entries()) rates[series].include(measured[piece]);
  const weightsOf = ({ means }: Moments): number[] =>
    Array.from(means, (own, label) => {
      const rate = isMirrored ? (own + means[(label + horizons.length) % labels]) / 2 : own;
      return Math.min((1 - rate) / rate, maxWeight);
    });
  return new Float32Array(rates.flatMap(weightsOf));
}
