import { type Device, Random } from '@warpline/cuda-core';
import { SumTree } from '@warpline/per-tree';
import { expectClose, expectSame, type Prepared, type Workload } from '@warpline/testing/bench';

const USUAL = 'tree/step-2^20';

interface Step {
  readonly capacity: number;
  readonly batch?: number;
  /** Changes the random priorities that the tree starts with. */
  readonly shape?: (priorities: Float32Array) => void;
  /** Stores what was drawn again, so that the priorities keep their shape from step to step. */
  readonly keepsShape?: boolean;
}

function randomTree(device: Device, capacity: number, shape?: Step['shape']): SumTree {
  const tree = new SumTree(device, { capacity, seed: 1 });
  new Random(device, 1).uniform(tree.priorities, { low: 0.01, high: 1 });
  if (shape) {
    const priorities = tree.priorities.readSync();
    shape(priorities);
    tree.priorities.write(priorities);
  }
  tree.rebuild();
  return tree;
}

function expectTotal(tree: SumTree, priorities: Float32Array): void {
  const total = priorities.reduce((sum, priority) => sum + priority, 0);
  expectClose([tree.totalSync()], [total], { relative: 1e-9 });
}

function expectStratified(priorities: Float32Array, drawn: Int32Array): void {
  const stratum = priorities.reduce((sum, priority) => sum + priority, 0) / drawn.length;
  let [before, passed] = [0, 0];
  for (const [index, slot] of drawn.entries()) {
    while (passed < slot) before += priorities[passed++];
    const overlaps =
      before <= (index + 1.001) * stratum && before + priorities[slot] >= (index - 0.001) * stratum;
    if (passed !== slot || !overlaps) throw new Error(`Draw ${index}, slot ${slot}, is outside its stratum`);
  }
}

export function prepareStep(device: Device, { capacity, batch = 256, shape, keepsShape }: Step): Prepared {
  const tree = randomTree(device, capacity, shape);
  const [drawn, priorities] = [device.tensor('i32', [batch]), device.tensor('f32', [batch])];
  new Random(device, 2).uniform(priorities, { low: 0.01, high: 1 });
  function run(): void {
    tree.sample(drawn, { priorities: keepsShape ? priorities : undefined });
    tree.set(drawn, priorities);
  }
  function check(): void {
    const expected = tree.priorities.readSync();
    run();
    const [slots, values] = [drawn.readSync(), priorities.readSync()];
    expectStratified(expected, slots);
    for (const [index, slot] of slots.entries()) expected[slot] = values[index];
    expectSame(tree.priorities.readSync(), expected);
    expectTotal(tree, expected);
  }
  return { run, check };
}

function step(id: string, title: string, options: Step, more: Partial<Workload> = {}): Workload {
  return {
    id: `tree/${id}`,
    title: `tree: ${title}`,
    prepare: (device) => prepareStep(device, options),
    ...more,
  };
}

function usualStep(power: number): Workload {
  return step(`step-2^${power}`, `sample 256 + update 256, capacity 2^${power}`, { capacity: 2 ** power });
}

function rebuild(power: number): Workload {
  return {
    id: `tree/rebuild-2^${power}`,
    title: `tree: rebuild from all leaves, 2^${power}`,
    prepare(device) {
      const tree = randomTree(device, 2 ** power);
      const run = (): void => tree.rebuild();
      function check(): void {
        new Random(device, 3).uniform(tree.priorities);
        run();
        expectTotal(tree, tree.priorities.readSync());
      }
      return { run, check, bytes: tree.priorities.byteLength };
    },
  };
}

const capacity = 2 ** 20;
const [hard, tenTimes] = [{ hardCaseOf: USUAL }, { tenTimes: USUAL }];

export const workloads: Workload[] = [
  usualStep(15),
  usualStep(20),
  usualStep(24),
  rebuild(15),
  rebuild(24),
  step(
    'one-heavy-slot',
    'a step where one slot holds nine tenths of the mass',
    { capacity, shape: (all) => all.fill(5e6, 777_777, 777_778), keepsShape: true },
    hard,
  ),
  step(
    'all-duplicates',
    'a step where every draw is the same slot',
    { capacity, shape: (all) => all.fill(0, 1) },
    hard,
  ),
  step(
    'crowded',
    'a step with only 4,000 of 2^20 slots in use',
    { capacity, shape: (all) => all.fill(0, 4000) },
    hard,
  ),
  step('odd-sizes', 'a step of batch 257, capacity 1,000,003', { capacity: 1_000_003, batch: 257 }, hard),
  step('capacity-x10', 'a step at capacity 10 × 2^20', { capacity: 10 * capacity }, tenTimes),
  step('batch-x10', 'a step of batch 2,560', { capacity, batch: 2560 }, tenTimes),
];
