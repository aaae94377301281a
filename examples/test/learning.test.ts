import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { hashState } from '@warpline/cuda-core';
import { describeDevices, temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';
import { stepCartPole } from '../cartpole.ts';
import { DEFAULTS as DQN, dqn } from '../dqn.ts';
import { stepPendulum } from '../pendulum.ts';
import { DEFAULTS as PPO, ppo } from '../ppo.ts';
import { DEFAULTS as SAC, sac } from '../sac.ts';
import { train } from '../training.ts';

// Acting at random returns about 22 on CartPole, and -1,200 on Pendulum.
const EXAMPLES = [
  { name: 'DQN', create: dqn, quick: { ...DQN, steps: 60_000, learningRate: 1e-3 }, least: 100, short: 1000 },
  {
    name: 'PPO',
    create: ppo,
    quick: { ...PPO, seeds: 2, steps: 25_000, learningRate: 2e-3 },
    least: 100,
    short: 1024,
  },
  {
    name: 'SAC',
    create: sac,
    quick: { ...SAC, steps: 12_000, units: 32, learningRate: 3e-3 },
    least: -400,
    short: 50,
  },
];

async function reportsOf(loop, options) {
  const reports = [];
  for await (const report of train(loop, options)) reports.push(report);
  return reports;
}

describeDevices('learning', (device) => {
  test.each(EXAMPLES)('$name learns', async ({ create, quick, least }) => {
    const { returns } = (await reportsOf(create(device, quick), { reports: 4 })).at(-1);
    expect(returns).toHaveLength(quick.seeds ?? 1);
    expect(new Set(returns).size).toBe(returns.length);
    expect(Math.min(...returns)).toBeGreaterThan(least);
  });
});

describeDevices(
  'resuming',
  (device) => {
    test.each(EXAMPLES)('$name goes on to the same bits', async ({ create, quick, short }) => {
      const settings = { ...quick, steps: 5 * short };
      const options = { reports: 2, checkpoint: join(temporaryFolder(), 'run.safetensors') };
      const [unbroken, stopped, resumed] = [0, 1, 2].map(() => create(device, settings));
      const reports = await reportsOf(unbroken, { reports: 2 });
      for await (const _ of train(stopped, options)) break;

      expect(await reportsOf(resumed, options)).toEqual(reports.slice(1));
      expect(await hashState(resumed.state)).toBe(await hashState(unbroken.state));
      expect(await hashState(stopped.state)).not.toBe(await hashState(unbroken.state));
      await expect(reportsOf({ ...stopped, settings: { ...settings, seed: 2 } }, options)).rejects.toThrow(
        'seed',
      );
    });
  },
  { reverseForks: true },
);

const middle = { uniform: (low, high) => (low + high) / 2 };
const scores = { episodes: 2, returns: 30 };

test('CartPole tells a fall from the time limit, and keeps the last observation of each', () => {
  const fallen = stepCartPole({ state: [0, 0, 0.2, 1], age: 9, ...scores }, 1, middle);
  expect(fallen).toMatchObject({
    terminated: true,
    truncated: false,
    state: [0, 0, 0, 0],
    episodes: 3,
    returns: 40,
  });
  expect(fallen.next[2]).toBeCloseTo(0.22);
  const timedOut = stepCartPole({ state: [1, 0, 0, 0], age: 499, ...scores }, 1, middle);
  expect(timedOut).toMatchObject({ terminated: false, truncated: true, age: 0, returns: 530 });
  // A force of 10 on an upright pole gives the cart 400/41 m/s², and the pole -600/41 rad/s².
  expect(timedOut.next).toEqual([1, 8 / 41, 0, -12 / 41].map((value) => expect.closeTo(value, 9)));
});

test('Pendulum is only ever truncated, and its angle wraps around', () => {
  const hanging = { state: [-1, 0, 2], angle: Math.PI, earned: -5, ...scores };
  const step = stepPendulum({ ...hanging, age: 0 }, 1, middle);
  expect(step.reward).toBeCloseTo(-(Math.PI ** 2 + 0.4 + 0.004), 9);
  expect(step.angle).toBeCloseTo(-Math.PI + 0.05 * 2.3, 9);
  expect(stepPendulum({ ...hanging, age: 199 }, 1, middle)).toMatchObject({
    terminated: false,
    truncated: true,
    next: step.next,
    state: [1, 0, 0],
    returns: expect.closeTo(25 + step.reward, 9),
  });
});

test('the command line shows progress, and names its flags after a mistake', () => {
  const command = ['--import=tsx', 'examples/dqn.ts', '--device', 'cpu'];
  const output = execFileSync(process.execPath, [...command, '--steps', '1000'], { encoding: 'utf8' });
  expect(output).toMatch(/ 500 steps .* return \d+.*\n +1,000 steps/);
  const { status, stderr } = spawnSync(process.execPath, [...command, '--learning-rate', 'fast'], {
    encoding: 'utf8',
  });
  expect({ status, stderr }).toEqual({
    status: 1,
    stderr: expect.stringContaining('--learning-rate must be a number'),
  });
});
