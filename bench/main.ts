// pnpm bench [--device cpu] [--threads N] [--only REGEX] [--json FILE] [--python PROGRAM] [--no-peer] [--jobs N]
// Checks each workload, times it, then times PyTorch on the same work.
import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { type Device, type DeviceChoice, diagnose, expectInteger, openDevice } from '@warpline/cuda-core';
import { measure, type Workload } from '@warpline/testing/bench';
import { hostLoops } from './from-javascript.ts';
import { findPeer, type PeerResult, timePeer } from './peer.ts';
import { formatResults, type Result } from './results.ts';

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
  options: {
    device: { type: 'string', default: 'auto' },
    threads: { type: 'string', default: `${Math.min(availableParallelism(), 16)}` },
    only: { type: 'string', default: '' },
    json: { type: 'string', default: 'runs/bench.json' },
    python: { type: 'string', default: 'python3' },
    // How many PyTorch workloads compile at once. More is faster, but they then share the GPU during
    // autotuning.
    jobs: { type: 'string', default: '1' },
    peer: { type: 'boolean', default: true },
  },
});
const threads = Number(flags.threads);
const open = (): Device => openDevice(flags.device as DeviceChoice, { threads });
const isWanted = ({ id }: { id: string }): boolean => new RegExp(flags.only).test(id);

async function timeWarpline(kind: Device['kind']): Promise<Result[]> {
  const modules: { workloads: Workload[] }[] = await Promise.all(
    WORKLOAD_FILES.map((file) => import(resolve(file))),
  );
  const workloads = modules
    .flatMap((module) => module.workloads)
    .filter(({ gpuOnly }) => !gpuOnly || kind === 'cuda');
  const results: Result[] = [];
  for (const workload of [...workloads, ...hostLoops].filter(isWanted)) {
    using device = open();
    try {
      const figures =
        'prepare' in workload
          ? await measure(device, workload)
          : { microseconds: await workload.measure(device), deviceBytes: device.liveBytes };
      results.push({ ...workload, ...figures });
      console.error(`${workload.id}: ${figures.microseconds.toFixed(2)} µs`);
    } catch (error) {
      console.error(`${workload.id} failed: ${error}`);
      process.exitCode = 1;
    }
  }
  return results;
}

async function timePyTorch(
  device: Device['kind'],
  ids: string[],
): Promise<{ version?: string; results?: Map<string, PeerResult> }> {
  const peer = findPeer(flags.python);
  if (!peer || (device === 'cuda' && !peer.cuda)) {
    console.log(`${flags.python} has no PyTorch for ${device}, so only Warpline is timed.\n`);
    return {};
  }
  console.error(`Compiling and timing PyTorch ${peer.version}`);
  const shared = peer.workloads.filter((id) => ids.includes(id));
  const results = await timePeer(shared, {
    python: flags.python,
    device,
    threads,
    jobs: expectInteger('--jobs', Number(flags.jobs), { min: 1 }),
  });
  for (const [id, result] of results) {
    if (!('error' in result)) continue;
    console.error(`PyTorch failed on ${id}:\n${result.error}`);
    process.exitCode = 1;
  }
  return { version: peer.version, results };
}

// This device stays open for the whole run, so that the CUDA context outlives each workload's own device.
using device = open();
const ours = await timeWarpline(device.kind);
const peer = flags.peer
  ? await timePyTorch(
      device.kind,
      ours.map(({ id }) => id),
    )
  : {};
const results = ours.map((result) => ({ ...result, pytorch: peer.results?.get(result.id) }));
const machine = {
  device: device.name,
  ...(device.kind === 'cuda' ? { driverCuda: diagnose().driver } : { threads }),
  node: process.version,
  pytorch: peer.version,
};

const known = Object.entries(machine).filter(([, value]) => value !== undefined);
console.log(`${known.map(([name, value]) => `${name}: ${value}`).join(', ')}\n`);
console.log(formatResults(results));
mkdirSync(dirname(flags.json), { recursive: true });
writeFileSync(flags.json, `${JSON.stringify({ ...machine, results }, null, 2)}\n`);
console.log(`The results are also in ${flags.json}`);
