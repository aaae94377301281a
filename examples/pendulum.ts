// Gymnasium's Pendulum-v1: swing a pendulum upright with a motor that is too weak to lift it directly.
// `stepPendulum` is an ordinary function, which an agent calls from its own row function on the device.
import type { Random, Tensor } from '@warpline/cuda-core';
import { type Draws, rowwise } from '@warpline/kernel';

const GRAVITY = 10;
const MAX_TORQUE = 2;
const MAX_SPEED = 8;
const SECONDS_PER_STEP = 0.05;
const TIME_LIMIT = 200;

/** The cosine and sine of the angle, and the angular velocity. */
export const OBSERVED = 3;

/** One environment. */
export type Pendulum = {
  /** What the agent sees now. */
  state: number[];
  /** In radians from upright. */
  angle: number;
  /** The steps and the rewards of this episode so far. */
  age: number;
  earned: number;
  /** The number of finished episodes, and the sum of their returns. */
  episodes: number;
  returns: number;
};

const observe = (angle: number, speed: number): number[] => [Math.cos(angle), Math.sin(angle), speed];

function startEpisode(random: Draws): Omit<Pendulum, 'episodes' | 'returns'> {
  const angle = random.uniform(-Math.PI, Math.PI);
  return { state: observe(angle, random.uniform(-1, 1)), angle, age: 0, earned: 0 };
}

/**
 * Takes an action from -1 to 1, and returns a transition together with the environment after it. An episode is
 * never terminated, only truncated at the time limit. `next` is then its last observation, and `state` the first
 * of a new episode.
 */
export function stepPendulum(env: Pendulum, action: number, random: Draws) {
  const { state, age, episodes, returns } = env;
  const [, sin, speed] = state;
  const torque = MAX_TORQUE * action;
  const reward = -(env.angle ** 2 + 0.1 * speed ** 2 + 0.001 * torque ** 2);

  const pushed = speed + SECONDS_PER_STEP * (1.5 * GRAVITY * sin + 3 * torque);
  const nextSpeed = Math.min(Math.max(pushed, -MAX_SPEED), MAX_SPEED);
  const turned = env.angle + SECONDS_PER_STEP * nextSpeed;
  const angle = Math.abs(turned) > Math.PI ? turned - Math.sign(turned) * 2 * Math.PI : turned;
  const next = observe(angle, nextSpeed);

  const earned = env.earned + reward;
  const truncated = age + 1 === TIME_LIMIT;
  const after: Pendulum = truncated
    ? { ...startEpisode(random), episodes: episodes + 1, returns: returns + earned }
    : { state: next, angle, age: age + 1, earned, episodes, returns };
  return { obs: state, action, reward, next, terminated: false, truncated, ...after };
}

/** Many environments, with a tensor for each field of `Pendulum`. */
export type Pendulums = Record<keyof Pendulum, Tensor<'f32'>>;

const reset = rowwise((_, random) => startEpisode(random), { name: 'reset' });

export function createPendulums(random: Random, count: number): Pendulums {
  const { device } = random;
  const state = device.tensor('f32', [count, OBSERVED]);
  const [angle, age, earned, episodes, returns] = Array.from({ length: 5 }, () =>
    device.tensor('f32', [count]),
  );
  reset({}, { state, angle }, { random });
  return { state, angle, age, earned, episodes, returns };
}
