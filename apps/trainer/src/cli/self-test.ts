import { isDeepStrictEqual } from 'node:util';
import { type DeviceChoice, openDevice } from '@warpline/cuda-core';
import { rowwise } from '@warpline/kernel';
import { SumTree } from '@warpline/per-tree';
import { topk } from '@warpline/topk';

/** Runs two addons and a compiled function in one graph on a device, and throws unless the answers are right. */
export async function selfTest(choice: DeviceChoice): Promise<void> {
  using device = openDevice(choice);
  const scores = device.from(new Float32Array([3, 2, 5, 1]));
  const indices = device.tensor('i32', [2]);
  const values = device.tensor('f32', [2]);
  const tree = new SumTree(device, { capacity: 4, seed: 1 });
  const factor = 2;
  const multiply = rowwise(({ value }: { value: number }) => ({ value: factor * value }));
  const graph = device.capture(() => {
    topk(scores, 2, { indices, values });
    multiply({ value: values }, { value: values });
    tree.set(indices, values);
  });
  graph.launch(3);
  const found = { winners: [...(await indices.read())], total: await tree.total() };
  if (!isDeepStrictEqual(found, { winners: [0, 2], total: 16 })) {
    throw new Error(
      `wrong answers, ${JSON.stringify(found)}. Install the packages again, and check the hardware`,
    );
  }
}
