// Uses the replay buffer with a model from another library. A TensorFlow.js network learns a contextual
// bandit: which of two arms pays more in each context. Each batch reaches it in one transfer. Its errors go
// back as priorities one step later, after the next batch has been sampled.
// Run it with: pnpm tsx examples/tensorflow.ts
import * as tf from '@tensorflow/tfjs';
import { type Device, openDevice, Random } from '@warpline/cuda-core';
import { type BatchRows, ReplayBuffer } from '@warpline/replay-buffer';

const ROWS = 4096;
const BATCH = 64;
const FEATURES = 2;
const ARMS = 2;

const fields = {
  context: { dtype: 'f32', shape: [FEATURES], store: 'f16' },
  arm: { dtype: 'i32' },
  reward: { dtype: 'f32' },
} as const;

const rewardOf = ([x, y]: Float32Array, arm: number): number => (arm === 0 ? x * y : -x * y);

function randomContexts(random: Random, count: number): Float32Array[] {
  using values = random.device.tensor('f32', [count, FEATURES]);
  random.uniform(values, { low: -1, high: 1 });
  const flat = values.readSync();
  return Array.from({ length: count }, (_, row) => flat.subarray(row * FEATURES, (row + 1) * FEATURES));
}

function createModel(): tf.Sequential {
  const kernelInitializer = tf.initializers.glorotUniform({ seed: 1 });
  const hidden = tf.layers.dense({
    inputShape: [FEATURES],
    units: 32,
    activation: 'relu',
    kernelInitializer,
  });
  return tf.sequential({ layers: [hidden, tf.layers.dense({ units: ARMS, kernelInitializer })] });
}

// One step on the weighted squared error. Returns each row's error.
function learn(model: tf.Sequential, optimizer: tf.Optimizer, rows: BatchRows<typeof fields>): Float32Array {
  const { context, arm, reward } = rows.fields;
  const errors = new Float32Array(BATCH);
  optimizer.minimize(() => {
    const values = model.apply(tf.tensor2d(context, [BATCH, FEATURES])) as tf.Tensor;
    const error = values
      .mul(tf.oneHot(tf.tensor1d(arm, 'int32'), ARMS))
      .sum(1)
      .sub(tf.tensor1d(reward));
    errors.set(error.dataSync());
    return error.square().mul(tf.tensor1d(rows.weights)).mean();
  });
  return errors;
}

function accuracy(model: tf.Sequential, contexts: Float32Array[]): number {
  const input = contexts.map((context) => [...context]);
  const arms = tf.tidy(() => (model.predict(tf.tensor2d(input)) as tf.Tensor).argMax(1).dataSync());
  return contexts.filter((context, row) => rewardOf(context, arms[row]) > 0).length / contexts.length;
}

/** The fraction of unseen contexts in which the model picks the better arm, before and after training. */
export async function trainBandit(device: Device, steps: number): Promise<{ before: number; after: number }> {
  using random = new Random(device, 1);
  using buffer = new ReplayBuffer(device, {
    capacity: ROWS,
    seed: 1,
    fields,
    prioritized: { beta: { steps } },
  });
  for (const [row, context] of randomContexts(random, ROWS).entries()) {
    const arm = row % ARMS;
    buffer.add({ context, arm, reward: rewardOf(context, arm) });
  }

  const [model, optimizer] = [createModel(), tf.train.adam(0.01)];
  const unseen = randomContexts(random, 1000);
  const before = accuracy(model, unseen);
  using batch = buffer.createBatch(BATCH);
  buffer.sample(batch);
  let rows = await batch.read();
  for (let step = 0; step < steps; step++) {
    buffer.sample(batch);
    const nextRows = batch.read();
    // `batch` already holds the next sample, but `rows` still has the slots that it was read from.
    buffer.updatePriorities(rows, learn(model, optimizer, rows));
    rows = await nextRows;
  }
  return { before, after: accuracy(model, unseen) };
}

if (process.argv[1] === import.meta.filename) {
  using device = openDevice();
  const { before, after } = await trainBandit(device, 1000);
  console.log(
    `Better arm chosen: ${(100 * before).toFixed(1)}% before training, ${(100 * after).toFixed(1)}% after`,
  );
}
