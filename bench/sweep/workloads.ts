import { operations as core } from './core.ts';
import { operations as losses } from './losses.ts';
import { operations as networks } from './networks.ts';
import { Draws, type Operation, type Parameters } from './operation.ts';
import { operations as selection } from './selection.ts';

/** Every operation that the sweep covers, by name. */
export const OPERATIONS: Record<string, Operation> = { ...core, ...losses, ...networks, ...selection };

/** One workload of a sweep. */
export interface Case {
  readonly operation: string;
  readonly parameters: Parameters;
}

/** Takes the operations in turn. A longer sweep of the same seed starts with the same cases. */
export function drawCases(seed: number, count: number, maxElements: number): Case[] {
  const draws = new Draws(seed, maxElements);
  const names = Object.keys(OPERATIONS);
  return Array.from({ length: count }, (_, index) => {
    const operation = names[index % names.length];
    return { operation, parameters: OPERATIONS[operation].draw(draws) };
  });
}

const matrix = (operation: string, rows: number, cols: number, more: Parameters = {}): Case => ({
  operation,
  parameters: { rows, cols, margin: 0, ...more },
});

const training = (widths: number[], batch: number): Case => ({
  operation: 'training',
  parameters: { widths, batch, activation: 'relu' },
});

const smoothness = (layout: string, fromLogits: boolean): Case => ({
  operation: 'smoothness',
  parameters: { steps: 255, batch: 65_537, cols: 3, margin: 0, layout, fromLogits },
});

/** Common and very large shapes, which a random sweep seldom draws. */
export const FIXED_CASES: readonly Case[] = [
  training([23, 256, 256, 1], 256),
  training([23, 256, 256, 1], 4096),
  training([64, 512, 512, 512, 16], 8192),
  training([376, 1024, 512, 256, 101], 32_768),
  matrix('softmaxCrossEntropy', 8192, 1000),
  matrix('softmaxCrossEntropy', 2048, 50_257),
  matrix('huber', 2 ** 24, 1),
  matrix('sum', 2 ** 16, 1024, { dtype: 'f32' }),
  matrix('cast', 2 ** 16, 1024, { from: 'f32', to: 'bf16' }),
  matrix('normal', 2 ** 16, 1024),
  { operation: 'uniformReplay', parameters: { capacity: 2 ** 20, width: 17, batchSize: 32_768 } },
  smoothness('time-major', false),
  smoothness('batch-major', true),
];

/** Such as `sum: rows 5, cols 3, dtype f32`. */
export function describe({ operation, parameters }: Case): string {
  const parts = Object.entries(parameters)
    .filter(([name, value]) => name !== 'margin' || value !== 0)
    .map(([name, value]) => `${name} ${Array.isArray(value) ? value.join('-') : value}`);
  return `${operation}: ${parts.join(', ')}`;
}
