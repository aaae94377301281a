// JavaScript, the CPU and the GPU must agree to the bit on seeded random programs. To try others, or more:
//   WARPLINE_PROGRAMS=1000-2000 vitest run packages/kernel/test/random-programs
import { openDevice } from '@warpline/cuda-core';
import { hasGpu } from '@warpline/testing';
import { afterAll, expect, test } from 'vitest';
import { assembleEveryProgram } from './support/assembler.ts';
import { compareProgram, kernelMath } from './support/compare-program.ts';

assembleEveryProgram();

// The emulator and the sanitizers are slower, and use the same compiler.
const usual = ['emulated', 'sanitized'].includes(process.env.WARPLINE_VARIANT) ? '0-40' : '0-200';
const [first, end] = (process.env.WARPLINE_PROGRAMS ?? usual).split('-').map(Number);

const devices = [openDevice('cpu', { threads: 1 }), ...(hasGpu ? [openDevice('cuda')] : [])];
afterAll(() => {
  for (const device of devices) device.dispose();
});

test(`programs ${first} to ${end - 1} give the same bits in JavaScript and on ${devices.map(({ id }) => id).join(' and ')}`, () => {
  const maths = { f32: kernelMath(devices[0], 'f32'), f64: kernelMath(devices[0], 'f64') };
  let gradientsChecked = 0;
  for (let seed = first; seed < end; seed++) gradientsChecked += compareProgram(seed, devices, maths);
  expect(gradientsChecked).toBeGreaterThan(end - first);
});
