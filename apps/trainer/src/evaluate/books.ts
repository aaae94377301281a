import { joinArrays } from '../dataset/arrays.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { byBook, type Span } from '../dataset/spans.ts';
import type { Predictor } from '../model/predictor.ts';

/** A predictor's forecasts of some spans, for each of the survey's books. */
export async function predictBooks(
  { survey }: Snapshots,
  predictor: Pick<Predictor, 'predict'>,
  spans: readonly Span[],
): Promise<Float32Array[]> {
  return byBook(survey, spans, await predictor.predict(spans)).map((own) => joinArrays(Float32Array, own));
}
