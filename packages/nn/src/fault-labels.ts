// A kernel can report only a number with a fault. Each optimizer therefore gets a range of numbers, called labels,
// with one for each layer of each member.
import { nameFaultElements, sizeOf } from '@warpline/cuda-core';
import { layerGraphOf, Network } from './network.ts';
import type { Trainable } from './trainable.ts';

interface LabelRange {
  readonly first: number;
  readonly names: readonly string[];
  readonly members?: number;
}

// Optimizers with the same names share a range, so making many of them does not use up the labels.
const ranges = new Map<string, LabelRange>();
let nextLabel = 0;

nameFaultElements('AdamW.step', (label) => {
  const range = [...ranges.values()].findLast(({ first }) => first <= label);
  if (!range) return '';
  const { first, names, members } = range;
  const member = members === undefined ? '' : `member ${Math.floor((label - first) / names.length)}`;
  return [names[(label - first) % names.length], member].filter(Boolean).join(', ');
});

/** A model's layers that have weights, and where those end. A model that is no network is one unnamed layer. */
export function layersOf(model: Trainable): { name?: string; end: number }[] {
  if (!(model instanceof Network)) return [{ end: model.weights.size }];
  return layerGraphOf(model).nodes.flatMap(({ name, slices }) => {
    const last = Object.values(slices).at(-1);
    return last ? [{ name, end: last.offset + sizeOf(last.shape) }] : [];
  });
}

/**
 * Reserves labels for an optimizer's models. The smallest label that is raised is reported, so they run from the last
 * layer to the first: a bad gradient spreads backward, and the last layer that has one is nearest to its cause.
 */
export function reserveLabels(models: readonly Trainable[]): {
  firstLabel: number;
  labels: number;
  firstLabels: number[];
} {
  const names: string[] = [];
  const firstLabels = models.map((model, index) => {
    const owner = models.length > 1 ? `model ${index}` : '';
    const layers = layersOf(model).map(({ name }) =>
      [name && `layer "${name}"`, owner].filter(Boolean).join(' of '),
    );
    return names.push(...layers.reverse()) - 1;
  });
  names.push('');
  const { members } = models[0];
  const key = JSON.stringify([names, members]);
  const range = ranges.get(key) ?? { first: nextLabel, names, members };
  if (!ranges.has(key)) nextLabel += names.length * (members ?? 1);
  ranges.set(key, range);
  return { firstLabel: range.first, labels: names.length, firstLabels };
}
