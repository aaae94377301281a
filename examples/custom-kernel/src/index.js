import { loadAddon } from '@warpline/cuda-core';

const addon = loadAddon(import.meta.url);
const runWander = addon.operation('wander');
const runRowLengths = addon.operation('rowLengths');

/**
 * Moves every element up or down by `stepSize`, at random.
 * @param {import('@warpline/cuda-core').Tensor<'f32'>} positions
 * @param {number | import('@warpline/cuda-core').Tensor<'f32'>} stepSize A tensor is read at each launch.
 * @param {import('@warpline/cuda-core').Random} random
 */
export function wander(positions, stepSize, random) {
  runWander({ positions, stepSize, counter: random.counter });
}

/**
 * Writes the Euclidean length of each row.
 * @param {import('@warpline/cuda-core').Tensor<'f32'>} vectors
 * @param {import('@warpline/cuda-core').Tensor<'f32'>} lengths
 */
export function rowLengths(vectors, lengths) {
  runRowLengths({ vectors, lengths });
}
