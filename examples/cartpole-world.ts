// The cart and pole of Barto, Sutton and Anderson (1983), with the limits of Gymnasium's CartPole-v1. The
// physics is an ordinary function, which `rowwise` runs on the device for many environments at once.
import { type Random, Resource, type Tensor } from '@warpline/cuda-core';
import { type Draws, rowwise } from '@warpline/kernel';

const GRAVITY = 9.8;
const POLE_MASS = 0.1;
const TOTAL_MASS = 1.1;
const HALF_LENGTH = 0.5;
const FORCE = 10;
const SECONDS_PER_STEP = 0.02;
const TRACK_END = 2.4;
const FALLEN_ANGLE = (12 * Math.PI) / 180;

/** An episode is truncated after this many steps. */
export const TIME_LIMIT = 500;
/** Position, velocity, angle and angular velocity. */
export const OBSERVED = 4;

/**
 * The fields of one transition. Where an episode ended, `next` is its last observation, not a new episode's
 * first.
 */
export const TRANSITION = {
  obs: { dtype: 'f32', shape: [OBSERVED] },
  action: { dtype: 'i32' },
  reward: { dtype: 'f32' },
  next: { dtype: 'f32', shape: [OBSERVED] },
  terminated: { dtype: 'u8' },
  truncated: { dtype: 'u8' },
} as const;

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

/** One step of one environment. Action 1 pushes the cart to the right, and 0 to the left. */
export function cartPole(
  { state, age, action }: { state: number[]; age: number; action: number },
  random: Draws,
) {
  const next = move(state, action === 1 ? FORCE : -FORCE);
  const terminated = Math.abs(next[0]) > TRACK_END || Math.abs(next[2]) > FALLEN_ANGLE;
  const truncated = age + 1 === TIME_LIMIT;
  const transition = { obs: state, reward: 1, next, terminated, truncated };
  if (terminated || truncated) return { ...transition, state: initialState(random), age: 0 };
  return { ...transition, state: next, age: age + 1 };
}

const step = rowwise(cartPole);
const reset = rowwise((_, random) => ({ state: initialState(random), age: 0 }), { name: 'reset' });

/** Environments that advance together. Each starts again as soon as its episode ends. */
export class CartPoles extends Resource {
  /** What each environment's agent sees now. */
  readonly state: Tensor<'f32'>;
  /** The latest step. Write its `action` before each `step()`. */
  readonly transition: {
    readonly [Name in keyof typeof TRANSITION]: Tensor<(typeof TRANSITION)[Name]['dtype']>;
  };
  readonly #age: Tensor<'i32'>;

  constructor(
    private readonly random: Random,
    readonly count: number,
  ) {
    super();
    const { device } = random;
    this.state = this.own(device.tensor('f32', [count, OBSERVED]));
    this.#age = this.own(device.tensor('i32', [count]));
    this.transition = {
      obs: this.own(device.tensor('f32', [count, OBSERVED])),
      action: this.own(device.tensor('i32', [count])),
      reward: this.own(device.tensor('f32', [count])),
      next: this.own(device.tensor('f32', [count, OBSERVED])),
      terminated: this.own(device.tensor('u8', [count])),
      truncated: this.own(device.tensor('u8', [count])),
    };
    this.reset();
  }

  reset(): void {
    reset({}, { state: this.state, age: this.#age }, { random: this.random });
  }

  step(): void {
    const { action, ...results } = this.transition;
    const [state, age] = [this.state, this.#age];
    step({ state, age, action }, { state, age, ...results }, { random: this.random });
  }
}
