import { combineState, Random, Resource, type Stateful, type Tensor } from '@warpline/cuda-core';
import { EpsilonGreedy, type Network, type Pass } from '@warpline/nn';
import { TERM } from '../dataset/snapshots.ts';
import { type ForecasterPasses, forecastStateOf } from '../model/forecast-state.ts';
import { type ModelSettings, stateWidth } from '../model/networks.ts';
import { environmentStep, type Market, observe, type PolicyInputs } from '../native.ts';
import type { Windows } from './windows.ts';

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
  readonly #settings: ModelSettings;
  readonly #positions: Tensor<'i32'>;
  readonly #random: Random;
  readonly #values: Pass;
  readonly #explorer: EpsilonGreedy;

  constructor(
    policy: Network,
    private readonly market: Market,
    private readonly windows: Windows,
    settings: ModelSettings,
    seed: number,
  ) {
    super();
    const { device } = policy.weights;
    const { batch } = settings.forecaster;
    this.transitions = {
      state: this.own(device.tensor('f32', [batch, stateWidth(settings)])),
      action: this.own(device.tensor('i32', [batch])),
      reward: this.own(device.tensor('f32', [batch])),
      next: this.own(device.tensor('f32', [batch, stateWidth(settings)])),
    };
    this.#settings = settings;
    this.#positions = this.own(device.tensor('i32', [batch]));
    this.#random = this.own(new Random(device, seed, 'positions'));
    this.#values = this.own(policy.bind(this.transitions.state, { training: false }));
    this.#explorer = this.own(new EpsilonGreedy(device, { epsilon: settings.policy.epsilon, seed }));
  }

  /** Fills `transitions`, from passes that have run forward. */
  act({ current, next }: ForecasterPasses): void {
    const { state, action, reward } = this.transitions;
    const positions = this.#positions;
    observe({
      forecast: this.#inputs(current, TERM.quoted),
      counter: this.#random.counter,
      positions,
      states: state,
    });
    this.#values.forward();
    this.#explorer.select(this.#values.output, action);
    const { terms, sigmas, fills } = this.windows;
    environmentStep({
      market: this.market,
      interval: this.#settings.policy.interval,
      terms,
      sigmas,
      fills,
      positions,
      actions: action,
      next: this.#inputs(next, TERM.nextQuoted),
      rewards: reward,
      nextStates: this.transitions.next,
    });
  }

  state(): Record<string, Tensor> {
    return combineState({ positions: this.#random, explorer: this.#explorer }).state();
  }

  #inputs(pass: Pass, quoted: number): PolicyInputs {
    return {
      ...forecastStateOf(pass, this.#settings.horizons.length),
      quoted: this.windows.terms.columns(quoted, quoted + 1),
    };
  }
}
