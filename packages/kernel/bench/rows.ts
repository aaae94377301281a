// Compiled functions in a graph. bench/peer/rows.py does the same work in PyTorch.
import { type Device, Random, type Tensor } from '@warpline/cuda-core';
import { type Draws, rowLoss, rowwise, scan } from '@warpline/kernel';
import { expectClose, type Prepared, type Workload } from '@warpline/testing/bench';
import { type CartPole, createCartPoles, stepCartPole } from '../../../examples/cartpole.ts';

const CHECKED_ROWS = 4096;

export const silu = ({ x }: { x: number }): { y: number } => ({ y: x / (1 + Math.exp(-x)) });

export function clippedLoss({
  logp,
  old,
  advantage,
}: {
  logp: number;
  old: number;
  advantage: number;
}): number {
  const ratio = Math.exp(logp - old);
  return -Math.min(ratio * advantage, Math.min(Math.max(ratio, 0.8), 1.2) * advantage);
}

function normals(random: Random, shape: number[], deviation = 1): Tensor<'f32'> {
  const tensor = random.device.tensor('f32', shape);
  random.normal(tensor, { deviation });
  return tensor;
}

function elementwise(id: string, title: string, compute: typeof silu): Workload {
  const size = 2 ** 26;
  function prepare(device: Device): ReturnType<Workload['prepare']> {
    const [x, y] = [normals(new Random(device, 1), [size]), device.tensor('f32', [size])];
    const kernel = rowwise(compute);
    const run = (): void => kernel({ x }, { y });
    const check = (): void => {
      run();
      const [given, found] = [x, y].map((tensor) => tensor.rows(size - CHECKED_ROWS).readSync());
      expectClose(
        found,
        given.map((value) => compute({ x: value }).y),
      );
    };
    return { run, check, bytes: 2 * x.byteLength };
  }
  return { id, title, gpuOnly: true, prepare };
}

function ppoLoss(rows: number, name: string): Workload {
  function prepare(device: Device): ReturnType<Workload['prepare']> {
    const random = new Random(device, 1);
    const [logp, old, advantage] = [0.2, 0.2, 1].map((deviation) => normals(random, [rows], deviation));
    const [loss, gradient] = [device.tensor('f32', []), device.tensor('f32', [rows])];
    const kernel = rowLoss(clippedLoss);
    const run = (): void => kernel({ logp, old, advantage }, { loss, gradients: { logp: gradient } });
    const check = (): void => {
      run();
      const [p, q, a] = [logp, old, advantage].map((tensor) => tensor.readSync());
      const lossAt = (row: number, shift = 0): number =>
        clippedLoss({ logp: p[row] + shift, old: q[row], advantage: a[row] });
      expectClose(loss.readSync(), [p.reduce((sum, _, row) => sum + lossAt(row), 0) / rows]);
      const slopes = p.slice(0, 256).map((_, row) => (lossAt(row, 1e-7) - lossAt(row)) / 1e-7 / rows);
      expectClose(gradient.rows(0, 256).readSync(), slopes, { absolute: 1e-5 / rows });
    };
    return { run, check, bytes: 16 * rows };
  }
  return {
    id: `kernel/ppo-loss-${name}`,
    title: `kernel: PPO's clipped loss and its gradient, ${name} rows`,
    prepare,
  };
}

export function prepareCartPoles(device: Device, count: number): Prepared {
  const random = new Random(device, 1);
  const { state, age } = createCartPoles(random, [count]);
  const [obs, next] = [device.tensor('f32', state.shape), device.tensor('f32', state.shape)];
  const [action, reward] = [device.tensor('i32', [count]), device.tensor('f32', [count])];
  const [terminated, truncated] = [device.tensor('u8', [count]), device.tensor('u8', [count])];
  const step = rowwise((row: CartPole & { action: number }, draws) => stepCartPole(row, row.action, draws));
  const noScores = { episodes: 0, returns: 0 };
  const run = (): void =>
    step(
      { state, age, action, ...noScores },
      { state, age, obs, reward, next, terminated, truncated },
      { random },
    );
  const check = (): void => {
    const last = { state: Array.from(state.rows(count - 1).readSync()), age: 0, ...noScores };
    run();
    expectClose(next.rows(count - 1).readSync(), stepCartPole(last, 0, {} as Draws).next);
  };
  return { run, check, bytes: 82 * count };
}

export function cartPoleStep(count: number, name: string): Workload {
  const prepare = (device: Device): Prepared => prepareCartPoles(device, count);
  return { id: `kernel/cartpole-${name}`, title: `kernel: CartPole's step, ${name} environments`, prepare };
}

const advantages = (steps: number, envs: number): Workload => ({
  id: `kernel/advantages-${steps}x${envs}`,
  title: `kernel: advantages by a scan, ${steps.toLocaleString('en-US')} steps of ${envs.toLocaleString('en-US')} environments`,
  prepare(device) {
    const [random, shape] = [new Random(device, 1), [steps, envs]];
    const [delta, done, advantage] = [
      normals(random, shape),
      device.tensor('u8', shape),
      device.tensor('f32', shape),
    ];
    random.integers(done, { high: 2 });
    const kernel = scan(
      ({ later }: { later: number }, row: { delta: number; done: number }) => {
        const advantage = row.delta + (row.done ? 0 : 0.94 * later);
        return { state: { later: advantage }, advantage };
      },
      { reverse: true },
    );
    const run = (): void => kernel({ delta, done }, { advantage }, { state: { later: 0 } });
    const check = (): void => {
      run();
      const [deltas, ends, found] = [delta.readSync(), done.readSync(), advantage.readSync()];
      expectClose(
        found,
        deltas.map((value, index) => value + (ends[index] ? 0 : 0.94 * (found[index + envs] ?? 0))),
      );
    };
    return { run, check, bytes: 9 * steps * envs };
  },
});

export const workloads: Workload[] = [
  elementwise('kernel/affine-2^26', 'kernel: 2x + 1 on 2^26 values', ({ x }) => ({ y: 2 * x + 1 })),
  elementwise('kernel/elementwise-2^26', 'kernel: x / (1 + exp(-x)) on 2^26 values', silu),
  cartPoleStep(16, '16'),
  cartPoleStep(2 ** 20, '2^20'),
  ppoLoss(256, '256'),
  ppoLoss(2 ** 20, '2^20'),
  advantages(128, 4096),
  advantages(16_384, 32),
];
