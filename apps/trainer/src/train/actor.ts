import { combineState, Random, Resource, type Stateful, type Tensor } from '@warpline/cuda-core';
import { rowIndex } from '@warpline/kernel';
import { EpsilonGreedy, type Network, type Pass } from '@warpline/nn';
import type { MarketInputs } from '../dataset/market.ts';
import type { ForecastPair } from '../model/forecast-state.ts';
import { type ModelSettings, stateWidth } from '../model/networks.ts';
import { startStates } from '../model/policy-state.ts';
import { observe, trade } from './trading.ts';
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
    private readonly market: MarketInputs,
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

  /** Fills `transitions`, from forecasts that have been enqueued. `mirrors` says whether some of their windows are mirrored. */
  act({ current, next }: ForecastPair, mirrors = false): void {
    const { state, action, reward } = this.transitions;
    const { terms, sigmas: sigma, fills: fill } = this.windows;
    const { policy } = this.#settings;
    const position = this.#positions;
    const before = startStates(current, state);
    observe(
      { carried: before.carried, logits: current.logits, terms },
      { position, rest: before.rest },
      { random: this.#random },
    );
    this.#values.forward();
    this.#explorer.select(this.#values.output, action);
    const order = {
      window: rowIndex,
      mirrors,
      position,
      action,
      fill,
      sigma,
      interval: policy.interval,
    } as const;
    const { carried, rest } = startStates(next, this.transitions.next);
    trade({ ...this.market, ...order, carried, logits: next.logits, terms }, { reward, rest });
  }

  state(): Record<string, Tensor> {
    return combineState({ positions: this.#random, explorer: this.#explorer }).state();
  }
}
