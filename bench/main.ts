// pnpm bench [--device cpu] [--threads N] [--only REGEX] [--json FILE] [--python PROGRAM] [--no-peer] [--jobs N]
// Checks each workload, times it, then times PyTorch on the same work.
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { measure, type Workload } from '@warpline/testing/bench';
import { hostLoops } from './from-javascript.ts';
import { formatResults, type Result } from './results.ts';
import { COMMON_FLAGS, Session } from './session.ts';

// In the order of the table. The other files in bench/ folders are helpers, or programs of their own.
const WORKLOAD_FILES = [
  'apps/trainer/bench/step.ts',
  'packages/replay-buffer/bench/replay.ts',
  'packages/per-tree/bench/tree.ts',
  'packages/topk/bench/topk.ts',
  'packages/topk/bench/k-winners.ts',
  'packages/sampler/bench/windows.ts',
  'packages/losses/bench/smoothness.ts',
  'packages/losses/bench/compute-losses.ts',
  'packages/nn/bench/passes.ts',
  'packages/kernel/bench/rows.ts',
  'packages/cuda-core/bench/floors.ts',
];

const { values: flags } = parseArgs({
  allowNegative: true,
  options: { ...COMMON_FLAGS, json: { type: 'string', default: 'runs/bench.json' } },
});

using session = new Session(flags);
const modules: { workloads: Workload[] }[] = await Promise.all(
  WORKLOAD_FILES.map((file) => import(resolve(file))),
);
const workloads = modules
  .flatMap((module) => module.workloads)
  .filter(({ gpuOnly }) => !gpuOnly || session.device.kind === 'cuda');
const ours: Result[] = [];
for (const workload of [...workloads, ...hostLoops]) {
  const figures = await session.time(workload.id, async (device) =>
    'prepare' in workload
      ? measure(device, workload)
      : { microseconds: await workload.measure(device), deviceBytes: device.liveBytes },
  );
  if (figures) ours.push({ ...workload, ...figures });
}
const peer = await session.timePyTorch(({ workloads }) =>
  workloads.filter((id) => ours.some((result) => result.id === id)),
);
const results = ours.map((result) => ({ ...result, pytorch: peer.get(result.id) }));
session.report(formatResults(results), results);
