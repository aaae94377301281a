import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { DeviceError, rethrowAsClass } from './errors.ts';

// WL_ABI in abi.h. The core's own addon is checked against it too.
const ABI = 1;

/** A package's native part, and what it was built for. */
export interface AddonInfo {
  /** The npm package that it belongs to. */
  readonly name: string;
  /** That package's version. */
  readonly version: string;
  /** Compute capabilities, such as 90. None means that it was built without CUDA. */
  readonly architectures: readonly number[];
}

/** What `binding.cc` defined, by the names it gave. */
export interface Addon extends AddonInfo {
  /** A function that checks its arguments and enqueues the operation on its tensors' device. */
  operation<Arguments extends object = Record<string, unknown>>(name: string): (args: Arguments) => void;
  /** A number given to `addon.constant`. */
  constant(name: string): number;
}

type Exports = Record<string, unknown>;

const loaded: AddonInfo[] = [];

/** The addons that this process has loaded, the core's first. */
export function loadedAddons(): AddonInfo[] {
  return [...loaded];
}

function readManifest(moduleUrl: string): { name: string; version: string } {
  return JSON.parse(readFileSync(new URL('../package.json', moduleUrl), 'utf8'));
}

function requireBinary(moduleUrl: string, packageName: string): Exports {
  const platform = [process.platform, process.arch, process.env.WARPLINE_VARIANT].filter(Boolean).join('-');
  const path = fileURLToPath(new URL(`../binaries/${platform}/addon.node`, moduleUrl));
  const remedy =
    `To build one, run "npx warpline-build" in ${fileURLToPath(new URL('..', moduleUrl))}. ` +
    'That needs Linux, CMake 3.22, g++ 12 and, for a GPU, nvcc 13';
  if (!existsSync(path)) throw new DeviceError(`${packageName} has no binary for ${platform}. ${remedy}`);
  try {
    return createRequire(moduleUrl)(path);
  } catch (cause) {
    throw new DeviceError(`The binary of ${packageName} does not load here: ${cause}. ${remedy}`, { cause });
  }
}

function withErrorClasses(call: (...args: unknown[]) => unknown): (...args: unknown[]) => unknown {
  return (...args) => {
    try {
      return call(...args);
    } catch (error) {
      return rethrowAsClass(error);
    }
  };
}

/** @internal */
export function loadExports(moduleUrl: string): { info: AddonInfo; exports: Exports } {
  const { name, version } = readManifest(moduleUrl);
  const binary = requireBinary(moduleUrl, name);
  if (binary.abi !== ABI) {
    const core = readManifest(import.meta.url);
    throw new DeviceError(
      `${name} ${version} was built for ABI ${binary.abi}, but ${core.name} ${core.version} has ABI ${ABI}. ` +
        'Update both to their latest versions',
    );
  }
  const architectures = String(binary.architectures).split(' ').filter(Boolean).map(Number);
  const info = { name, version, architectures };
  loaded.push(info);
  const entries = Object.entries(binary).map(([key, value]) => [
    key,
    typeof value === 'function' ? withErrorClasses(value as () => unknown) : value,
  ]);
  return { info, exports: Object.fromEntries(entries) };
}

/** @internal */
export function toAddon({ info, exports }: ReturnType<typeof loadExports>): Addon {
  function find<Found>(name: string, type: string): Found {
    if (typeof exports[name] === type) return exports[name] as Found;
    throw new DeviceError(`The binary of ${info.name} lacks "${name}", so it is out of date. Build it again`);
  }
  return {
    ...info,
    operation: (name) => find(name, 'function'),
    constant: (name) => find(name, 'number'),
  };
}

/** Loads a package's addon. Pass `import.meta.url` from a file one folder below its package.json. */
export function loadAddon(moduleUrl: string): Addon {
  return toAddon(loadExports(moduleUrl));
}
