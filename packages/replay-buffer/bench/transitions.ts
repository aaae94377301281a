// The buffer that the benchmarks and the soak run share.
import { type Device, Random, type Tensor } from '@warpline/cuda-core';
import { type Batch, type PriorityOptions, ReplayBuffer } from '@warpline/replay-buffer';

/** Two observations and three scalars. */
export type Transition = {
  readonly obs: { readonly dtype: 'f32'; readonly shape: number[]; readonly store?: 'bf16' };
  readonly next: Transition['obs'];
  readonly action: { readonly dtype: 'i32' };
  readonly reward: { readonly dtype: 'f32' };
  readonly done: { readonly dtype: 'u8' };
};

/** The sizes of a replay workload. */
export interface Sizes {
  readonly capacity: number;
  readonly batchSize?: number;
  readonly width?: number;
  readonly store?: 'bf16';
  /** Without priorities. */
  readonly isUniform?: boolean;
  readonly shuffled?: boolean;
  readonly normalize?: PriorityOptions['normalize'];
  /** The rows to add at first. All that fit by default. */
  readonly rows?: number;
}

/** A filled buffer, and what a step on it needs. */
export interface Setup {
  readonly buffer: ReplayBuffer<Transition>;
  readonly batch: Batch<Transition>;
  readonly errors: Tensor<'f32'>;
  readonly random: Random;
  readonly normalize: Sizes['normalize'];
}

export const PRIORITIZED = { alpha: 0.6, epsilon: 1e-6, beta: 0.4 };
const ROWS_AT_ONCE = 2 ** 16;

/** Random transitions on the device. */
export function randomRows(random: Random, count: number, width = 128): Batch<Transition>['fields'] {
  const { device } = random;
  const [obs, next] = [device.tensor('f32', [count, width]), device.tensor('f32', [count, width])];
  const [action, done] = [device.tensor('i32', [count]), device.tensor('u8', [count])];
  const reward = device.tensor('f32', [count]);
  for (const tensor of [obs, next, reward]) random.uniform(tensor);
  random.integers(action, { high: 18 });
  random.integers(done, { high: 2 });
  return { obs, next, action, reward, done };
}

/** A buffer of random rows with random priorities. */
export function setUp(
  device: Device,
  { capacity, batchSize = 256, width = 128, store, isUniform, shuffled, normalize, rows = capacity }: Sizes,
): Setup {
  const obs = { dtype: 'f32' as const, shape: [width], store };
  const fields: Transition = {
    obs,
    next: obs,
    action: { dtype: 'i32' },
    reward: { dtype: 'f32' },
    done: { dtype: 'u8' },
  };
  const buffer = new ReplayBuffer(device, {
    capacity,
    seed: 1,
    fields,
    prioritized: isUniform ? undefined : { ...PRIORITIZED, normalize },
    shuffled,
  });
  const random = new Random(device, 1);
  for (let added = 0; added < rows; added += ROWS_AT_ONCE) {
    const part = randomRows(random, Math.min(ROWS_AT_ONCE, rows - added), width);
    buffer.add(part);
    for (const tensor of Object.values(part)) tensor.dispose();
  }
  if (buffer.tree) random.uniform(buffer.tree.priorities.rows(0, rows), { low: 0.01, high: 1 });
  buffer.tree?.rebuild();
  const errors = device.tensor('f32', [batchSize]);
  random.normal(errors);
  return { buffer, batch: buffer.createBatch(batchSize), errors, random, normalize };
}
