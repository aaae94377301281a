// Checks the arguments of a priority update.
import {
  type Device,
  type DType,
  expectNumber,
  expectOptions,
  expectTensor,
  refuse,
  Tensor,
  type TypedArray,
} from '@warpline/cuda-core';
import type { BatchSource } from './batch.ts';
import { type HostValues, hostValues, type Values } from './uploads.ts';

/**
 * While `health` is under `below`, each stored priority is multiplied by
 * `1 + strength × (1 - health) × |action - the batch's mean action|`.
 */
export interface DiversityOptions {
  /** A one-element tensor is read when the update runs, so one graph serves both sides of `below`. */
  readonly health: Tensor<'f32'> | number;
  /** The action of each draw. */
  readonly actions: Tensor | Values;
  /** The health under which the boost applies. It is at most 1, and 0.8 by default. */
  readonly below?: number;
  /** Scales the boost. 2 by default. */
  readonly strength?: number;
}

/** Options of `ReplayBuffer.updatePriorities`. */
export interface UpdateOptions {
  /** Raises the priority of unusual actions while health is low. */
  readonly diversity?: DiversityOptions;
}

const CALL = 'ReplayBuffer.updatePriorities';

function perDraw(
  name: string,
  value: unknown,
  device: Device,
  size: number,
  dtype?: DType,
): Tensor | HostValues {
  const label = `${CALL}: ${name}`;
  if (value instanceof Tensor) return expectTensor(label, value, { dtype, size, device });
  const values = hostValues(label, dtype ?? 'f64', value);
  return values.array.length === size ? values : refuse(label, `${size} values, one per draw`, value);
}

const asInput = (dtype: DType, value: Tensor | TypedArray): Tensor | HostValues =>
  value instanceof Tensor ? value : { dtype, array: value, shape: [value.length] };

/** Checks an update. Its inputs are the write count, the indices, the errors and, with diversity, the actions. */
export function updateOf(
  device: Device,
  { writtenAtDraw, indices }: BatchSource,
  errors: unknown,
  options: UpdateOptions,
): { inputs: (Tensor | HostValues)[]; diversity?: Omit<Required<DiversityOptions>, 'actions'> } {
  const { diversity } = expectOptions(`${CALL}: options`, options, ['diversity']);
  const size = indices instanceof Tensor ? indices.size : indices.length;
  const inputs = [
    asInput('u64', writtenAtDraw),
    asInput('i32', indices),
    perDraw('errors', errors, device, size, 'f32'),
  ];
  if (diversity === undefined) return { inputs };
  const label = `${CALL}: diversity`;
  const {
    health,
    actions,
    below = 0.8,
    strength = 2,
  } = expectOptions(label, diversity, ['health', 'actions', 'below', 'strength']);
  if (health instanceof Tensor) expectTensor(`${label}.health`, health, { dtype: 'f32', size: 1, device });
  else expectNumber(`${label}.health`, health);
  expectNumber(`${label}.below`, below, { max: 1 });
  expectNumber(`${label}.strength`, strength, { min: 0, max: 1e6 });
  return {
    inputs: [...inputs, perDraw('diversity.actions', actions, device, size)],
    diversity: { health, below, strength },
  };
}
