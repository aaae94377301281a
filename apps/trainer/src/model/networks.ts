import type { Device } from '@warpline/cuda-core';
import { causalFilter, dense, Network, residual, sequential } from '@warpline/nn';
import type { KWinners } from '@warpline/topk';
import type { Config } from '../config/schema.ts';
import { LABEL_GROUPS } from '../dataset/snapshots.ts';
import { featureCount } from '../features/selection.ts';

/** Short, flat and long: the positions, and so the actions. They are numbered 0, 1 and 2. */
export const POSITIONS = 3;

/** The layer whose outputs are a network's hidden units. */
export const HIDDEN = 'hidden';

/** The settings that give a model its shape. */
export type ModelSettings = Pick<Config, 'horizons' | 'features' | 'labels' | 'forecaster' | 'policy'>;

const padded = (width: number, multiple: number): number => Math.ceil(width / multiple) * multiple;

/** The classes of a forward return. */
export function binCount({ labels }: Pick<Config, 'labels'>): number {
  return 2 * labels.returnBins + 1;
}

/** The forecaster's outputs: a head for each label, in the labels' order, each horizon's return bins, and two for each side horizon. */
export function headCount(settings: Pick<Config, 'horizons' | 'labels'>): number {
  return (
    settings.horizons.length * (LABEL_GROUPS.size[1] + binCount(settings)) +
    2 * settings.labels.sideHorizons.length
  );
}

/** The policy's inputs, which policy-state.ts lays out, padded to suit tensor cores. */
export function stateWidth({ forecaster, horizons }: Pick<Config, 'forecaster' | 'horizons'>): number {
  return padded(forecaster.width + horizons.length + 1 + POSITIONS, 8);
}

// Each network of a trial starts from its own seed.
const seedOf = (seed: number, network: number): number => 2 * seed + network;

/** From windows of features, [batch, rows, features], to every head at every row. */
export function createForecaster(
  device: Device,
  settings: ModelSettings,
  winners: KWinners,
  seed: number,
): Network {
  const { width, hidden, window } = settings.forecaster;
  const layers = sequential(
    dense(width, { name: 'embed' }),
    residual(causalFilter(window, { name: 'filter' })),
    residual(dense(hidden, { name: 'expand', activation: 'relu' }), winners, dense(width, { name: HIDDEN })),
    dense(headCount(settings), { name: 'heads' }),
  );
  return new Network(device, layers, { inputs: featureCount(settings), seed: seedOf(seed, 0) });
}

/** From a state to the value of each position. */
export function createPolicy(device: Device, settings: ModelSettings, seed: number): Network {
  const layers = sequential(
    dense(settings.policy.hidden, { name: HIDDEN, activation: 'relu' }),
    dense(POSITIONS, { name: 'values' }),
  );
  return new Network(device, layers, { inputs: stateWidth(settings), seed: seedOf(seed, 1) });
}

/** Logistic regression: from one row's features to a logit for each horizon. */
export function createBaseline(device: Device, settings: ModelSettings): Network {
  return new Network(device, dense(settings.horizons.length, { name: 'logits' }), {
    inputs: featureCount(settings),
    seed: 0,
  });
}
