import { existsSync } from 'node:fs';
import { type AddonInfo, loadedAddons } from './addon.ts';
import { type CudaProbe, native } from './native.ts';

/** A GPU that the driver offers. */
export interface GpuInfo {
  /** What `openDevice` takes. */
  readonly id: `cuda:${number}`;
  /** The model, as the driver gives it. */
  readonly name: string;
  /** Its compute capability: 90 for 9.0. */
  readonly capability: number;
  /** Its streaming multiprocessors. */
  readonly processors: number;
  /** All its memory, used or free. */
  readonly memoryBytes: number;
  /** Why the loaded packages cannot run on it, and the remedy. */
  readonly problem?: string;
}

/** What this machine offers, and any problem that keeps a GPU from being used. */
export interface Diagnosis {
  /** The newest CUDA that the driver supports, such as `13.0`. Absent if there is no driver. */
  readonly driver?: string;
  /** The GPUs that the driver lists. */
  readonly gpus: readonly GpuInfo[];
  /** The native parts loaded so far. */
  readonly addons: readonly AddonInfo[];
  /** Why a GPU that is there cannot be reached, and the remedy. */
  readonly problem?: string;
}

const MIN_CAPABILITY = 75;
const REBUILD = 'Put nvcc 13 on the PATH and build it again';

const majorOf = (version: number): number => Math.floor(version / 1000);
const formatVersion = (version: number): string => `${majorOf(version)}.${(version % 1000) / 10}`;

function findDriverProblem(probe: CudaProbe, hasDeviceFile: boolean): string | undefined {
  const { driverVersion, runtimeVersion, problem } = probe;
  if (driverVersion === 0) {
    if (!hasDeviceFile) return undefined;
    return 'There is an NVIDIA GPU, but its driver library (libcuda.so.1) is missing. Install driver 580 or later';
  }
  if (!problem) return undefined;
  if (runtimeVersion === 0) return `There is an NVIDIA GPU, but ${problem}. ${REBUILD}`;
  if (majorOf(driverVersion) < majorOf(runtimeVersion)) {
    const versions = `supports CUDA ${formatVersion(driverVersion)}, but ${majorOf(runtimeVersion)}.0 is needed`;
    return `The NVIDIA driver ${versions}. Install driver 580 or later`;
  }
  return `The NVIDIA driver does not start: ${problem}. Check that nvidia-smi works, and reboot after an update`;
}

function findCardProblem(name: string, capability: number, addons: readonly AddonInfo[]): string | undefined {
  if (capability < MIN_CAPABILITY) return `${name} is sm_${capability}, but Warpline needs sm_75 or later`;
  for (const { name: packageName, architectures } of addons) {
    if (architectures.length === 0) return `${packageName} was built without CUDA. ${REBUILD}`;
    // Machine code runs within its generation, and the newest target also comes as PTX, for any later card.
    const sameGeneration = (built: number): boolean => Math.floor(built / 10) === Math.floor(capability / 10);
    const runs = architectures.some((built) => built <= capability && sameGeneration(built));
    if (runs || Math.max(...architectures) <= capability) continue;
    const built = architectures.map((architecture) => `sm_${architecture}`).join(', ');
    return `${name} is sm_${capability}, but ${packageName} was built for ${built}. Build it again on this machine`;
  }
  return undefined;
}

/** @internal */
export function interpretProbe(probe: CudaProbe, addons: AddonInfo[], hasDeviceFile: boolean): Diagnosis {
  return {
    driver: probe.driverVersion === 0 ? undefined : formatVersion(probe.driverVersion),
    gpus: probe.gpus.map((gpu, ordinal) => ({
      id: `cuda:${ordinal}`,
      ...gpu,
      problem: findCardProblem(gpu.name, gpu.capability, addons),
    })),
    addons,
    problem: findDriverProblem(probe, hasDeviceFile),
  };
}

/** @internal The GPU that a choice names, or else the first usable one, or else the first. */
export function chooseOrdinal(choice: string, gpus: readonly GpuInfo[]): number {
  const [, named] = choice.split(':');
  if (named !== undefined) return Number(named);
  return Math.max(
    0,
    gpus.findIndex((gpu) => gpu.problem === undefined),
  );
}

/** Looks at the driver, the GPUs and the packages loaded so far. It opens no device. */
export function diagnose(): Diagnosis {
  return interpretProbe(native.probe(), loadedAddons(), existsSync('/dev/nvidiactl'));
}
