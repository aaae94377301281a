import { loadAddon } from '@warpline/cuda-core';
import { rowwise } from '@warpline/kernel';

/**
 * Moves every position up or down by `stepSize`, at random. No position depends on another, so it needs no
 * C++.
 */
export const wander = rowwise(
  ({ position, stepSize }, random) => {
    if (!Number.isFinite(stepSize)) throw new RangeError('The step size must be finite');
    return { position: position + (random.uniform() < 0.5 ? -stepSize : stepSize) };
  },
  { name: 'wander' },
);

const runRowLengths = loadAddon(import.meta.url).operation('rowLengths');

/**
 * Writes the Euclidean length of each row. A block of threads shares each row, so it is written in C++.
 * @param {import('@warpline/cuda-core').Tensor<'f32'>} vectors
 * @param {import('@warpline/cuda-core').Tensor<'f32'>} lengths
 */
export function rowLengths(vectors, lengths) {
  runRowLengths({ vectors, lengths });
}
