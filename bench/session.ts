// What the benchmark commands share: their flags, the device, PyTorch and the report.
import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname } from 'node:path';
import { type Device, type DeviceChoice, diagnose, expectInteger, openDevice } from '@warpline/cuda-core';
import { findPeer, type Peer, type PeerResult, timePeer } from './peer.ts';

export const COMMON_FLAGS = {
  device: { type: 'string', default: 'auto' },
  threads: { type: 'string', default: `${Math.min(availableParallelism(), 16)}` },
  only: { type: 'string', default: '' },
  python: { type: 'string', default: 'python3' },
  // How many PyTorch processes compile at once. More is faster, but they then share the GPU during autotuning.
  jobs: { type: 'string', default: '1' },
  peer: { type: 'boolean', default: true },
} as const;

type Flags = Record<'device' | 'threads' | 'only' | 'python' | 'jobs' | 'json', string> & { peer: boolean };

/** One run of a benchmark command. A workload that fails is reported, and makes the command fail. */
export class Session implements Disposable {
  /** It stays open for the whole run, so that the CUDA context outlives each workload's own device. */
  readonly device: Device;
  readonly #flags: Flags;
  #pytorchVersion?: string;

  constructor(flags: Flags) {
    this.#flags = flags;
    this.device = this.#open();
  }

  /** Measures a workload on a fresh device, unless `--only` leaves it out. */
  async time<Figures extends { microseconds: number }>(
    id: string,
    measure: (device: Device) => Promise<Figures>,
  ): Promise<Figures | undefined> {
    if (!new RegExp(this.#flags.only).test(id)) return undefined;
    using device = this.#open();
    try {
      const figures = await measure(device);
      console.error(`${id}: ${figures.microseconds.toFixed(2)} µs`);
      return figures;
    } catch (error) {
      console.error(`${id} failed: ${error}`);
      process.exitCode = 1;
      return undefined;
    }
  }

  /** Times PyTorch on the workloads that `choose` names, if it is installed and wanted. */
  async timePyTorch(choose: (peer: Peer) => string[], perProcess = 1): Promise<Map<string, PeerResult>> {
    const [{ python, threads, jobs }, device] = [this.#flags, this.device.kind];
    if (!this.#flags.peer) return new Map();
    const peer = findPeer(python);
    if (!peer || (device === 'cuda' && !peer.cuda)) {
      console.log(`${python} has no PyTorch for ${device}, so only Warpline is timed.\n`);
      return new Map();
    }
    this.#pytorchVersion = peer.version;
    console.error(`Compiling and timing PyTorch ${peer.version}`);
    const results = await timePeer(choose(peer), {
      python,
      device,
      threads: Number(threads),
      jobs: expectInteger('--jobs', Number(jobs), { min: 1 }),
      perProcess,
    });
    for (const [id, result] of results) {
      if (!('error' in result)) continue;
      console.error(`PyTorch failed on ${id}:\n${result.error}`);
      process.exitCode = 1;
    }
    return results;
  }

  /** Prints the tables under a line about the machine, and writes the results as JSON. */
  report(tables: string, results: readonly object[]): void {
    const { json, threads } = this.#flags;
    const machine = {
      device: this.device.name,
      ...(this.device.kind === 'cuda' ? { driverCuda: diagnose().driver } : { threads: Number(threads) }),
      node: process.version,
      pytorch: this.#pytorchVersion,
    };
    const known = Object.entries(machine).filter(([, value]) => value !== undefined);
    console.log(`${known.map(([name, value]) => `${name}: ${value}`).join(', ')}\n`);
    console.log(tables);
    mkdirSync(dirname(json), { recursive: true });
    writeFileSync(json, `${JSON.stringify({ ...machine, results }, null, 2)}\n`);
    console.log(`The results are also in ${json}`);
  }

  [Symbol.dispose](): void {
    this.device.dispose();
  }

  #open(): Device {
    return openDevice(this.#flags.device as DeviceChoice, { threads: Number(this.#flags.threads) });
  }
}
