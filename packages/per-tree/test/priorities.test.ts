import { ArgumentError, DeviceFault, DisposedError } from '@warpline/cuda-core';
import { SumTree } from '@warpline/per-tree';
import { describeDevices, describeRuns, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { helpersFor } from './helpers.ts';
import { exactPriorities, roughPriorities, slotsOf, totalOf } from './reference.ts';

describeRuns(
  'priorities',
  (device, run) => {
    const { treeOf, set, find } = helpersFor(device, run);

    test('a huge priority leaves no trace in the total', async () => {
      const tree = treeOf([1, 1, 1, 1]);
      set(tree, [0], [1e8]);
      set(tree, [0], [1]);
      expect(await tree.total()).toBe(4);
    });

    test.each([2, 33, 256, 1024, 1025, 3000])(
      'of %i changes to a few slots, the last of each wins',
      (count) => {
        const tree = treeOf(new Float32Array(700));
        const slots =
          count === 2
            ? [2, 2]
            : seeded(count)
                .integers(count, 5)
                .map((slot) => slot * 150);
        const priorities = Array.from(slots, (_, position) =>
          count === 2 ? [5, 3][position] : count - position,
        );
        set(tree, slots, priorities);
        const expected = new Float32Array(700);
        for (const [position, slot] of slots.entries()) expected[slot] = priorities[position];
        expectSame(tree.priorities.readSync(), expected);
        expect(tree.totalSync()).toBe(totalOf(expected));
      },
    );

    test.each([200, 900, 2500])('%i scattered changes keep the total and the minimum right', (count) => {
      const [random, capacity] = [seeded(count), 70_001];
      const [tree, minimum] = [
        new SumTree(device, { capacity, trackMinimum: true }),
        device.tensor('f64', [1]),
      ];
      const expected = new Float32Array(capacity);
      function expectTree() {
        run(() => tree.writeMinimum(minimum));
        expect(minimum.readSync()[0]).toBe(expected.filter(Boolean).sort()[0] ?? 0);
        expectSame(tree.priorities.readSync(), expected);
        expect(tree.totalSync()).toBe(totalOf(expected));
      }
      expectTree();
      const slots = random.integers(count, capacity);
      // The second round raises the minimum, and empties some slots.
      for (const priorities of [
        random.floats(count, 0, 1),
        random.integers(count, 9).map((value) => value * 3),
      ]) {
        set(tree, slots, priorities);
        for (const [position, slot] of slots.entries()) expected[slot] = priorities[position];
        expectTree();
      }
      expected[capacity - 1] = 0.5;
      tree.rebuild(device.from(expected));
      expectTree();
      expect(() => treeOf([1]).writeMinimum(minimum)).toThrow(/trackMinimum/);
    });

    const bad = [
      [1, NaN],
      [1, Infinity],
      [1, -1],
      [3, 1],
      [-1, 1],
    ];
    test.each(bad)('setting slot %i to %f is a fault, and only the good changes land', (slot, priority) => {
      for (const count of [1, 1500]) {
        const tree = treeOf([1, 2, 4]);
        set(tree, [...Array(count).fill(0), slot], [...Array(count).fill(8), priority]);
        expect(() => device.synchronizeSync()).toThrow(new RegExp(`SumTree.set.*${count}`));
        expectSame(tree.priorities.readSync(), [8, 2, 4]);
        expect(tree.totalSync()).toBe(14);
      }
    });

    test('a bad change does not cancel a good one to the same slot', () => {
      const tree = treeOf([1, 2]);
      set(tree, [0, 0], [5, NaN]);
      expect(() => device.synchronizeSync()).toThrow(DeviceFault);
      expectSame(tree.priorities.readSync(), [5, 2]);
    });

    test('get reads slots, and an index out of range is a fault', () => {
      const tree = treeOf([1, 2, 4]);
      const [slots, found] = [device.from(Int32Array.of(2, 3, 0)), device.from(Float32Array.of(9, 9, 9))];
      run(() => tree.get(slots, found));
      expect(() => device.synchronizeSync()).toThrow(/SumTree.get/);
      expectSame(found.readSync(), [4, 9, 1]);
    });

    test('rebuild skips bad priorities, and empties slots that were written with one', () => {
      const tree = treeOf([1, 2, 4]);
      const all = device.from(Float32Array.of(8, NaN, -1));
      run(() => tree.rebuild(all));
      expect(() => device.synchronizeSync()).toThrow(/SumTree.rebuild/);
      expectSame(tree.priorities.readSync(), [8, 2, 4]);
      tree.priorities.write([1, Infinity, 2]);
      run(() => tree.rebuild());
      expect(() => device.synchronizeSync()).toThrow(DeviceFault);
      expectSame(tree.priorities.readSync(), [1, 0, 2]);
      const total = device.tensor('f64', []);
      run(() => tree.writeTotal(total));
      expectSame(total.readSync(), [3]);
    });

    test.each([100, 70_001, 600_003])('rebuild finds each bad priority among %i good ones', (capacity) => {
      const model = exactPriorities(seeded(capacity), capacity);
      const [tree, written] = [new SumTree(device, { capacity }), Float32Array.from(model)];
      // Each in an octet of its own, and the last in one that is cut short.
      const bad = { 8: NaN, 23: -1, 42: Infinity, 61: -0, [capacity - 1]: -Infinity };
      for (const [slot, value] of Object.entries(bad)) [written[slot], model[slot]] = [value, 0];
      tree.priorities.write(written);
      run(() => tree.rebuild());
      expect(() => device.synchronizeSync()).toThrow(/SumTree.rebuild.*\b8\b/);
      expectSame(
        new Uint32Array(tree.priorities.readSync().buffer),
        new Uint32Array(Float32Array.from(model).buffer),
      );
      expect(tree.totalSync()).toBe(totalOf(model));
    });

    test.each([1, 2, 7, 9, 256, 257, 1000, 4097, 65_536, 65_537, 150_001])(
      'random changes to %i slots match a plain model',
      (capacity) => {
        const random = seeded(capacity);
        const model = exactPriorities(random, capacity);
        const tree = treeOf(model);
        for (const count of [0, 1, 40, 300, 1100]) {
          const slots = random.integers(count, count === 300 ? Math.min(capacity, 600) : capacity);
          if (random.below(2)) slots.sort();
          const priorities = exactPriorities(random, count);
          set(tree, slots, priorities);
          for (const [position, slot] of slots.entries()) model[slot] = priorities[position];
          const total = totalOf(model);
          expect(tree.totalSync()).toBe(total);
          if (total === 0) continue;
          // Sixteenths fall on the borders between slots as well as within them.
          const masses = Array.from({ length: 24 }, () => Math.floor(random.uniform() * total * 16) / 16);
          masses.push(0, total, 2 * total);
          expect(find(tree, masses)).toEqual(slotsOf(model, masses));
        }
        expectSame(tree.priorities.readSync(), model);
      },
    );

    test('the sums are a function of the leaves alone', () => {
      const random = seeded(5);
      const tree = treeOf(roughPriorities(random, 70_001));
      for (const count of [256, 1000, 2000])
        set(tree, random.integers(count, 70_001), roughPriorities(random, count));
      expectSame(tree.storage.sums.readSync(), treeOf(tree.priorities.readSync()).storage.sums.readSync());
    });
  },
  { portable: true },
);

describeDevices('arguments', (device) => {
  test('wrong ones throw at the call, by name', () => {
    for (const capacity of [0, 1.5, 2 ** 31, NaN, '4']) {
      expect(() => new SumTree(device, { capacity })).toThrow(/SumTree: capacity/);
    }
    expect(() => new SumTree(device, { capacity: 4, sead: 1 })).toThrow(/sead/);
    const tree = new SumTree(device, { capacity: 4 });
    const [slots, priorities] = [device.tensor('i32', [2]), device.tensor('f32', [3])];
    expect(() => tree.set(slots, priorities)).toThrow(/priorities must be of 2 elements/);
    expect(() => tree.set(priorities, priorities)).toThrow(/indices must be i32/);
    expect(() => tree.rebuild(priorities)).toThrow(ArgumentError);
    expect(() => tree.set(slots, tree.priorities.rows(0, 2))).toThrow(/share memory/);
    tree.dispose();
    expect(() => tree.sample(slots)).toThrow(DisposedError);
  });

  test('single columns serve as vectors', () => {
    const tree = new SumTree(device, { capacity: 4 });
    const slots = device.from(Int32Array.of(9, 3, 9, 1), [2, 2]).columns(1);
    tree.set(slots, device.from(Float32Array.of(5, 9, 6, 9), [2, 2]).columns(0, 1));
    expectSame(tree.priorities.readSync(), [0, 6, 0, 5]);
  });
});
