// What trials with different settings can share. A key that is not listed here keeps them apart.
import type { Config } from './schema.ts';
import { flatten, isWithin } from './table.ts';

/** These change how the networks learn, and nothing else. */
const LEARNING = [
  'steps',
  'replay',
  'health',
  ...['direction', 'profitable', 'size', 'returnBin', 'side', 'smoothness'].map((key) => `loss.${key}`),
  ...['learningRate', 'weightDecay', 'clipNorm', 'averaging'].map((key) => `forecaster.${key}`),
  ...['learningRate', 'weightDecay', 'clipNorm', 'gamma', 'targetRate', 'epsilon'].map(
    (key) => `policy.${key}`,
  ),
];

const SHAPES = ['forecaster.width', 'forecaster.hidden', 'forecaster.winners', 'policy.hidden'];

const keyWithout = (config: Config, ignored: readonly string[]): string =>
  JSON.stringify([...flatten(config)].filter(([key]) => !isWithin(key, ignored)));

/** Equal for settings that fit the same scaling, base rates and baseline to a fold. */
export const fitKey = (config: Config): string => keyWithout(config, [...LEARNING, ...SHAPES]);

/** Equal for settings whose weights one validator can score. */
export const validatorKey = (config: Config): string => keyWithout(config, LEARNING);
