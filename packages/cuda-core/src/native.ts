import { type Addon, loadExports, toAddon } from './addon.ts';
import type { TypedArray } from './dtype.ts';
import { rethrowNamed } from './errors.ts';

/** An opaque native object. */
export type Handle = { readonly __native: unique symbol };

export interface CudaSurvey {
  driverVersion: number;
  runtimeVersion: number;
  problem: string;
  gpus: { name: string; capability: number; processors: number; memoryBytes: number }[];
}

type Layout = [dtype: number, rows: number, cols: number, stride: number];

// native/node/*.cc
interface Native {
  survey(): CudaSurvey;
  openCpu(threads: number, reverseForks: boolean, memoryLimit: number): Handle;
  openCuda(ordinal: number, portable: boolean): Handle;
  closeDevice(device: Handle): void;
  stopThreads(): void;
  liveBytes(device: Handle): number;
  memoryInfo(device: Handle): { free: number; total: number };
  synchronize(device: Handle): Promise<void>;
  synchronizeSync(device: Handle): void;

  allocate(device: Handle, ...layout: [...Layout, pinned: boolean]): Handle;
  view(tensor: Handle, ...layout: [...Layout, byteOffset: number]): Handle;
  disposeTensor(tensor: Handle, withItsViews: boolean): void;
  isLive(tensor: Handle): boolean;
  revision(tensor: Handle): number;
  mapPinned(tensor: Handle): ArrayBuffer;
  detach(memory: ArrayBufferLike): void;
  write(tensor: Handle, source: TypedArray): void;
  read(tensor: Handle, target: TypedArray): Promise<void>;
  readSync(tensor: Handle, target: TypedArray): void;
  narrow(dtype: number, values: Float64Array): Uint16Array;

  tensorsToFile(device: Handle, descriptor: number, tensors: Handle[], positions: number[]): Promise<void>;
  tensorsFromFile(device: Handle, descriptor: number, tensors: Handle[], positions: number[]): Promise<void>;

  capture(device: Handle, record: () => void): Handle;
  fork(device: Handle, ...branches: (() => void)[]): void;
  isRecording(device: Handle): boolean;
  launch(graph: Handle, count: number): void;
  cancel(graph: Handle): void;
  launches(graph: Handle): number;
  operations(graph: Handle): string[];
  disposeGraph(graph: Handle): void;
  recordEvent(device: Handle): Handle;
  eventReached(event: Handle): boolean;
  microsecondsBetween(start: Handle, end: Handle): number;
  disposeEvent(event: Handle): void;
}

const binary = loadExports(import.meta.url);

export const native = binary.exports as unknown as Native;
export const addon: Addon = toAddon(binary);

// process.exit() runs no finalizers, and the CUDA runtime would unload under a device's thread.
process.on('exit', () => native.stopThreads());

const awaitedDevices = new Map<Promise<void>, Handle>();

/** A native promise, with named errors. Its device is not collected, and so closed, until it settles. */
export async function whenDone(device: Handle, work: Promise<void>): Promise<void> {
  awaitedDevices.set(work, device);
  try {
    await work;
  } catch (error) {
    rethrowNamed(error);
  } finally {
    awaitedDevices.delete(work);
  }
}
