import { combineState, Random, Resource, type Stateful, type Tensor } from '@warpline/cuda-core';
import { EpsilonGreedy, type Network, type Pass } from '@warpline/nn';
import type { Config } from '../config/schema.ts';
import { TERM } from '../dataset/snapshots.ts';
import { type ForecasterPasses, forecastStateOf } from '../model/forecast-state.ts';
import { stateWidth } from '../model/networks.ts';
import { addon } from '../native.ts';

const observe = addon.operation('observe');
const settle = addon.operation('settle');

/** A batch of decisions, and what came of them. */
export type Transitions = {
  readonly state: Tensor<'f32'>;
  readonly action: Tensor<'i32'>;
  readonly reward: Tensor<'f32'>;
  readonly next: Tensor<'f32'>;
};

/** Takes one decision at the newest row of each window, from a position drawn at random. */
export class Actor extends Resource implements Stateful {
  readonly transitions: Transitions;
  readonly #config: Config;
  readonly #terms: Tensor<'f32'>;
  readonly #positions: Tensor<'i32'>;
  readonly #random: Random;
  readonly #values: Pass;
  readonly #explorer: EpsilonGreedy;

  /** `terms` are those of the windows' newest rows. */
  constructor(policy: Network, terms: Tensor<'f32'>, config: Config, seed: number) {
    super();
    const { device } = terms;
    const { batch } = config.forecaster;
    this.transitions = {
      state: this.own(device.tensor('f32', [batch, stateWidth(config)])),
      action: this.own(device.tensor('i32', [batch])),
      reward: this.own(device.tensor('f32', [batch])),
      next: this.own(device.tensor('f32', [batch, stateWidth(config)])),
    };
    this.#config = config;
    this.#terms = terms;
    this.#positions = this.own(device.tensor('i32', [batch]));
    this.#random = this.own(new Random(device, seed, 'positions'));
    this.#values = this.own(policy.bind(this.transitions.state, { training: false }));
    this.#explorer = this.own(new EpsilonGreedy(device, { epsilon: config.policy.epsilon, seed }));
  }

  /** Fills `transitions`, from passes that have run forward. */
  act({ current, next }: ForecasterPasses): void {
    const { state, action, reward } = this.transitions;
    const positions = this.#positions;
    observe({
      outlook: this.#outlook(current, TERM.quoted),
      counter: this.#random.counter,
      positions,
      states: state,
    });
    this.#values.forward();
    this.#explorer.select(this.#values.output, action);
    settle({
      terms: this.#terms,
      positions,
      actions: action,
      next: this.#outlook(next, TERM.nextQuoted),
      rewards: reward,
      nextStates: this.transitions.next,
    });
  }

  state(): Record<string, Tensor> {
    return combineState({ positions: this.#random, explorer: this.#explorer }).state();
  }

  #outlook(pass: Pass, quoted: number): object {
    return { ...forecastStateOf(pass, this.#config), quoted: this.#terms.columns(quoted, quoted + 1) };
  }
}
