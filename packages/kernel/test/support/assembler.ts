// Without a GPU, nothing runs the PTX. So each test file has all that it emitted assembled by ptxas.
import { spawnSync } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect } from 'vitest';

// Other variants emit the same PTX.
const canAssemble =
  !['emulated', 'sanitized'].includes(process.env.WARPLINE_VARIANT) &&
  !process.env.WARPLINE_BUNDLED &&
  spawnSync('ptxas', ['--version']).status === 0;

/** One module with every kernel, since starting ptxas costs more than assembling one. */
function joined(modules) {
  const [header] = modules[0].match(/^.*\.address_size 64\n/s);
  const renamed = modules.map((text, index) =>
    text.slice(header.length).replace(/\b(row_function\w*|routine_\w+)\b/g, `$1_${index}`),
  );
  return header + renamed.join('');
}

export function assembleEveryProgram() {
  if (!canAssemble) return;
  const programs = new Map();
  subscribe('warpline.kernel.ptx', (ptx) => programs.set(ptx.sm90, ptx));
  afterAll(() => {
    if (programs.size === 0) return;
    const folder = mkdtempSync(join(tmpdir(), 'warpline-'));
    for (const [architecture, text] of [
      ['sm_75', 'sm75'],
      ['sm_90', 'sm90'],
      ['sm_120', 'sm90'],
    ]) {
      writeFileSync(join(folder, 'all.ptx'), joined([...programs.values()].map((ptx) => ptx[text])));
      const { status, stderr } = spawnSync('ptxas', ['-O0', `-arch=${architecture}`, 'all.ptx'], {
        cwd: folder,
        encoding: 'utf8',
      });
      expect({ status, stderr: stderr.slice(0, 2000) }, `${architecture}, in ${folder}`).toEqual({
        status: 0,
        stderr: '',
      });
    }
    rmSync(folder, { recursive: true });
  });
}
