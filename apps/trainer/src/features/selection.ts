import { UsageError } from '../errors.ts';
import { list } from '../format.ts';
import { bookFeatures } from './book-features.ts';
import { eventFeatures } from './event-features.ts';
import type { Definition, FeatureSettings } from './measures.ts';

/** The group of the features that `--features` adds. */
export const USER_GROUP = 'user';

/** A feature's name and its group's. */
export interface FeatureName {
  readonly name: string;
  readonly group: string;
}

/** Every built-in feature, in the order that models read them. */
export function builtInFeatures(settings: FeatureSettings): (Definition & FeatureName)[] {
  return Object.entries({ ...bookFeatures(settings), ...eventFeatures() }).flatMap(([group, definitions]) =>
    definitions.map((definition) => ({ ...definition, group })),
  );
}

/** The features that the settings choose: the built-in ones, and then the user's. */
export function chosenFeatures(settings: FeatureSettings): FeatureName[] {
  const all = [...builtInFeatures(settings), ...settings.user.map((name) => ({ name, group: USER_GROUP }))];
  const isAmong = (words: readonly string[], { name, group }: FeatureName): boolean =>
    words.includes(name) || words.includes(group);
  for (const key of ['use', 'without'] as const) {
    const unknown = settings[key].find((word) => !all.some((feature) => isAmong([word], feature)));
    if (unknown === undefined) continue;
    const groups = [...new Set(all.map(({ group }) => group))];
    throw new UsageError(
      `features.${key}: ${JSON.stringify(unknown)} is no feature or group.\nThe groups are ${list(groups)}, and the manual lists their features.`,
    );
  }
  const chosen = all
    .filter((feature) => feature.group === USER_GROUP || isAmong(settings.use, feature))
    .filter((feature) => !isAmong(settings.without, feature));
  if (chosen.length === 0)
    throw new UsageError('No feature is left.\nName some in features.use, or give your own with --features.');
  return chosen.map(({ name, group }) => ({ name, group }));
}

const counts = new WeakMap<FeatureSettings, number>();

/** The number of a model's inputs. */
export function featureCount({ features }: { readonly features: FeatureSettings }): number {
  const count = counts.get(features) ?? chosenFeatures(features).length;
  counts.set(features, count);
  return count;
}
