// Many copies of the cart and pole of Barto, Sutton and Anderson (1983), with the limits of Gymnasium's CartPole-v1.
import type { Random } from '@warpline/cuda-core';

const GRAVITY = 9.8;
const POLE_MASS = 0.1;
const TOTAL_MASS = 1.1;
const HALF_LENGTH = 0.5;
const FORCE = 10;
const SECONDS_PER_STEP = 0.02;
const TRACK_END = 2.4;
const FALLEN_ANGLE = (12 * Math.PI) / 180;
const STARTING_POINTS = 4096;

/** An episode is cut off after this many steps. */
export const TIME_LIMIT = 500;
/** Position, velocity, angle and angular velocity. */
export const OBSERVED = 4;

/** One step of every copy. Where an episode ended, `next` is its last observation, not the next one's first. */
export type Steps = {
  obs: Float32Array;
  action: Int32Array;
  reward: Float32Array;
  next: Float32Array;
  terminated: Uint8Array;
  truncated: Uint8Array;
};

function moved([x, speed, angle, spin]: Float32Array, pushRight: boolean): number[] {
  const [sin, cos] = [Math.sin(angle), Math.cos(angle)];
  const push = ((pushRight ? FORCE : -FORCE) + POLE_MASS * HALF_LENGTH * spin ** 2 * sin) / TOTAL_MASS;
  const spinUp = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - (POLE_MASS * cos ** 2) / TOTAL_MASS));
  const speedUp = push - (POLE_MASS * HALF_LENGTH * spinUp * cos) / TOTAL_MASS;
  const rates = [speed, speedUp, spin, spinUp];
  return [x, speed, angle, spin].map((value, index) => value + SECONDS_PER_STEP * rates[index]);
}

/** Copies that advance together. Each starts again as soon as its episode ends. */
export class CartPoles {
  readonly observations: Float32Array;
  readonly #ages: number[];
  readonly #starts: Float32Array;
  #episodes = 0;

  constructor(
    random: Random,
    readonly count: number,
  ) {
    using starts = random.device.tensor('f32', [STARTING_POINTS, OBSERVED]);
    random.uniform(starts, { low: -0.05, high: 0.05 });
    this.#starts = starts.readSync();
    this.observations = new Float32Array(count * OBSERVED);
    this.#ages = Array(count).fill(0);
    for (let copy = 0; copy < count; copy++) this.#restart(copy);
  }

  /** Action 1 pushes a cart to the right, and 0 to the left. Every step earns 1. */
  step(action: Int32Array): Steps {
    const obs = this.observations.slice();
    const next = new Float32Array(obs.length);
    const [terminated, truncated] = [new Uint8Array(this.count), new Uint8Array(this.count)];
    for (let copy = 0; copy < this.count; copy++) {
      const first = copy * OBSERVED;
      const state = moved(obs.subarray(first, first + OBSERVED), action[copy] === 1);
      next.set(state, first);
      this.observations.set(state, first);
      terminated[copy] = Number(Math.abs(state[0]) > TRACK_END || Math.abs(state[2]) > FALLEN_ANGLE);
      truncated[copy] = Number(++this.#ages[copy] === TIME_LIMIT);
      if (terminated[copy] || truncated[copy]) this.#restart(copy);
    }
    return { obs, action, reward: new Float32Array(this.count).fill(1), next, terminated, truncated };
  }

  #restart(copy: number): void {
    const first = (this.#episodes++ % STARTING_POINTS) * OBSERVED;
    this.observations.set(this.#starts.subarray(first, first + OBSERVED), copy * OBSERVED);
    this.#ages[copy] = 0;
  }
}
