import { hashState, openDevice } from '@warpline/cuda-core';
import { ReplayBuffer } from '@warpline/replay-buffer';
import { describeRuns, expectClose, expectDistribution, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { helpersFor, PROPORTIONAL, range } from './helpers.ts';

function countsOf(slots, capacity) {
  const counts = Array(capacity).fill(0);
  for (const slot of slots) counts[slot]++;
  return counts;
}

describeRuns('sample', (device, run) => {
  const { add, gather, sample, filled, withErrors } = helpersFor(device, run);

  test('a seed draws the slots that it drew in version 0.1', () => {
    expectSame(sample(filled(100), 8).indices.readSync(), [47, 10, 91, 39, 8, 38, 16, 15]);
  });

  test('buffers without a seed draw differently', () => {
    const [one, other] = range(2).map(() => sample(filled(100, { seed: undefined }), 16).indices.readSync());
    expect(one).not.toEqual(other);
  });

  test('draws by priority, and weighs against the rarest', () => {
    const { indices, weights, fields } = sample(withErrors([1, 1, 2, 4]), 8).readSync();
    expectSame(indices, [0, 1, 2, 2, 3, 3, 3, 3]);
    expectSame(fields.id, indices);
    expectSame(weights, [1, 1, 0.5, 0.5, 0.25, 0.25, 0.25, 0.25]);
  });

  test('beta follows its schedule on the device, then stays', () => {
    const prioritized = { ...PROPORTIONAL, beta: { from: 0, to: 1, steps: 4 } };
    for (const [calls, beta] of [
      [1, 0],
      [3, 0.5],
      [5, 1],
      [7, 1],
    ]) {
      const { weights } = sample(withErrors([1, 4], prioritized), 5, calls).readSync();
      expectClose(weights, [1, ...Array(4).fill(4 ** -beta)]);
    }
  });

  test.each([257, 1024, 1500])('weighs a batch of %i, which follows the priorities', (size) => {
    const errors = seeded(size).floats(60, 1, 9);
    const { indices, weights } = sample(withErrors(errors, { ...PROPORTIONAL, beta: 0.7 }), size).readSync();
    const raw = Array.from(indices, (slot) => errors[slot] ** -0.7);
    expectClose(
      weights,
      raw.map((weight) => weight / Math.max(...raw)),
    );
    expectDistribution(countsOf(indices, 60), errors);
  });

  test.each([
    ['batch-mean', 256],
    ['batch-mean', 700],
    ['batch-mean', 8200],
    ['buffer-max', 700],
  ])('normalizes by %s in a batch of %i', (normalize, size) => {
    // The first row is too unlikely to be drawn.
    const errors = [1e-9, ...seeded(size).floats(60, 1, 9)];
    const { indices, weights } = sample(
      withErrors(errors, { ...PROPORTIONAL, beta: 0.2, normalize }),
      size,
    ).readSync();
    const raw = Array.from(indices, (slot) => errors[slot] ** -0.2);
    const divisor =
      normalize === 'buffer-max' ? 1e-9 ** -0.2 : raw.reduce((sum, weight) => sum + weight) / size;
    expectClose(
      weights,
      raw.map((weight) => weight / divisor),
    );
  });

  test('small batches follow the priorities too', () => {
    const errors = [1, 0, 4, 9, 2.25];
    const buffer = withErrors(errors, { alpha: 0.5, epsilon: 0 });
    const drawn = range(120).flatMap(() => [...sample(buffer, 2).indices.readSync()]);
    expectDistribution(countsOf(drawn, 5), errors.map(Math.sqrt));
  });

  test('uniform draws are even over the written slots, and have weight 1', () => {
    const { indices, weights } = sample(filled(23, { capacity: 40 }), 2000).readSync();
    expectDistribution(
      countsOf(indices, 40),
      range(40).map((slot) => Number(slot < 23)),
    );
    expectSame(weights, Array(2000).fill(1));
  });

  test('a large uniform batch holds the rows of the slots that the CPU draws', () => {
    const ids = Int32Array.from({ length: 1000 }, (_, slot) => slot);
    using cpu = openDevice('cpu');
    const [found, expected] = [device, cpu].map((each) => {
      const buffer = new ReplayBuffer(each, { capacity: 1000, seed: 1, fields: { id: { dtype: 'i32' } } });
      buffer.add({ id: each.from(ids) });
      const batch = buffer.createBatch(9001);
      buffer.sample(batch);
      buffer.sample(batch);
      return batch.readSync();
    });
    expectSame(found.indices, expected.indices);
    expectSame(found.fields.id, found.indices);
  });

  test.each([false, true])(
    'a graph captured while empty draws rows added later (prioritized: %s)',
    async (prioritized) => {
      const buffer = new ReplayBuffer(device, {
        capacity: 300,
        fields: { id: { dtype: 'i32' } },
        prioritized,
      });
      const batch = buffer.createBatch(64);
      using graph = device.capture(() => buffer.sample(batch));
      const before = await hashState(buffer);
      graph.launch();
      await expect(batch.read()).rejects.toThrow(/ReplayBuffer.sample/);
      expect(await hashState(buffer)).toBe(before);
      expectSame(batch.weights.readSync(), Array(64).fill(0));
      add(buffer, [7, 8, 9]);
      graph.launch();
      expect(new Set(batch.fields.id.readSync())).toEqual(new Set([7, 8, 9]));
    },
  );

  test('gather refuses slots that hold no row, and fills the rest', () => {
    const batch = gather(filled(3, { capacity: 5 }), [2, 3, -1, 5, 1]);
    expect(() => device.synchronizeSync()).toThrow(/ReplayBuffer.gather/);
    const { indices, weights, fields } = batch.readSync();
    expectSame(indices, [2, -1, -1, -1, 1]);
    expectSame(weights, [1, 0, 0, 0, 1]);
    expectSame(fields.id, [2, 0, 0, 0, 1]);
  });

  test("gather takes the batch's own indices, and draws no random numbers", () => {
    const [buffer, twin] = [filled(50), filled(50)];
    const batch = buffer.createBatch(2);
    batch.indices.write([41, 3]);
    run(() => buffer.gather(batch, batch.indices));
    expectSame(batch.fields.id.readSync(), [41, 3]);
    expectSame(sample(buffer, 9).indices.readSync(), sample(twin, 9).indices.readSync());
  });
});
