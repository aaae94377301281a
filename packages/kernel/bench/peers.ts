// The comparisons that are not with PyTorch: pnpm tsx packages/kernel/bench/peers.ts It times a new function
// until its first result, CartPole beside CUDA C++, and one CPU thread beside JavaScript.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Device, openDevice } from '@warpline/cuda-core';
import { rowwise } from '@warpline/kernel';
import { expectClose, measure, median, seeded, timeInGraph } from '@warpline/testing/bench';
import { cartPoleStep, clippedLoss, prepareCartPoles, silu } from './rows.ts';

const ROWS = 4096;

function report(title: string, ours: number, peer: string, theirs: number): void {
  console.log(
    `${title}: ${ours.toFixed(2)} µs; ${peer}: ${theirs.toFixed(2)} µs; ratio ${(ours / theirs).toFixed(2)}`,
  );
}

/**
 * 300 operations, of which 30 are calls of Math. Its constants are new, so the driver's cache cannot have it.
 */
function newFunction(): (row: { x: number }) => { y: number } {
  const calls = ['exp', 'sin', 'tanh', 'sqrt', 'log1p'];
  const lines = Array.from(
    { length: 30 },
    (_, line) => `y = (Math.${calls[line % 5]}(0.1 * y * y) - x * ${Math.random()}) / (2 + x * x) + y * 0.5;`,
  );
  return new Function(`return ({ x }) => { let y = x; ${lines.join('\n')} return { y }; }`)();
}

function timeUntilReady(device: Device): void {
  const [x, y] = [device.from(new Float32Array([0.5])), device.tensor('f32', [1])];
  device.synchronizeSync();
  const times = Array.from({ length: 10 }, () => {
    const [compute, start] = [newFunction(), performance.now()];
    rowwise(compute)({ x }, { y });
    expectClose(y.readSync(), [compute({ x: 0.5 }).y]);
    return performance.now() - start;
  });
  console.log(
    `300 operations on ${device.id}, until the first result: ${median(times).toFixed(0)} ms; the first in a process: ${times[0].toFixed(0)} ms`,
  );
}

async function compareWithCuda(device: Device): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'warpline-'));
  const program = join(folder, 'cartpole');
  const flags = [
    '-O3',
    '-std=c++20',
    '-arch=native',
    '--expt-relaxed-constexpr',
    '-Ipackages/cuda-core/include',
  ];
  execFileSync('nvcc', [...flags, 'bench/peer/cartpole.cu', '-o', program]);
  for (const count of [16, 4096, 2 ** 20]) {
    const { microseconds } = await measure(device, cartPoleStep(count, `${count}`));
    report(
      `CartPole, ${count} environments`,
      microseconds,
      'CUDA C++',
      Number(execFileSync(program, [`${count}`], { encoding: 'utf8' })),
    );
  }
  rmSync(folder, { recursive: true });
}

function timeLoop(loop: () => void): number {
  const once = (): number => {
    const start = performance.now();
    for (let call = 0; call < 50; call++) loop();
    return ((performance.now() - start) * 1000) / 50;
  };
  return median(Array.from({ length: 15 }, once));
}

// The example's own function makes several objects per step, which would flatter the kernel. This makes none.
function stepCartPoles(states: Float32Array, ages: Int32Array): void {
  for (let row = 0, at = 0; row < ROWS; row++, at += 4) {
    const [sin, cos] = [Math.sin(states[at + 2]), Math.cos(states[at + 2])];
    const push = (-10 + 0.05 * states[at + 3] * states[at + 3] * sin) / 1.1;
    const spinUp = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - (0.1 / 1.1) * cos * cos));
    states[at] += 0.02 * states[at + 1];
    states[at + 1] += 0.02 * (push - (0.05 / 1.1) * spinUp * cos);
    states[at + 2] += 0.02 * states[at + 3];
    states[at + 3] += 0.02 * spinUp;
    if (++ages[row] < 500 && Math.abs(states[at]) <= 2.4 && Math.abs(states[at + 2]) <= 0.2094) continue;
    for (let index = at; index < at + 4; index++) states[index] = 0.1 * Math.random() - 0.05;
    ages[row] = 0;
  }
}

// Each loop is written out, so that V8 can inline its function and remove the objects.
function compareWithJavaScript(device: Device): void {
  const random = seeded(1);
  const [a, b, c, result] = [0, 1, 2, 3].map(() => random.floats(ROWS));
  const [x, old, advantage, y] = [a, b, c, result].map((values) => device.from(values));
  const compare = (title: string, run: () => void, loop: () => void): void =>
    report(
      `${title}, ${ROWS} rows on one thread`,
      timeInGraph(device, run),
      'a JavaScript loop',
      timeLoop(loop),
    );

  const affine = (row: { x: number }): { y: number } => ({ y: 2 * row.x + 1 });
  const [affineKernel, siluKernel] = [rowwise(affine), rowwise(silu)];
  const lossKernel = rowwise((row: Parameters<typeof clippedLoss>[0]) => ({ y: clippedLoss(row) }));
  compare(
    '2x + 1',
    () => affineKernel({ x }, { y }),
    () => {
      for (let row = 0; row < ROWS; row++) result[row] = affine({ x: a[row] }).y;
    },
  );
  compare(
    'x / (1 + exp(-x))',
    () => siluKernel({ x }, { y }),
    () => {
      for (let row = 0; row < ROWS; row++) result[row] = silu({ x: a[row] }).y;
    },
  );
  compare(
    "PPO's loss",
    () => lossKernel({ logp: x, old, advantage }, { y }),
    () => {
      for (let row = 0; row < ROWS; row++)
        result[row] = clippedLoss({ logp: a[row], old: b[row], advantage: c[row] });
    },
  );

  const WIDTH = 64;
  const wide = random.floats(ROWS * WIDTH);
  const [vectors, v] = [
    Array.from({ length: ROWS }, (_, row) => Array.from(wide.subarray(row * WIDTH, (row + 1) * WIDTH))),
    device.from(wide, [ROWS, WIDTH]),
  ];
  const length = (row: { v: number[] }): { y: number } => ({
    y: Math.sqrt(row.v.reduce((sum, value) => sum + value * value, 0)),
  });
  const lengthKernel = rowwise(length);
  compare(
    `the length of a vector of ${WIDTH}`,
    () => lengthKernel({ v }, { y }),
    () => {
      for (let row = 0; row < ROWS; row++) result[row] = length({ v: vectors[row] }).y;
    },
  );

  const [states, ages] = [new Float32Array(4 * ROWS), new Int32Array(ROWS)];
  compare("CartPole's step", prepareCartPoles(device, ROWS).run, () => stepCartPoles(states, ages));
}

using device = openDevice();
timeUntilReady(device);
if (device.kind === 'cuda') await compareWithCuda(device);
using cpu = openDevice('cpu', { threads: 1 });
compareWithJavaScript(cpu);
