import { describeDevices, expectSame, isEmulated, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { helpersFor } from './helpers.ts';
import { slotsOf, totalOf } from './reference.ts';

describeDevices('large trees', (device) => {
  const { treeOf, set, find, sample } = helpersFor(device, (work) => work());

  test.skipIf(isEmulated).each([2 ** 20, 2 ** 24 + 3])('%i slots match a plain model', (capacity) => {
    const random = seeded(capacity);
    const model = new Float32Array(capacity);
    for (let slot = 0; slot < capacity; slot++) model[slot] = (slot * 7) % 13;
    const tree = treeOf(model);
    for (const count of [256, 1024, 200_000]) {
      const slots = random.integers(count, capacity);
      const priorities = Float32Array.from(random.integers(count, 100));
      set(tree, slots, priorities);
      for (const [position, slot] of slots.entries()) model[slot] = priorities[position];
    }
    const total = totalOf(model);
    expect(tree.totalSync()).toBe(total);
    expect(Buffer.from(tree.priorities.readSync().buffer).equals(Buffer.from(model.buffer))).toBe(true);
    const masses = [...random.integers(50_000, total), total];
    expectSame(find(tree, masses), slotsOf(model, masses));
    expect(sample(tree, 100_000).every((slot) => model[slot] > 0)).toBe(true);
  });
});
