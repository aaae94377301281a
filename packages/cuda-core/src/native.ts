import { type Addon, loadExports, toAddon } from './addon.ts';
import type { TypedArray } from './dtype.ts';
import { rethrowAsClass } from './errors.ts';

/** An opaque native object. */
export type Handle = { readonly __native: unique symbol };

export interface CudaProbe {
  driverVersion: number;
  runtimeVersion: number;
  problem: string;
  gpus: { name: string; capability: number; processors: number; memoryBytes: number }[];
}

type Layout = [dtype: number, rows: number, cols: number, stride: number];

// native/node/*.cc
interface Native {
  probe(): CudaProbe;
  openCpu(threads: number, reverseForks: boolean, memoryLimit: number): Handle;
  openCuda(ordinal: number, portable: boolean): Handle;
  closeDevice(device: Handle): void;
  stopThreads(): void;
  liveBytes(device: Handle): number;
  memoryInfo(device: Handle): { free: number; total: number };
  synchronize(device: Handle): Promise<void>;
  synchronizeSync(device: Handle): void;

  readonly tensorHandleBytes: number;
  allocate(device: Handle, ...layout: [...Layout, pinned: boolean, handleMemory: ArrayBuffer]): Handle;
  view(tensor: Handle, ...layout: [...Layout, byteOffset: number, handleMemory: ArrayBuffer]): Handle;
  disposeTensor(tensor: Handle, withItsViews: boolean): void;
  isLive(tensor: Handle): boolean;
  revision(tensor: Handle): number;
  mapPinned(tensor: Handle): ArrayBuffer;
  write(tensor: Handle, source: TypedArray): void;
  read(tensor: Handle, target: TypedArray): Promise<void>;
  readSync(tensor: Handle, target: TypedArray): void;
  narrow(dtype: number, values: Float64Array): Uint16Array;

  tensorsToFile(device: Handle, descriptor: number, tensors: Handle[], positions: number[]): Promise<void>;
  tensorsFromFile(device: Handle, descriptor: number, tensors: Handle[], positions: number[]): Promise<void>;

  capture(device: Handle, record: () => void): Handle;
  fork(device: Handle, ...branches: (() => void)[]): void;
  isRecording(device: Handle): boolean;
  launch(device: Handle, graph: Handle, count: number): void;
  embed(device: Handle, graph: Handle, forks: boolean): void;
  cancel(device: Handle, graph: Handle): void;
  launches(device: Handle, graph: Handle): number;
  operations(device: Handle, graph: Handle): string[];
  disposeGraph(device: Handle, graph: Handle): void;
  recordEvent(device: Handle): Handle;
  eventReached(device: Handle, event: Handle): boolean;
  microsecondsBetween(device: Handle, start: Handle, end: Handle): number;
  disposeEvent(device: Handle, event: Handle): void;
}

const binary = loadExports(import.meta.url);

export const native = binary.exports as unknown as Native;
export const addon: Addon = toAddon(binary);

// process.exit() runs no finalizers, and the CUDA runtime would unload under a device's thread.
process.on('exit', () => native.stopThreads());

const awaitedDevices = new Map<Promise<void>, Handle>();

/** Awaits native work, and keeps its device from being garbage-collected, which would close it. */
export async function awaitNative(device: Handle, work: Promise<void>): Promise<void> {
  awaitedDevices.set(work, device);
  try {
    await work;
  } catch (error) {
    rethrowAsClass(error);
  } finally {
    awaitedDevices.delete(work);
  }
}
