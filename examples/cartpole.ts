// The cart and pole of Barto, Sutton and Anderson (1983), with the limits of Gymnasium's CartPole-v1.
// `stepCartPole` is an ordinary function, which an agent calls from its own row function on the device.
import type { Random, Tensor } from '@warpline/cuda-core';
import { type Draws, rowwise } from '@warpline/kernel';

const GRAVITY = 9.8;
const POLE_MASS = 0.1;
const TOTAL_MASS = 1.1;
const HALF_LENGTH = 0.5;
const FORCE = 10;
const SECONDS_PER_STEP = 0.02;
const TRACK_END = 2.4;
const FALLEN_ANGLE = (12 * Math.PI) / 180;
const TIME_LIMIT = 500;

/** Position, velocity, angle and angular velocity. */
export const OBSERVED = 4;
/** Action 0 pushes the cart to the left, and 1 to the right. */
export const ACTIONS = 2;

/** One environment. */
export type CartPole = {
  /** What the agent sees now. */
  state: number[];
  /** The steps of this episode so far. */
  age: number;
  /** The number of finished episodes, and the sum of their returns. */
  episodes: number;
  returns: number;
};

const initialState = (random: Draws): number[] =>
  Array.from({ length: OBSERVED }, () => random.uniform(-0.05, 0.05));

function move([x, speed, angle, spin]: number[], force: number): number[] {
  const [sin, cos] = [Math.sin(angle), Math.cos(angle)];
  const push = (force + POLE_MASS * HALF_LENGTH * spin ** 2 * sin) / TOTAL_MASS;
  const spinUp = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - (POLE_MASS / TOTAL_MASS) * cos ** 2));
  const speedUp = push - ((POLE_MASS * HALF_LENGTH) / TOTAL_MASS) * spinUp * cos;
  const rates = [speed, speedUp, spin, spinUp];
  return [x, speed, angle, spin].map((value, index) => value + SECONDS_PER_STEP * rates[index]);
}

/**
 * Returns a transition together with the environment after it. An episode is terminated when the pole falls, and
 * truncated at the time limit. `next` is then its last observation, and `state` the first of a new episode.
 */
export function stepCartPole({ state, age, episodes, returns }: CartPole, action: number, random: Draws) {
  const next = move(state, action === 1 ? FORCE : -FORCE);
  const terminated = Math.abs(next[0]) > TRACK_END || Math.abs(next[2]) > FALLEN_ANGLE;
  const truncated = age + 1 === TIME_LIMIT;
  const env: CartPole =
    terminated || truncated
      ? { state: initialState(random), age: 0, episodes: episodes + 1, returns: returns + age + 1 }
      : { state: next, age: age + 1, episodes, returns };
  return { obs: state, action, reward: 1, next, terminated, truncated, ...env };
}

/** Many environments, with a tensor for each field of `CartPole`. */
export type CartPoles = Record<'state' | 'episodes' | 'returns', Tensor<'f32'>> & { age: Tensor<'i32'> };

/** `shape` is `[envs]` or `[seeds, envs]`. */
export function createCartPoles(random: Random, shape: number[]): CartPoles {
  const { device } = random;
  const state = device.tensor('f32', [...shape, OBSERVED]);
  const reset = rowwise((_, draws) => ({ state: initialState(draws) }), { members: shape.length > 1 });
  reset({}, { state }, { random });
  const [episodes, returns] = [device.tensor('f32', shape), device.tensor('f32', shape)];
  return { state, age: device.tensor('i32', shape), episodes, returns };
}
