import { Resource, type Tensor } from '@warpline/cuda-core';
import { rowwise } from '@warpline/kernel';
import { argmax, type Pass } from '@warpline/nn';
import type { Config } from '../config/schema.ts';
import { TERM } from '../dataset/fills.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { cached } from '../kernel-cache.ts';
import { bindForecastState, forecastStateOf } from './forecast-state.ts';
import { POSITIONS, stateWidth } from './networks.ts';
import { startStates, stateTail } from './policy-state.ts';
import { PASS_ROWS } from './predictor.ts';
import type { Weights } from './weights.ts';
import { WindowGatherer } from './window-gatherer.ts';

const observeHolding = rowwise(
  ({ logits, terms, position }: { logits: number[]; terms: number[]; position: number }) => {
    return { tail: stateTail(logits, terms[TERM.quoted], position) };
  },
  cached('observeHolding'),
);

/** What a policy would do at some rows: given a row's index among them and the position held, the next position. */
export type PolicyActions = (index: number, held: number) => number;

/** Asks a policy what it would do at any rows, from each position that it might hold there. */
export class PolicyRunner extends Resource {
  readonly #horizons: number;
  readonly #windows: WindowGatherer;
  readonly #states: Tensor<'f32'>;
  readonly #actions: Tensor<'i32'>;
  readonly #forecast: Pass;
  readonly #values: Pass;

  constructor(
    snapshots: Snapshots,
    { scaling, forecaster, policy }: Pick<Weights, 'scaling' | 'forecaster' | 'policy'>,
    settings: Pick<Config, 'forecaster' | 'horizons' | 'policy'>,
    /** The rows among which it will decide. If they are few, its pass is made no larger than they need. */
    spanned: number = snapshots.survey.snapshots,
  ) {
    super();
    const { device, horizons } = snapshots;
    const { window } = settings.forecaster;
    const rows = Math.ceil(Math.min(PASS_ROWS / Math.max(window, 8), 1 + spanned / settings.policy.interval));
    this.#horizons = horizons.length;
    this.#windows = this.own(new WindowGatherer(snapshots, scaling, rows, window));
    this.#states = this.own(device.tensor('f32', [rows * POSITIONS, stateWidth(settings)]));
    this.#actions = this.own(device.tensor('i32', [rows * POSITIONS]));
    this.#forecast = this.own(bindForecastState(forecaster, this.#windows.features));
    this.#values = this.own(policy.bind(this.#states, { training: false }));
  }

  /** The greedy choices at rows that each have a whole window behind them. */
  async decide(rows: Int32Array): Promise<PolicyActions> {
    const actions = new Int8Array(rows.length * POSITIONS);
    const [atOnce] = this.#windows.features.shape;
    for (let first = 0; first < rows.length; first += atOnce) {
      const group = rows.subarray(first, first + atOnce);
      const chosen = await this.#forward(group);
      actions.set(chosen.subarray(0, group.length * POSITIONS), first * POSITIONS);
    }
    return (index, held) => actions[index * POSITIONS + held + 1] - 1;
  }

  #forward(rows: Int32Array): Promise<Int32Array> {
    const { terms, length } = this.#windows;
    this.#windows.gather(rows.map((row) => row - length + 1));
    this.#forecast.forward();
    const forecast = forecastStateOf(this.#forecast, this.#horizons);
    // A row's three states lie side by side.
    const [, width] = this.#states.shape;
    const states = this.#states.reshape([terms.shape[0], POSITIONS * width]);
    for (let position = 0; position < POSITIONS; position++) {
      const tail = startStates(forecast, states.columns(position * width, (position + 1) * width));
      observeHolding({ logits: forecast.logits, terms, position }, { tail });
    }
    this.#values.forward();
    argmax(this.#values.output, this.#actions);
    return this.#actions.read();
  }
}
