import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { DeviceError, loadAddon, openDevice } from '@warpline/cuda-core';
import { hasGpu, isEmulated, temporaryFolder } from '@warpline/testing';
import { describe, expect, test } from 'vitest';
import { chooseOrdinal, interpretProbe } from '../src/diagnose.ts';

const healthy = { driverVersion: 13000, runtimeVersion: 13000, problem: '', gpus: [] };
const addon = (name, ...architectures) => ({ name, version: '1.0.0', architectures });

describe('the diagnosis', () => {
  test('finds nothing wrong with a machine that has no GPU', () => {
    expect(interpretProbe({ ...healthy, driverVersion: 0 }, [], false)).toEqual({ gpus: [], addons: [] });
  });

  test.each([
    [{ driverVersion: 0 }, /driver library .* is missing. Install driver 580/],
    [
      { driverVersion: 12040, problem: 'insufficient' },
      /supports CUDA 12.4, but 13.0 is needed. Install driver 580/,
    ],
    [{ runtimeVersion: 0, problem: 'it was built without CUDA' }, /built without CUDA. Put nvcc/],
    [{ problem: 'version mismatch' }, /does not start: version mismatch/],
  ])('names the cause and remedy for %j', (probe, message) => {
    expect(interpretProbe({ ...healthy, ...probe }, [], true).problem).toMatch(message);
  });

  test.each([
    [70, [75, 90], /needs sm_75 or later/],
    [86, [90], /is sm_86, but b was built for sm_90/],
    [100, [90, 120], /was built for sm_90, sm_120/],
    [90, [], /b was built without CUDA/],
    [87, [80, 90], /^$/],
    [130, [75, 120], /^$/],
  ])('judges an sm_%i card against a package built for %j', (capability, built, message) => {
    const gpus = [{ name: 'Card', capability, processors: 1, memoryBytes: 1 }];
    const diagnosis = interpretProbe({ ...healthy, gpus }, [addon('a', 75), addon('b', ...built)], true);
    expect(diagnosis.gpus[0].problem ?? '').toMatch(message);
  });
});

describe('openDevice', () => {
  test('takes the GPU if there is one, and otherwise the CPU', () => {
    using device = openDevice();
    expect(device.id).toBe(hasGpu ? 'cuda:0' : 'cpu');
  });

  test('passes over a card that is too old, unless it is named or the only one', () => {
    const cards = [61, 86, 90].map((capability) => ({ name: 'Card', capability }));
    const { gpus } = interpretProbe({ ...healthy, gpus: cards }, [addon('a', 86)], true);
    expect(['auto', 'cuda', 'cuda:0', 'cuda:2'].map((choice) => chooseOrdinal(choice, gpus))).toEqual([
      1, 1, 0, 2,
    ]);
    expect(chooseOrdinal('auto', gpus.slice(0, 1))).toBe(0);
  });

  test('refuses a GPU that is not there', () => {
    expect(() => openDevice('cuda:99')).toThrow(DeviceError);
    expect(() => openDevice('cuda:99')).toThrow(/There is no cuda:99.*choose the device 'cpu'/);
  });

  test.skipIf(isEmulated)('never falls back to the CPU beside a driver that it cannot use', () => {
    const folder = temporaryFolder();
    const oldDriver =
      'int cuDriverGetVersion(int* version) { *version = 12040; return 0; } int cuInit() { return 0; }';
    const { LD_PRELOAD, ...plain } = process.env;
    const compile = ['-shared', '-fPIC', '-xc', '-', '-o', join(folder, 'libcuda.so.1')];
    execFileSync('gcc', compile, { input: oldDriver, env: plain });
    const program = `import('@warpline/cuda-core').then((core) => core.openDevice()).catch(console.log)`;
    const env = { ...process.env, LD_LIBRARY_PATH: folder };
    expect(execFileSync(process.execPath, ['-e', program], { env, encoding: 'utf8' })).toMatch(
      /DeviceError: .*(supports CUDA 12.4|built without CUDA)/,
    );
  });
});

test('an addon of another ABI is refused, naming both packages', () => {
  const folder = temporaryFolder();
  const platform = [process.platform, process.arch, process.env.WARPLINE_VARIANT].filter(Boolean).join('-');
  const binary = join(folder, 'binaries', platform, 'addon.node');
  mkdirSync(join(binary, '..'), { recursive: true });
  writeFileSync(join(folder, 'package.json'), '{ "name": "from-the-future", "version": "9.0.0" }');
  writeFileSync(binary, '');
  const moduleUrl = pathToFileURL(join(folder, 'dist/index.js')).href;
  expect(() => loadAddon(moduleUrl)).toThrow(/binary of from-the-future does not load here/);
  createRequire(moduleUrl).cache[binary] = { loaded: true, exports: { abi: 99 } };
  expect(() => loadAddon(moduleUrl)).toThrow(
    /from-the-future 9.0.0 was built for ABI 99, but @warpline\/cuda-core/,
  );
});
