import type { Device } from '@warpline/cuda-core';

export { expectClose, expectSame, seeded, type Tolerance } from './numbers.ts';

/** A workload with its data on a device. */
export interface Prepared {
  /** Enqueues the work once. It must be capturable. */
  run(): void;
  /** Runs the work, and throws unless its result is right. */
  check(): void | Promise<void>;
  /** The bytes that one run must read and write, for work that bandwidth limits. */
  readonly bytes?: number;
}

/** One row of the benchmark table. Each `bench/<operation>.ts` exports `workloads`. */
export interface Workload {
  /** A short key, shared with the PyTorch benchmarks: `topk/41-of-2048`. */
  readonly id: string;
  readonly title: string;
  /** For a hard input, or ten times the size: the id of the usual case that it is compared with. */
  readonly hardCaseOf?: string;
  readonly tenTimes?: string;
  /** Too large to be worth timing on the CPU. */
  readonly gpuOnly?: boolean;
  /** Allocates on a fresh device, which is disposed afterwards. */
  prepare(device: Device): Prepared | Promise<Prepared>;
}

/** The middle value. */
export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

function timeGraph(device: Device, run: () => void, calls: number, replays: number): number {
  using graph = device.capture(() => {
    for (let call = 0; call < calls; call++) run();
  });
  // The first launch uploads the graph, and keeps the device busy while the others are enqueued.
  graph.launch();
  const marks = [device.record()];
  for (let replay = 0; replay < replays; replay++) {
    graph.launch();
    marks.push(device.record());
  }
  device.synchronizeSync();
  return median(marks.slice(1).map((mark, replay) => mark.microsecondsSince(marks[replay]))) / calls;
}

/** Microseconds per call: up to 200 calls in one graph, about 4 ms of them, and the median of 15 replays. */
export function timeInGraph(device: Device, run: () => void): number {
  const estimate = timeGraph(device, run, 2, 3);
  return timeGraph(device, run, Math.max(2, Math.min(200, Math.round(4000 / estimate))), 15);
}

/** A workload's time, the bytes that it moves, and the bytes that it holds on the device. */
export interface Measurement {
  readonly microseconds: number;
  readonly bytes?: number;
  readonly deviceBytes: number;
}

/** Checks a workload, then times it. */
export async function measure(device: Device, workload: Workload): Promise<Measurement> {
  const prepared = await workload.prepare(device);
  const deviceBytes = device.liveBytes;
  await prepared.check();
  return { microseconds: timeInGraph(device, () => prepared.run()), bytes: prepared.bytes, deviceBytes };
}
