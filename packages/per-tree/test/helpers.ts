import { SumTree } from '@warpline/per-tree';

export function helpersFor(device, run) {
  const set = (tree, slots, priorities) => {
    const tensors = [device.from(Int32Array.from(slots)), device.from(Float32Array.from(priorities))];
    run(() => tree.set(...tensors));
  };
  return {
    set,
    treeOf(priorities, seed = 1) {
      const tree = new SumTree(device, { capacity: priorities.length, seed });
      const all = device.from(new Float32Array(priorities));
      run(() => tree.rebuild(all));
      return tree;
    },
    find(tree, masses) {
      const [given, slots] = [device.from(Float64Array.from(masses)), device.tensor('i32', [masses.length])];
      run(() => tree.find(given, slots));
      return [...slots.readSync()];
    },
    sample(tree, count, options = {}, times = 1) {
      const slots = device.tensor('i32', [count]);
      run(() => tree.sample(slots, options), times);
      return slots.readSync();
    },
  };
}
