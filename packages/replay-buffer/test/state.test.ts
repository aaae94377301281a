import { join } from 'node:path';
import {
  cast,
  hashState,
  loadState,
  openDevice,
  Random,
  saveState,
  snapshotState,
} from '@warpline/cuda-core';
import { ReplayBuffer } from '@warpline/replay-buffer';
import { describeRuns, expectClose, expectSame, temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';
import { helpersFor } from './helpers.ts';

const EVERY_OPTION = {
  capacity: 600,
  envs: 3,
  seed: 5,
  fields: {
    obs: { dtype: 'f32', shape: [5], store: 'bf16' },
    reward: { dtype: 'f32' },
    terminated: { dtype: 'u8' },
  },
  prioritized: { beta: { steps: 20 } },
  nStep: { n: 2, gamma: 0.99, reward: 'reward', terminated: 'terminated', next: 'obs' },
  sequence: { length: 3 },
};

const FRAMES = {
  ...EVERY_OPTION.fields,
  obs: { ...EVERY_OPTION.fields.obs, stack: 3 },
  next: { nextOf: 'obs' },
};
const VARIANTS = {
  'every option': {},
  frames: { fields: FRAMES, prioritized: { normalize: 'buffer-max' } },
  'shuffled epochs': { prioritized: false, shuffled: true },
  'sequences that cover starts': { prioritized: false, sequence: { length: 3, coverStarts: true } },
};

// A whole loop of add, sample and update, whose data also comes from the device.
function loopOn(device, options = {}) {
  const buffer = new ReplayBuffer(device, { ...EVERY_OPTION, ...options });
  const random = new Random(device, 3);
  const [obs, reward] = [device.tensor('f32', [30, 3, 5]), device.tensor('f32', [30, 3])];
  const [terminated, batch] = [device.tensor('u8', [30, 3]), buffer.createBatch(24)];
  function step() {
    random.uniform(obs);
    random.uniform(reward, { high: 1.1 });
    cast(reward, terminated);
    const keep = options.shuffled && terminated;
    buffer.add(
      { obs, reward, terminated, ...(options.fields && { next: obs }) },
      { keep, errors: buffer.tree && reward },
    );
    buffer.sample(batch);
    if (!buffer.tree) return;
    buffer.updatePriorities(batch, batch.returns.columns(0, 1), {
      diversity: { health: 0.5, actions: batch.lengths },
    });
  }
  return { buffer, random, batch, step };
}

describeRuns('state', (device, run) => {
  const { gather, sample, filled } = helpersFor(device, run);

  test.each([false, true])(
    'a full buffer loads full, and draws on alike (prioritized: %s)',
    async (prioritized) => {
      const path = join(temporaryFolder(), 'buffer.safetensors');
      const [saved, loaded] = [filled(5, { prioritized }), filled(0, { capacity: 5, seed: 2, prioritized })];
      sample(saved, 7);
      await saveState(path, saved);
      await loadState(path, loaded);
      expect(await loaded.size()).toBe(5);
      expect(await sample(loaded, 7).read()).toEqual(await sample(saved, 7).read());
    },
  );

  test('a file of other settings is refused by cause, and changes nothing', async () => {
    const path = join(temporaryFolder(), 'buffer.safetensors');
    await saveState(path, filled(5, { prioritized: { alpha: 0.5 } }));
    for (const [options, cause] of [
      [{ prioritized: true }, /alpha/],
      [{ capacity: 6 }, /capacity/],
      [{ envs: 5 }, /envs/],
    ]) {
      const buffer = new ReplayBuffer(device, { capacity: 5, fields: { id: { dtype: 'i32' } }, ...options });
      const before = await hashState(buffer);
      await expect(loadState(path, buffer)).rejects.toThrow(cause);
      expect(await hashState(buffer)).toBe(before);
    }
  });

  test.each(Object.keys(VARIANTS))(
    'with %s, a run that moves to the CPU and back equals one that stays',
    async (name) => {
      using cpu = openDevice('cpu');
      const path = join(temporaryFolder(), 'part.safetensors');
      async function move(from, to) {
        for (const part of ['buffer', 'random']) {
          await saveState(path, from[part]);
          await loadState(path, to[part]);
        }
      }
      const [staying, moving, away] = [device, device, cpu].map((own) => loopOn(own, VARIANTS[name]));
      run(staying.step, 12);
      run(moving.step, 4);
      await move(moving, away);
      for (let step = 0; step < 4; step++) away.step();
      await move(away, moving);
      run(moving.step, 4);
      expect(await hashState(moving.buffer)).toBe(await hashState(staying.buffer));
      expect(await moving.batch.read()).toEqual(await staying.batch.read());

      for (let step = 0; step < 4; step++) away.step();
      const [here, there] = [await staying.batch.read(), await away.batch.read()];
      expect({ ...there, weights: null }).toEqual({ ...here, weights: null });
      expectClose(there.weights, here.weights);
    },
  );

  test('a file of format version 1 still loads', async () => {
    const buffer = new ReplayBuffer(device, {
      capacity: 4,
      fields: { obs: { dtype: 'f32', shape: [2], store: 'bf16' }, id: { dtype: 'i32' } },
      prioritized: { alpha: 1, epsilon: 0, beta: { from: 0, to: 1, steps: 2 } },
    });
    // Rows 0 to 4 were added and one batch was drawn, after which row 3 had priority 4 and the others 1.
    await loadState(new URL('fixtures/buffer-v1.safetensors', import.meta.url), buffer);
    const { fields, weights } = await sample(buffer, 7).read();
    expectSame(fields.id, [4, 1, 2, 3, 3, 3, 3]);
    expectSame(fields.obs.subarray(0, 4), [4, -4, 1, -1]);
    expectClose(weights, [1, 1, 1, 0.5, 0.5, 0.5, 0.5]);
    buffer.add({ obs: [0, 0], id: 5 });
    expectSame(buffer.tree.priorities.readSync(), [1, 4, 1, 4]);
  });

  test('so does one with episodes, whatever the buffer held before, and endEpisodes() closes them', async () => {
    const buffer = new ReplayBuffer(device, {
      capacity: 8,
      envs: 2,
      fields: { reward: { dtype: 'f32' }, terminated: { dtype: 'u8' } },
      prioritized: { alpha: 1, epsilon: 0 },
      nStep: { n: 3, gamma: 1, reward: 'reward', next: [] },
    });
    buffer.add({ reward: [9, 9, 9, 9], terminated: [0, 0, 0, 0] }, { keep: [1, 0, 0, 1] });
    // Two steps were added, with the rewards [1, 10] and [2, 20].
    await loadState(new URL('fixtures/episodes-v1.safetensors', import.meta.url), buffer);
    expect(await buffer.size()).toBe(4);
    buffer.endEpisodes();
    buffer.add({ reward: [100, 100], terminated: [0, 0] });
    expectSame(gather(buffer, [0, 1, 2, 3]).returns.readSync(), [3, 30, 2, 20]);
  });

  test('gaps and cuts are saved, even by a buffer that has no n-step returns', async () => {
    const path = join(temporaryFolder(), 'buffer.safetensors');
    const options = { capacity: 8, envs: 2, fields: { reward: { dtype: 'f32' } } };
    const saved = new ReplayBuffer(device, options);
    saved.add({ reward: [1, 10, 2, 20, 4, 40] }, { keep: [1, 1, 0, 1, 1, 1] });
    await saveState(path, saved);
    const loaded = new ReplayBuffer(device, {
      ...options,
      nStep: { n: 3, gamma: 1, reward: 'reward', next: [] },
    });
    await loadState(path, loaded);
    expect(await loaded.size()).toBe(5);
    expectSame(gather(loaded, [0, 1]).returns.readSync(), [1, 70]);
  });

  test('a snapshot goes back, sums and all', () => {
    const { buffer, step } = loopOn(device);
    run(step, 3);
    const [snapshot, sums] = [snapshotState(buffer), buffer.tree.storage.sums.readSync()];
    run(step, 2);
    run(() => snapshot.restore());
    expectSame(buffer.tree.storage.sums.readSync(), sums);
  });
});
