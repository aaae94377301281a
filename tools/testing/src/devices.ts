import { type Device, type DeviceOptions, diagnose, openDevice } from '@warpline/cuda-core';
import { afterAll, describe, expect } from 'vitest';

/** Whether there is a GPU, real or emulated. With WARPLINE_REQUIRE_GPU set, CUDA tests run and fail without. */
export const hasGpu: boolean = Boolean(process.env.WARPLINE_REQUIRE_GPU) || diagnose().gpus.length > 0;

/** Whether `cuda` is the emulator, which runs kernels faithfully but hundreds of times slower. */
export const isEmulated: boolean = process.env.WARPLINE_VARIANT === 'emulated';

/** Whether a device has this many GiB free, and one more for the tests beside it. Ask before using over 4 GiB. */
export function hasRoom(device: Device, gibibytes: number): boolean {
  return !isEmulated && device.memory().free > (gibibytes + 1) * 2 ** 30;
}

// The emulated build's CPU back end is the ordinary one, already tested.
const wanted = process.env.WARPLINE_TEST_DEVICES?.split(',') ?? (isEmulated ? ['cuda'] : ['cpu', 'cuda']);

/** Which extra devices a suite needs. */
export interface Variants {
  /** Also a GPU that takes the paths of cards before sm_90: for code that asks `wl::has_clusters`. */
  readonly portable?: boolean;
  /** Also a CPU that runs branches in reverse: for code that forks. */
  readonly reverseForks?: boolean;
}

/** Defines a suite once for each back end. The device is shared by the suite's tests and then disposed. */
export function describeDevices(
  title: string,
  suite: (device: Device) => void,
  variants: Variants = {},
): void {
  const devices: ['cpu' | 'cuda', DeviceOptions][] = [['cpu', {}]];
  if (variants.reverseForks) devices.push(['cpu', { reverseForks: true }]);
  devices.push(['cuda', {}]);
  if (variants.portable) devices.push(['cuda', { portable: true }]);
  for (const [kind, options] of devices.filter(([candidate]) => wanted.includes(candidate))) {
    const name = `${title} on ${[kind, ...Object.keys(options)].join(', ')}`;
    if (kind === 'cuda' && !hasGpu) {
      describe.skip(name, (test) => test('needs a GPU', () => expect(hasGpu).toBe(true)));
      continue;
    }
    describe(name, () => {
      const device = openDevice(kind, options);
      afterAll(() => device.dispose());
      suite(device);
    });
  }
}

/** Enqueues `work` a number of times (once by default): by calling it, or by capturing it and launching. */
export type Run = (work: () => void, times?: number) => void;

/** Defines a suite for each back end, twice: with direct calls, and from a graph. */
export function describeRuns(
  title: string,
  suite: (device: Device, run: Run) => void,
  variants?: Variants,
): void {
  const directlyAndCaptured = (device: Device): void => {
    describe('directly', () => {
      suite(device, (work, times = 1) => {
        for (let call = 0; call < times; call++) work();
      });
    });
    describe('from a graph', () => {
      suite(device, (work, times = 1) => {
        using graph = device.capture(work);
        graph.launch(times);
      });
    });
  };
  describeDevices(title, directlyAndCaptured, variants);
}
