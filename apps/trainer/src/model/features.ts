import { FeatureSet } from '../features/feature-set.ts';
import { requireSameFeatures, rewrittenNote, type UserFeatures } from '../features/user-features.ts';
import type { ModelInfo } from './file.ts';

/** The features that some models were trained with. Their code comes only from the user, and never from a model. */
export function featuresOfModels(
  models: readonly ModelInfo[],
  user: UserFeatures,
  warn: (text: string) => void,
): FeatureSet {
  const featureSet = FeatureSet.of(models[0].config.features, user);
  for (const { userFeatures } of models) requireSameFeatures('the model', userFeatures, featureSet.samples);
  const note = rewrittenNote(models[0].userFeatures, featureSet.samples);
  if (note) warn(note);
  return featureSet;
}
