#!/usr/bin/env node
// Builds the addon of the package in the current folder into binaries/<platform>/addon.node.
import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, renameSync } from 'node:fs';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findToolchain } from './toolchain.js';

const require = createRequire(import.meta.url);

function cmake(args, stdout) {
  const { status, error } = spawnSync('cmake', args, { stdio: ['ignore', stdout, 'inherit'] });
  if (error) throw new Error('cannot run cmake. Install CMake 3.22 or later, make and g++ 12 or later');
  if (status !== 0) throw new Error('the build failed');
}

function build() {
  const { variant, nvcc, architectures } = findToolchain();
  // CMake cannot change compilers within a folder, so each toolchain has its own.
  const folder = join('build', [variant || (nvcc ? `cuda-${nvcc}` : 'cpu'), ...architectures].join('-'));
  const headers = [require('node-api-headers').include_dir, dirname(require.resolve('node-addon-api'))];
  if (!existsSync('CMakeLists.txt')) throw new Error('there is no CMakeLists.txt in this folder');
  const configure = [
    '-B',
    folder,
    '--no-warn-unused-cli',
    `-DWarpline_DIR=${fileURLToPath(new URL('../cmake', import.meta.url))}`,
    `-DWARPLINE_ARCHITECTURES=${architectures.join(';')}`,
    `-DWARPLINE_VARIANT=${variant}`,
    `-DWARPLINE_UNITY_BUILD=${process.env.WARPLINE_UNITY_BUILD ?? ''}`,
    `-DWARPLINE_NODE=${process.execPath}`,
    `-DWARPLINE_NODE_HEADERS=${headers.join(';')}`,
  ];
  cmake(configure, 'ignore');
  const jobs = process.env.CMAKE_BUILD_PARALLEL_LEVEL ?? `${availableParallelism()}`;
  cmake(['--build', folder, '--parallel', jobs], 'inherit');

  const target = join('binaries', [process.platform, process.arch, variant].filter(Boolean).join('-'));
  mkdirSync(target, { recursive: true });
  // Writing over a loaded addon would crash the process that has it mapped.
  copyFileSync(join(folder, 'addon.node'), join(folder, 'addon.copy'));
  renameSync(join(folder, 'addon.copy'), join(target, 'addon.node'));
}

try {
  build();
} catch (error) {
  console.error(`warpline-build: ${error.message}`);
  process.exitCode = 1;
}
