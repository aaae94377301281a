import { spawnSync } from 'node:child_process';
import type * as Core from '@warpline/cuda-core';
import { expect } from 'vitest';

export type Program = (core: typeof Core, device: Core.Device, input: string) => unknown;

/** A program as the text of an ES module. It can use nothing from the test's scope. */
export function sourceOf(program: Program, deviceId: string, input = '') {
  return `
    const core = await import(${JSON.stringify(new URL('../dist/index.js', import.meta.url))});
    const result = await (${program})(core, core.openDevice('${deviceId}'), ${JSON.stringify(input)});
    if (result !== undefined) console.log(JSON.stringify(result));`;
}

/** Runs a program in a new process, which must end cleanly, and returns what it returned. */
export function runInSubprocess(
  device: Core.Device,
  program: Program,
  { input = '', env = {}, limits = '' } = {},
) {
  const command = `${limits}\nexec "$0" --expose-gc --input-type=module`;
  const { status, signal, stdout, stderr } = spawnSync('sh', ['-c', command, process.execPath], {
    input: sourceOf(program, device.id, input),
    env: { ...process.env, ...env },
    encoding: 'utf8',
    timeout: 240_000,
  });
  expect({ status, signal, stderr }).toEqual({ status: 0, signal: null, stderr: '' });
  return stdout ? JSON.parse(stdout) : undefined;
}
