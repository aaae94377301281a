import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describeDevices } from '@warpline/testing';
import { expect, test } from 'vitest';

// The emulator and the sanitizers are slower, and a GPU takes a while to open. They try a seeded sample.
const { WARPLINE_MISUSE_TRIALS, WARPLINE_MISUSE_SEED = '1', WARPLINE_VARIANT } = process.env;
const packages = readdirSync(join(import.meta.dirname, 'scenarios')).map((file) => basename(file, '.js'));

// Sizes such as 2^31 should run out of memory, not take all that the machine has.
const smallMachine = {
  WARPLINE_EMULATOR_MEMORY_MB: '256',
  ASAN_OPTIONS: `${process.env.ASAN_OPTIONS}:max_allocation_size_mb=256`,
};

describeDevices('misuse', (device) => {
  const isPlainCpu = device.kind === 'cpu' && WARPLINE_VARIANT !== 'sanitized';
  const limit = isPlainCpu ? 'ulimit -d 1500000' : '';
  const trials = WARPLINE_MISUSE_TRIALS ?? (isPlainCpu ? 'Infinity' : '400');

  test.each(packages.filter((folder) => isPlainCpu || folder !== 'order-book'))(
    'of %s works or throws a named error',
    (folder) => {
      const program = [process.execPath, '--expose-gc', join(import.meta.dirname, 'run.js')];
      const { status, signal, stdout, stderr } = spawnSync(
        'sh',
        ['-c', `${limit}\nexec "$@"`, 'sh', ...program, folder, device.id, trials, WARPLINE_MISUSE_SEED],
        { env: { ...process.env, ...smallMachine }, encoding: 'utf8', timeout: 280_000, maxBuffer: 2 ** 28 },
      );
      expect({ status, signal }, stderr.slice(-4000)).toEqual({ status: 0, signal: null });
      const { problems, untried, tried, refused } = JSON.parse(stdout);
      expect(problems).toEqual([]);
      expect(untried, 'public calls that no scenario makes').toEqual([]);
      expect(refused).toBeGreaterThan(tried / 4);
      expect(refused).toBeLessThan(tried);
    },
  );
});
