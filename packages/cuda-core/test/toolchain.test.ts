import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryFolder } from '@warpline/testing';
import { afterEach, expect, test, vi } from 'vitest';
import { findToolchain } from '../bin/toolchain.js';

// Leaves only stand-ins for nvcc and nvidia-smi on the PATH.
function pretend({ nvcc = '13.0.88', cards = '', asked = '' }) {
  const folder = temporaryFolder();
  const program = (name, body) => writeFileSync(join(folder, name), `#!/bin/sh\n${body}`, { mode: 0o755 });
  const codes = 'sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120';
  if (nvcc) program('nvcc', `[ $1 = --version ] && echo V${nvcc} || echo ${codes}`);
  if (cards) program('nvidia-smi', `printf '%s\\n' ${cards}`);
  vi.stubEnv('PATH', folder);
  vi.stubEnv('WARPLINE_VARIANT', '');
  vi.stubEnv('WARPLINE_ARCHITECTURES', asked);
}

afterEach(() => vi.unstubAllEnvs());

test.each([
  [{}, [90]],
  [{ cards: '9.0 8.6 9.0' }, [86, 90]],
  [{ cards: '6.1 8.6' }, [86]],
  [{ cards: '13.0' }, [120]],
  [{ cards: '6.1', asked: '9.0,80' }, [80, 90]],
  [{ nvcc: '' }, []],
  [{ nvcc: '12.4.131' }, []],
  [{ nvcc: '12.4.131', cards: '8.6', asked: 'none' }, []],
])('on %j the build is for %j', (machine, architectures) => {
  pretend(machine);
  expect(findToolchain().architectures).toEqual(architectures);
});

test.each([
  [{ nvcc: '12.4.131', cards: '8.6' }, /needs nvcc 13 or later, but .* is 12.4.131. Install CUDA Toolkit 13/],
  [{ cards: '6.1' }, /has only sm_61. To build for the CPU only/],
  [{ asked: '61,90' }, /must be all, none or some of 75,80/],
  [{ asked: 'hopper' }, /but is hopper/],
  [{ nvcc: '', asked: 'all' }, /nvcc is not on the PATH/],
])('on %j the build stops with the remedy', (machine, message) => {
  pretend(machine);
  const { status, stderr } = spawnSync(process.execPath, ['tools/scripts/build.js'], { encoding: 'utf8' });
  expect(status).toBe(1);
  expect(stderr.trim().split('\n')).toEqual([expect.stringMatching(message)]);
});
