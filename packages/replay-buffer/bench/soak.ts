// Runs many replay steps, then checks that the tree has not drifted and that memory has not grown.
//   tsx packages/replay-buffer/bench/soak.ts [steps] [device]
import assert from 'node:assert/strict';
import { type DeviceChoice, openDevice } from '@warpline/cuda-core';
import { SumTree } from '@warpline/per-tree';
import { randomRows, setUp } from './transitions.ts';

const STEPS_PER_LAUNCH = 100;
const REPORTS = 10;
const ALLOWED_GROWTH = 16 * 2 ** 20;

const [steps = '10000000', choice = 'auto'] = process.argv.slice(2);
const launchesPerReport = Math.ceil(Number(steps) / STEPS_PER_LAUNCH / REPORTS);
const device = openDevice(choice as DeviceChoice);
const { buffer, batch, errors, random } = setUp(device, { capacity: 2 ** 20 });
const rows = randomRows(random, 250);
const rebuilt = new SumTree(device, { capacity: buffer.capacity });
const { tree } = buffer;
assert(tree);

const graph = device.capture(() => {
  random.normal(errors, { deviation: 1000 });
  buffer.add(rows);
  for (let step = 0; step < STEPS_PER_LAUNCH; step++) {
    buffer.sample(batch);
    // Errors of very different sizes in turn, which would make a tree of running sums drift.
    buffer.updatePriorities(batch, step % 2 === 0 ? errors : batch.fields.reward);
  }
});

let first: { live: number; used: number; host: number } | undefined;
const start = performance.now();
for (let report = 1; report <= REPORTS; report++) {
  graph.launch(launchesPerReport);
  rebuilt.rebuild(tree.priorities);
  assert.deepEqual(
    await tree.storage.sums.read(),
    await rebuilt.storage.sums.read(),
    'the sums have drifted',
  );
  const { free, total } = device.memory();
  const now = { live: device.liveBytes, used: total - free, host: process.memoryUsage.rss() };
  first ??= now;
  const done = report * launchesPerReport * STEPS_PER_LAUNCH;
  const each = ((performance.now() - start) * 1000) / done;
  console.log(`${done} steps, ${each.toFixed(1)} µs each; bytes: ${JSON.stringify(now)}`);
  assert(now.live <= first.live, 'tensors hold more memory');
  assert(device.kind === 'cpu' || now.used <= first.used + ALLOWED_GROWTH, "the GPU's memory use has grown");
  assert(now.host <= first.host + 4 * ALLOWED_GROWTH, "the host's memory use has grown");
}
console.log('The tree equals one rebuilt from its leaves, and memory is flat.');
device.dispose();
