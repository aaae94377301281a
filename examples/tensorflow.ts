// The buffer feeding a model of another library. A TensorFlow.js network learns which of two arms pays more in
// each situation. One transfer brings it a batch, and its errors go back as priorities later, when the
// next batch has already been drawn.
// Run it with: pnpm tsx examples/tensorflow.ts
import * as tf from '@tensorflow/tfjs';
import { type Device, openDevice, Random } from '@warpline/cuda-core';
import { type BatchRows, ReplayBuffer } from '@warpline/replay-buffer';

const ROWS = 4096;
const BATCH = 64;
const FEATURES = 2;
const ARMS = 2;

const fields = {
  situation: { dtype: 'f32', shape: [FEATURES], store: 'f16' },
  arm: { dtype: 'i32' },
  reward: { dtype: 'f32' },
} as const;

const payOf = ([x, y]: Float32Array, arm: number): number => (arm === 0 ? x * y : -x * y);

function randomSituations(random: Random, count: number): Float32Array[] {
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
  const { situation, arm, reward } = rows.fields;
  const errors = new Float32Array(BATCH);
  optimizer.minimize(() => {
    const values = model.apply(tf.tensor2d(situation, [BATCH, FEATURES])) as tf.Tensor;
    const error = values
      .mul(tf.oneHot(tf.tensor1d(arm, 'int32'), ARMS))
      .sum(1)
      .sub(tf.tensor1d(reward));
    errors.set(error.dataSync());
    return error.square().mul(tf.tensor1d(rows.weights)).mean();
  });
  return errors;
}

function shareOfBestArms(model: tf.Sequential, situations: Float32Array[]): number {
  const input = situations.map((situation) => [...situation]);
  const arms = tf.tidy(() => (model.predict(tf.tensor2d(input)) as tf.Tensor).argMax(1).dataSync());
  return situations.filter((situation, row) => payOf(situation, arms[row]) > 0).length / situations.length;
}

/** The share of new situations in which the model picks the better arm, before and after training. */
export async function trainBandit(device: Device, steps: number): Promise<{ before: number; after: number }> {
  using random = new Random(device, 1);
  using buffer = new ReplayBuffer(device, {
    capacity: ROWS,
    seed: 1,
    fields,
    prioritized: { beta: { steps } },
  });
  for (const [row, situation] of randomSituations(random, ROWS).entries()) {
    const arm = row % ARMS;
    buffer.add({ situation, arm, reward: payOf(situation, arm) });
  }

  const [model, optimizer] = [createModel(), tf.train.adam(0.01)];
  const unseen = randomSituations(random, 1000);
  const before = shareOfBestArms(model, unseen);
  using batch = buffer.createBatch(BATCH);
  buffer.sample(batch);
  let rows = await batch.read();
  for (let step = 0; step < steps; step++) {
    buffer.sample(batch);
    const coming = batch.read();
    // The batch has moved on, but `rows` remembers the slots that it came from.
    buffer.updatePriorities(rows, learn(model, optimizer, rows));
    rows = await coming;
  }
  return { before, after: shareOfBestArms(model, unseen) };
}

if (process.argv[1] === import.meta.filename) {
  using device = openDevice();
  const { before, after } = await trainBandit(device, 1000);
  console.log(
    `Better arm chosen: ${(100 * before).toFixed(1)}% before training, ${(100 * after).toFixed(1)}% after`,
  );
}
