import * as core from './core.ts';
import * as losses from './losses.ts';
import * as networks from './networks.ts';
import { type Case, Draws, type Operation } from './operation.ts';
import * as replay from './replay.ts';
import * as topk from './topk.ts';

const GROUPS = [core, losses, networks, topk, replay];

/** Every operation that the sweep covers, by name. */
export const OPERATIONS: Record<string, Operation> = Object.assign(
  {},
  ...GROUPS.map((group) => group.operations),
);

/** Common and very large shapes, which a random sweep seldom draws. */
export const FIXED_CASES: readonly Case[] = GROUPS.flatMap((group) => group.fixed);

/** Takes the operations in turn. A longer sweep of the same seed starts with the same cases. */
export function drawCases(seed: number, count: number, maxElements: number): Case[] {
  const draws = new Draws(seed, maxElements);
  const names = Object.keys(OPERATIONS);
  return Array.from({ length: count }, (_, index) => {
    const operation = names[index % names.length];
    return { operation, parameters: OPERATIONS[operation].draw(draws) };
  });
}

/** Such as `sum: rows 5, cols 3, dtype f32`. */
export function describe({ operation, parameters }: Case): string {
  const parts = Object.entries(parameters)
    .filter(([name, value]) => name !== 'margin' || value !== 0)
    .map(([name, value]) => `${name} ${Array.isArray(value) ? value.join('-') : value}`);
  return `${operation}: ${parts.join(', ')}`;
}
