import { availableParallelism, cpus } from 'node:os';
import { expectBoolean, expectInteger, expectOptions, refuse } from './checks.ts';
import { Device } from './device.ts';
import { chooseOrdinal, diagnose } from './diagnose.ts';
import { DeviceError } from './errors.ts';
import { native } from './native.ts';

/** Which device to open. `cuda` is the first usable GPU. So is `auto`, unless there is no GPU: then the CPU. */
export type DeviceChoice = 'auto' | 'cpu' | 'cuda' | `cuda:${number}`;

/** Settings of a device. Each applies to one back end, and the other ignores it. */
export interface DeviceOptions {
  /** CPU threads: by default WARPLINE_THREADS, or else the cores, up to 16. Results do not depend on it. */
  readonly threads?: number;
  /** On the CPU, runs a fork's branches last to first, to expose a dependency between them. */
  readonly reverseForks?: boolean;
  /** On a GPU, takes the code paths of cards older than sm_90. */
  readonly portable?: boolean;
}

function chooseThreads(asked: number | undefined): number {
  const bounds = { min: 1, max: 256 };
  if (asked !== undefined) return expectInteger('openDevice: threads', asked, bounds);
  const { WARPLINE_THREADS } = process.env;
  if (WARPLINE_THREADS) return expectInteger('WARPLINE_THREADS', Number(WARPLINE_THREADS), bounds);
  return Math.min(availableParallelism(), 16);
}

// A container's limit, which the machine's own figures do not show.
function memoryLimit(): number {
  return Math.min(process.constrainedMemory() || Infinity, Number.MAX_SAFE_INTEGER);
}

/** Opens a device. A GPU that is there but cannot be used is an error, never a silent run on the CPU. */
export function openDevice(choice: DeviceChoice = 'auto', options: DeviceOptions = {}): Device {
  if (typeof choice !== 'string' || !/^(auto|cpu|cuda(:\d+)?)$/.test(choice)) {
    refuse('openDevice: the device', "'auto', 'cpu', 'cuda' or 'cuda:N'", choice);
  }
  expectOptions('openDevice: options', options, ['threads', 'reverseForks', 'portable']);
  const threads = chooseThreads(options.threads);
  const reverseForks = expectBoolean('openDevice: reverseForks', options.reverseForks ?? false);
  const portable = expectBoolean('openDevice: portable', options.portable ?? false);
  const openCpu = (): Device =>
    new Device('cpu', cpus()[0]?.model ?? 'CPU', native.openCpu(threads, reverseForks, memoryLimit()));
  if (choice === 'cpu') return openCpu();

  const { driver, gpus, problem } = diagnose();
  if (choice === 'auto' && !problem && gpus.length === 0) return openCpu();
  const ordinal = chooseOrdinal(choice, gpus);
  const gpu = gpus.at(ordinal);
  const cause = problem ?? gpu?.problem;
  if (gpu && !cause) return new Device(gpu.id, gpu.name, native.openCuda(ordinal, portable));
  const found = driver ? `the driver offers ${gpus.length} GPU(s)` : 'no NVIDIA driver is installed';
  throw new DeviceError(
    `${cause ?? `There is no ${choice}: ${found}`}. To run on the CPU, choose the device 'cpu'`,
  );
}
