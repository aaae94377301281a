import { join } from 'node:path';
import {
  DeviceFault,
  hashState,
  loadState,
  openDevice,
  StateFileError,
  saveState,
} from '@warpline/cuda-core';
import { SumTree } from '@warpline/per-tree';
import { describeRuns, expectDistribution, expectSame, seeded, temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';
import { helpersFor } from './helpers.ts';
import { exactPriorities, roughPriorities, slotsOf, totalOf } from './reference.ts';

function countsOf(slots, capacity) {
  const counts = Array(capacity).fill(0);
  for (const slot of slots) counts[slot]++;
  return counts;
}

describeRuns('draws', (device, run) => {
  const { treeOf, set, find, sample } = helpersFor(device, run);

  test('a zero is never drawn, even at the ends', () => {
    expect(find(treeOf([0, 1, 0, 1, 0]), [0, 1, 2, Infinity])).toEqual([1, 3, 3, 3]);
  });

  test('each slot owns as much mass as its priority', () => {
    expect(countsOf(find(treeOf([10, 5, 2]), [...Array(17).keys()]), 3)).toEqual([10, 5, 2]);
    expect(find(treeOf([1, 1, 1]), [0.5, 1.5, 2.5])).toEqual([0, 1, 2]);
  });

  test('a mass within rounding of the total ends at a positive slot', () => {
    const priorities = roughPriorities(seeded(3), 70_000).map((priority, slot) =>
      slot % 977 === 5 ? priority : 0,
    );
    const tree = treeOf(priorities);
    const masses = [-3, -2, -1, 0, 1].map((steps) => tree.totalSync() * (1 + steps * 2 ** -52));
    for (const slot of find(tree, masses)) expect(priorities[slot]).toBeGreaterThan(0);
  });

  test.each([NaN, -1])('the mass %f is a fault', (mass) => {
    expect(() => find(treeOf([1, 1]), [0, mass])).toThrow(/SumTree.find/);
  });

  test('a total of 0 is a fault, which changes nothing', async () => {
    const tree = treeOf([0, 0, 0]);
    const before = await hashState(tree);
    expect(() => sample(tree, 40)).toThrow(/SumTree.sample/);
    expect(() => find(tree, [0])).toThrow(DeviceFault);
    expect(await hashState(tree)).toBe(before);
  });

  test('a stratified draw falls within its stratum, and gives its priority', () => {
    const model = exactPriorities(seeded(1), 5000);
    const priorities = device.tensor('f32', [77]);
    const drawn = sample(treeOf(model), 77, { priorities });
    const borders = slotsOf(
      model,
      Array.from({ length: 78 }, (_, index) => (index * totalOf(model)) / 77),
    );
    for (const [index, slot] of drawn.entries()) {
      expect(slot).toBeGreaterThanOrEqual(borders[index]);
      expect(slot).toBeLessThanOrEqual(borders[index + 1]);
    }
    expectSame(
      priorities.readSync(),
      Array.from(drawn, (slot) => model[slot]),
    );
  });

  test('independent draws follow the priorities', () => {
    const model = new Float32Array(900).map((_, slot) => (slot % 30 === 7 ? 3 + (slot % 11) : 0));
    const drawn = sample(treeOf(model), 4000, { stratified: false });
    expectDistribution(countsOf(drawn, 900), model);
    expect(drawn).not.toEqual(drawn.toSorted());
  });

  test('small stratified batches follow the priorities', () => {
    const model = [1, 0, 2, 7, 3, 0.5, 4];
    const tree = treeOf(model);
    const drawn = Array.from({ length: 150 }, () => [...sample(tree, 3)]).flat();
    expectDistribution(countsOf(drawn, 7), model);
  });

  test('each launch draws anew, and the seed chooses the draws', () => {
    const model = roughPriorities(seeded(2), 999).map(Math.log).map(Math.abs);
    const third = sample(treeOf(model), 20, {}, 3);
    const tree = treeOf(model);
    const each = [sample(tree, 20), sample(tree, 20), sample(tree, 20)];
    expect(each[2]).toEqual(third);
    expect(each[1]).not.toEqual(third);
    expect(sample(treeOf(model, 2), 20, {}, 3)).not.toEqual(third);
  });

  test('trees without a seed draw differently', () => {
    const [one, other] = [0, 1].map(() => {
      const tree = new SumTree(device, { capacity: 100 });
      tree.rebuild(device.from(new Float32Array(100).fill(1)));
      return sample(tree, 16);
    });
    expect(one).not.toEqual(other);
  });

  test('a file of format version 1 loads, and draws what the tree that saved it drew next', async () => {
    const tree = new SumTree(device, { capacity: 5 });
    await loadState(new URL('fixtures/tree-v1.safetensors', import.meta.url), tree);
    expectSame(tree.priorities.readSync(), [1, 0, 2, 3, 4]);
    expectSame(sample(tree, 12, { stratified: false }), [2, 0, 3, 2, 3, 4, 4, 4, 3, 3, 4, 3]);
  });

  test.each([5, 300, 60_000, 70_001])(
    'a tree of %i slots, saved here and loaded on the CPU, goes on alike',
    async (capacity) => {
      using cpu = openDevice('cpu');
      const random = seeded(capacity);
      const tree = treeOf(roughPriorities(random, capacity));
      set(tree, random.integers(50, capacity), roughPriorities(random, 50));
      sample(tree, 8);
      const path = join(temporaryFolder(), 'tree.safetensors');
      await saveState(path, tree);
      const loaded = new SumTree(cpu, { capacity, seed: 99 });
      await loadState(path, loaded);
      expect(await loaded.total()).toBe(await tree.total());
      // On a GPU, the draws of a large batch share warps.
      for (const count of [200, 2201, 8501]) {
        const drawn = cpu.tensor('i32', [count]);
        loaded.sample(drawn);
        expectSame(sample(tree, count), drawn.readSync());
      }
      await expect(loadState(path, new SumTree(device, { capacity: capacity + 1 }))).rejects.toThrow(
        StateFileError,
      );
    },
  );
});
