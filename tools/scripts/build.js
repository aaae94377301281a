// Builds every package. turbo's cache cannot see compilers, so the toolchain goes into its hash.
import { spawnSync } from 'node:child_process';
import { findToolchain, formatArchitectures } from '../../packages/cuda-core/bin/toolchain.js';

function describe({ variant, nvcc, architectures }) {
  if (variant) return `the ${variant} variant`;
  if (nvcc) return `for the CPU and ${formatArchitectures(architectures)}, with nvcc ${nvcc}`;
  return 'for the CPU only (a GPU needs nvcc 13 or later on the PATH)';
}

function build() {
  const toolchain = findToolchain();
  console.log(`Building ${describe(toolchain)}. The first build takes a few minutes.`);
  const env = {
    ...process.env,
    WARPLINE_TOOLCHAIN: JSON.stringify(toolchain),
    TURBO_TELEMETRY_DISABLED: '1',
    TURBO_NO_UPDATE_NOTIFIER: '1',
  };
  const options = ['--concurrency=3', ...process.argv.slice(2)];
  return spawnSync('turbo', ['run', 'build', ...options], { env, stdio: 'inherit' }).status ?? 1;
}

try {
  process.exitCode = build();
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
