import {
  type Device,
  expectDevice,
  expectOptions,
  expectTensor,
  Random,
  Resource,
  refuse,
  type Seed,
  type Stateful,
  type Tensor,
} from '@warpline/cuda-core';
import { addon } from './addon.ts';
import { encodeSchedule, type Schedule } from './schedule.ts';

const runArgmax = addon.operation<object>('argmax');
const runEpsilonGreedy = addon.operation('EpsilonGreedy.select');

/** What else choosing actions can give. */
export interface ActionOutputs {
  /** For each row, its best value less its second best; 0 where there is one action. */
  readonly gaps?: Tensor<'f32'>;
}

function encodeChoice(
  call: string,
  values: Tensor<'f32'>,
  actions: Tensor<'i32'>,
  outputs: ActionOutputs,
): object {
  const { shape, size, device } = expectTensor(`${call}: values`, values, { dtype: 'f32' });
  const rows = size / (shape.at(-1) || refuse(`${call}: values`, 'of shape [..., actions]', values));
  expectTensor(`${call}: actions`, actions, { dtype: 'i32', size: rows, device });
  const { gaps } = expectOptions(`${call}: outputs`, outputs, ['gaps']);
  if (gaps !== undefined) expectTensor(`${call}: gaps`, gaps, { dtype: 'f32', size: rows, device });
  return { values, actions, gaps };
}

/** Writes the index of each row's greatest value. Ties go to the lower index, and NaN ranks lowest. */
export function argmax(values: Tensor<'f32'>, actions: Tensor<'i32'>, outputs: ActionOutputs = {}): void {
  runArgmax(encodeChoice('argmax', values, actions, outputs));
}

/** What `new EpsilonGreedy` takes. */
export interface EpsilonGreedyOptions {
  /** The chance of a random action. A ramp moves on by one step for each `select`. */
  readonly epsilon: Schedule;
  /** By default each policy gets a random stream of its own. */
  readonly seed?: Seed;
}

/**
 * Chooses each row's best action or, with probability epsilon, a uniformly random valid one. An action valued
 * -Infinity or NaN is not valid, and a row with no valid action raises a fault. The CPU and GPU draw the same.
 */
export class EpsilonGreedy extends Resource implements Stateful {
  readonly #epsilon: object;
  readonly #random: Random;

  /** Makes a policy with a generator of its own. */
  constructor(device: Device, options: EpsilonGreedyOptions) {
    super();
    expectDevice('EpsilonGreedy: device', device);
    const { epsilon, seed } = expectOptions('EpsilonGreedy: options', options, ['epsilon', 'seed']);
    this.#epsilon = encodeSchedule('EpsilonGreedy: epsilon', epsilon, device, { min: 0, max: 1 });
    this.#random = this.own(new Random(device, seed, 'epsilon-greedy'));
  }

  /** Enqueues a choice for each row of `values`, whose shape is `[..., actions]`. */
  select(values: Tensor<'f32'>, actions: Tensor<'i32'>, outputs: ActionOutputs = {}): void {
    const greedy = encodeChoice('EpsilonGreedy.select', values, actions, outputs);
    runEpsilonGreedy({ greedy, epsilon: this.#epsilon, counter: this.#random.counter });
  }

  state(): Record<string, Tensor> {
    return this.#random.state();
  }
}
