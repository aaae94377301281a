// The first command after an install compiles some fifty kernels, and the features' take about half of the time. Another
// process compiles the rest meanwhile, by training a tiny model with one feature, and leaves them in the caches on disk.
// A thread saves nothing, since one process loads one kernel at a time.
import { spawn } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { claimNewCache } from '../kernel-cache.ts';

const SETTINGS = ['data.syntheticRows=20000', 'features.use=["spread"]', 'baseline.steps=1', 'steps=1'];

/** Runs that process, unless an earlier command has compiled kernels. A failure only costs the time that it would save. */
export async function warmUpKernels(
  device: string,
  driver: Promise<void>,
  signal: AbortSignal,
): Promise<void> {
  const cache = claimNewCache();
  if (cache === undefined) return;
  // A GPU may admit only one process, and that must be this one.
  await driver;
  const [cli, out] = [fileURLToPath(new URL('./cli.js', import.meta.url)), join(cache, 'warm-up')];
  const flags = [`--device=${device}`, `--out=${out}`, ...SETTINGS.map((each) => `--set=${each}`)];
  const child = spawn(process.execPath, [cli, 'train', ...flags], { stdio: 'ignore', signal });
  await new Promise((resolve) => child.on('error', () => {}).on('close', resolve));
  await rm(out, { recursive: true, force: true });
}
