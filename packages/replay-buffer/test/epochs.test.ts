import { join } from 'node:path';
import { loadState, openDevice, saveState } from '@warpline/cuda-core';
import { ReplayBuffer } from '@warpline/replay-buffer';
import { describeRuns, expectSame, temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';
import { helpersFor, range } from './helpers.ts';

const sorted = (values) => [...values].sort((a, b) => a - b);

describeRuns('shuffled epochs', (device, run) => {
  const { add, sample, filled } = helpersFor(device, run);
  const draw = (buffer, size, times = 1) =>
    range(times).flatMap(() => [...sample(buffer, size).fields.id.readSync()]);

  test.each([
    [1, 3],
    [12, 4],
    [50, 7],
    [600, 1500],
  ])('each of %i rows comes once per epoch, in batches of %i', (rows, size) => {
    const drawn = draw(
      filled(rows, { capacity: rows + 5, shuffled: true }),
      size,
      Math.ceil((3 * rows) / size),
    );
    const epochs = range(3).map((epoch) => drawn.slice(epoch * rows, (epoch + 1) * rows));
    for (const epoch of epochs) expect(sorted(epoch)).toEqual(range(rows));
    expect(new Set([...epochs, range(rows)].map(String)).size).toBe(rows === 1 ? 1 : 4);
  });

  test('an add starts a new epoch, in a new order', () => {
    const buffer = filled(40, { shuffled: true });
    const first = draw(buffer, 10);
    add(buffer, range(40, 100));
    const second = draw(buffer, 10, 4);
    expect(sorted(second)).toEqual(range(40, 100));
    expect(second.slice(0, 10)).not.toEqual(first.map((id) => id + 100));
  });

  test.each([5, 1100])('rows that were left out are skipped, as on the CPU, in batches of %i', (size) => {
    using cpu = openDevice('cpu');
    const kept = range(90).filter((id) => id % 7 > 1);
    const [here, there] = [device, cpu].map((own) => {
      const buffer = new ReplayBuffer(own, {
        capacity: 90,
        envs: 3,
        seed: 1,
        shuffled: true,
        fields: { id: { dtype: 'i32' } },
      });
      buffer.add({ id: range(90) }, { keep: range(90).map((id) => kept.includes(id)) });
      return buffer;
    });
    const times = Math.max(2, Math.ceil((2 * kept.length) / size));
    const [drawn, batch] = [draw(here, size, times), there.createBatch(size * times)];
    for (const from of [0, kept.length]) expect(sorted(drawn.slice(from, from + kept.length))).toEqual(kept);
    there.sample(batch);
    expectSame(batch.fields.id.readSync(), drawn);
  });

  test('with nothing to draw, it raises a fault', () => {
    const buffer = new ReplayBuffer(device, {
      capacity: 4,
      envs: 2,
      shuffled: true,
      fields: { id: { dtype: 'i32' } },
    });
    for (let steps = 0; steps < 2; steps++) {
      const batch = sample(buffer, 3);
      expect(() => device.synchronizeSync()).toThrow(/ReplayBuffer.sample/);
      expectSame(batch.indices.readSync(), [-1, -1, -1]);
      buffer.add({ id: [1, 2] }, { keep: [0, 0] });
    }
  });

  test('a saved buffer goes on in the middle of its epoch', async () => {
    const path = join(temporaryFolder(), 'buffer.safetensors');
    const [saved, loaded] = [
      filled(20, { shuffled: true }),
      filled(3, { capacity: 20, seed: 2, shuffled: true }),
    ];
    draw(saved, 6, 4);
    await saveState(path, saved);
    await loadState(path, loaded);
    expect(draw(loaded, 6, 4)).toEqual(draw(saved, 6, 4));
  });
});
