// Builds every package. turbo's cache cannot see compilers, so the toolchain goes into its hash.
import { spawnSync } from 'node:child_process';
import { findToolchain } from '../../packages/cuda-core/bin/toolchain.js';

const env = {
  ...process.env,
  WARPLINE_TOOLCHAIN: JSON.stringify(findToolchain()),
  TURBO_TELEMETRY_DISABLED: '1',
  TURBO_NO_UPDATE_NOTIFIER: '1',
};
const options = ['--concurrency=3', ...process.argv.slice(2)];
process.exitCode = spawnSync('turbo', ['run', 'build', ...options], { env, stdio: 'inherit' }).status ?? 1;
