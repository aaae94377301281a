import { join } from 'node:path';
import { hashState, loadState, saveState } from '@warpline/cuda-core';
import { ReplayBuffer } from '@warpline/replay-buffer';
import { describeDevices, expectSame, hasRoom, isEmulated, temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';
import { range } from './helpers.ts';

const FRAME = 4 * 84 * 84;

describeDevices('large buffers', (device) => {
  test.skipIf(isEmulated)('a batch of 100,000 matches its rows and priorities', () => {
    const capacity = 300_001;
    const buffer = new ReplayBuffer(device, {
      capacity,
      fields: { id: { dtype: 'i32' } },
      prioritized: { alpha: 1, epsilon: 0, beta: 1 },
    });
    buffer.add({ id: Int32Array.from(range(2 * capacity)) });
    const batch = buffer.createBatch(100_000);
    buffer.sample(batch);
    const { indices, fields } = batch.readSync();
    expectSame(
      fields.id,
      indices.map((slot) => slot + capacity),
    );
    buffer.updatePriorities(
      batch,
      Float32Array.from(indices, (slot) => 1 + (slot % 4)),
    );
    const expected = new Float32Array(capacity).fill(1);
    for (const slot of indices) expected[slot] += expected[slot] === 1 ? slot % 4 : 0;
    expectSame(buffer.tree.priorities.readSync(), expected);
    expect(buffer.tree.totalSync()).toBe(expected.reduce((sum, priority) => sum + priority));
  });

  const atari = (capacity) =>
    new ReplayBuffer(device, {
      capacity,
      envs: 16,
      fields: {
        obs: { dtype: 'u8', shape: [84, 84], stack: 4 },
        next: { nextOf: 'obs' },
        action: { dtype: 'i32' },
        reward: { dtype: 'f32' },
        terminated: { dtype: 'u8' },
        truncated: { dtype: 'u8' },
      },
      prioritized: true,
    });

  test('2^20 Atari transitions take under 7.5 GB', () => {
    // Memory is linear in the capacity, so two small buffers tell.
    const [small, large] = [2 ** 11, 2 ** 12].map((capacity) => {
      const before = device.liveBytes;
      using _ = atari(capacity);
      return device.liveBytes - before;
    });
    expect(small + (large - small) * (2 ** 9 - 1)).toBeLessThan(7.5e9);
  });

  test.runIf(process.env.WARPLINE_TEST_HUGE && hasRoom(device, 8))('and all of them are held', () => {
    const [before, buffer] = [device.liveBytes, atari(2 ** 20)];
    expect(device.liveBytes - before).toBeLessThan(7.5e9);
    // Episodes of 128 steps, in which a frame's first byte is its step.
    const film = device.from(
      new Uint8Array(129 * 16 * 7056).map((_, at) => at / (16 * 7056)),
      [129, 16, 84, 84],
    );
    const zeros = (dtype) => device.tensor(dtype, [128, 16]);
    const truncated = device.from(new Uint8Array(128 * 16).fill(1, 127 * 16), [128, 16]);
    const rows = {
      obs: film.rows(0, 128),
      next: film.rows(1),
      action: zeros('i32'),
      reward: zeros('f32'),
      terminated: zeros('u8'),
      truncated,
    };
    for (let episode = 0; episode < 520; episode++) buffer.add(rows);
    expect(buffer.sizeSync()).toBe(2 ** 20);
    const batch = buffer.createBatch(64);
    buffer.sample(batch);
    const { indices, fields } = batch.readSync();
    const expected = [...indices].flatMap((slot) =>
      range(4, ((slot >> 4) % 128) - 2).map((step) => Math.max(step, 0)),
    );
    expectSame(
      fields.next.filter((_, at) => at % 7056 === 7055),
      expected,
    );
    buffer.dispose();
  });

  // It needs 4.5 GB of memory and as much disk, so it runs only when asked.
  test.runIf(process.env.WARPLINE_TEST_HUGE && hasRoom(device, 5))(
    'rows past 4 GiB are added, drawn, saved and loaded',
    async () => {
      const [capacity, rows] = [160_000, 1000];
      const fields = { frame: { dtype: 'u8', shape: [4, 84, 84] }, id: { dtype: 'i32' } };
      using buffer = new ReplayBuffer(device, { capacity, fields, prioritized: true });
      const frame = device.from(
        new Uint8Array(rows * FRAME).map((_, at) => (at / FRAME) % 250),
        [rows, 4, 84, 84],
      );
      for (let first = 0; first < capacity; first += rows) buffer.add({ frame, id: range(rows, first) });
      const path = join(temporaryFolder(), 'buffer.safetensors');
      const saved = await saveState(path, buffer);
      const batch = buffer.createBatch(64);
      buffer.sample(batch);
      const drawn = await batch.read();
      expect(drawn.indices[63] * FRAME).toBeGreaterThan(2 ** 32);
      expect(
        drawn.fields.frame.every((value, at) => value === drawn.fields.id[Math.floor(at / FRAME)] % 250),
      ).toBe(true);

      buffer.clear();
      for (let first = 0; first < capacity; first += rows - 1)
        buffer.add({ frame: frame.rows(1), id: range(rows - 1) });
      await loadState(path, buffer);
      expect(await hashState(buffer)).toBe(saved);
      buffer.sample(batch);
      expectSame((await batch.read()).fields.frame, drawn.fields.frame);
    },
  );
});
