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
import { encodeSchedule, type NativeSchedule, type Schedule } from './schedule.ts';

/** `Argmax` in native/actions.h. */
interface NativeArgmax extends ActionOutputs {
  readonly values: Tensor<'f32'>;
  readonly actions: Tensor<'i32'>;
}

/** `EpsilonGreedy` in native/actions.h. */
interface NativeEpsilonGreedy {
  readonly greedy: NativeArgmax;
  readonly epsilon: NativeSchedule;
  readonly counter: Tensor<'u64'>;
}

const runArgmax = addon.operation<NativeArgmax>('argmax');
const runEpsilonGreedy = addon.operation<NativeEpsilonGreedy>('EpsilonGreedy.select');

/** Optional outputs of `argmax` and `EpsilonGreedy.select`. */
export interface ActionOutputs {
  /** Receives each row's best value minus its second best, or 0 if there is only one action. */
  readonly gaps?: Tensor<'f32'>;
}

function encodeArgmax(
  call: string,
  values: Tensor<'f32'>,
  actions: Tensor<'i32'>,
  outputs: ActionOutputs,
): NativeArgmax {
  const { shape, size, device } = expectTensor(`${call}: values`, values, { dtype: 'f32' });
  const rows = size / (shape.at(-1) || refuse(`${call}: values`, 'of shape [..., actions]', values));
  expectTensor(`${call}: actions`, actions, { dtype: 'i32', size: rows, device });
  const { gaps } = expectOptions(`${call}: outputs`, outputs, ['gaps']);
  if (gaps !== undefined) expectTensor(`${call}: gaps`, gaps, { dtype: 'f32', size: rows, device });
  return { values, actions, gaps };
}

/** Writes the index of each row's greatest value. Ties go to the lower index, and NaN ranks lowest. */
export function argmax(values: Tensor<'f32'>, actions: Tensor<'i32'>, outputs: ActionOutputs = {}): void {
  runArgmax(encodeArgmax('argmax', values, actions, outputs));
}

/** Options of `EpsilonGreedy`. */
export interface EpsilonGreedyOptions {
  /** The probability of a random action. A schedule advances by one step per call of `select`. */
  readonly epsilon: Schedule;
  /** By default each policy gets a random stream of its own. */
  readonly seed?: Seed;
}

/**
 * Chooses each row's best action or, with probability epsilon, a uniformly random valid one. An action valued
 * -Infinity or NaN is not valid, and a row with no valid action raises a fault. The CPU and GPU draw the same.
 */
export class EpsilonGreedy extends Resource implements Stateful {
  readonly #epsilon: NativeSchedule;
  readonly #random: Random;

  /** Creates a policy with its own random generator. */
  constructor(device: Device, options: EpsilonGreedyOptions) {
    super();
    expectDevice('EpsilonGreedy: device', device);
    const { epsilon, seed } = expectOptions('EpsilonGreedy: options', options, ['epsilon', 'seed']);
    this.#epsilon = encodeSchedule('EpsilonGreedy: epsilon', epsilon, { device }, { min: 0, max: 1 });
    this.#random = this.own(new Random(device, seed, 'epsilon-greedy'));
  }

  /** Enqueues the choice of one action per row of `values`, whose shape is `[..., actions]`. */
  select(values: Tensor<'f32'>, actions: Tensor<'i32'>, outputs: ActionOutputs = {}): void {
    const greedy = encodeArgmax('EpsilonGreedy.select', values, actions, outputs);
    runEpsilonGreedy({ greedy, epsilon: this.#epsilon, counter: this.#random.counter });
  }

  state(): Record<string, Tensor> {
    return this.#random.state();
  }
}
